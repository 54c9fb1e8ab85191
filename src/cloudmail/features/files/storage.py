"""A linked file in the store's contents: its chunks, and a claim by each mail or campaign that needs it.

A claim is written before the chunks and deleted after them, so no chunk is ever without one. The last chunk is
written last and deleted first, so it proves that the file is whole.
"""

import io
import secrets
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

import msgspec
from msgspec import Struct

from cloudmail.errors import UnreadableMailError
from cloudmail.mail.link import Link
from cloudmail.model.header import Summary
from cloudmail.model.progress import LAST_TIME
from cloudmail.payload.frames import Packed, StoredMail
from cloudmail.stores.base import Contents

CHUNK = 2**20

_CLAIM = "link-"


class Claim(Struct, frozen=True, omit_defaults=True):
    link: Link
    mail_id: str
    fingerprint: str
    """Empty if the claim holds even though the record is erased."""
    created_at: float
    due_at: float
    campaign: str | None = None
    """If all the mail of this campaign claims the file, and not only the one."""


def fingerprint_of(summary: Summary) -> str:
    """Tell a mail's record from an erased one, and from that of another mail with its idempotency key."""
    return sha256(msgspec.json.encode([summary.subject, summary.recipients, summary.tags], order="sorted")).hexdigest()[
        :12
    ]


def claim_of(link: Link, mail: StoredMail, campaign: str | None = None) -> dict[str, bytes]:
    header = mail.header
    claim = Claim(link, header.id, fingerprint_of(mail.summary), header.created_at, header.due_at, campaign)
    return {f"{_CLAIM}{link.file}-{header.id}-{secrets.token_hex(4)}": msgspec.json.encode(claim)}


def write(contents: Contents, name: str, data: bytes | memoryview) -> None:
    contents.put(name, Packed(len(data), bytes(data)), LAST_TIME)


def is_of(name: str, mail_id: str) -> bool:
    """Tell whether a claim is this mail's."""
    return f"-{mail_id}-" in name


def chunks_of(link: Link, content: bytes) -> dict[str, memoryview]:
    return {_chunk(link, at): memoryview(content)[at : at + CHUNK] for at in range(0, link.size, CHUNK)}


def claim_names(contents: Contents, file_prefix: str = "") -> dict[str, list[str]]:
    """Name the claims of each file."""
    by_file: dict[str, list[str]] = {}
    for name in sorted(contents.ids(_CLAIM + file_prefix)):
        by_file.setdefault(name.split("-")[1], []).append(name)
    return by_file


def read_claim(contents: Contents, name: str) -> Claim | None:
    with suppress(msgspec.DecodeError):
        if found := contents.get(name, 0):
            return msgspec.json.decode(found.payload, type=Claim)
    return None


def claims_on(contents: Contents, file: str) -> Iterator[Claim]:
    return filter(None, (read_claim(contents, name) for name in claim_names(contents, file).get(file, ())))


def is_whole(contents: Contents, link: Link) -> bool:
    return contents.expiry_of(_chunk(link, link.size - 1)) is not None


def delete_chunks(contents: Contents, link: Link) -> None:
    for at in reversed(range(0, link.size, CHUNK)):
        contents.delete(_chunk(link, at))


class Reader(io.RawIOBase):
    """Reads a file from any position, and holds no more than one chunk."""

    def __init__(self, contents: Contents, link: Link) -> None:
        self._contents = contents
        self._link = link
        self._at = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._link.size)[whence]
        return self._at

    def read(self, size: int = CHUNK) -> bytes:
        if self._at >= self._link.size:
            return b""
        start, chunk = self._at % CHUNK, self._contents.get(_chunk(self._link, self._at), 0)
        if chunk is None or len(chunk.payload) != min(CHUNK, self._link.size - self._at + start):
            raise UnreadableMailError(f"the linked file {self._link.file} was deleted or altered during a download")
        data = chunk.payload[start : start + size]
        self._at += len(data)
        return data


def _chunk(link: Link, position: int) -> str:
    return f"chunk-{link.file}-{position // CHUNK}"
