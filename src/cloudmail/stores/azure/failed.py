"""The `failed/ID` blobs. Each is a payload with its ticket and the reason as metadata, so it needs no ledger."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote

from msgspec.structs import replace

from cloudmail.errors import NewerFormatError, UnreadableMailError
from cloudmail.model.header import Summary
from cloudmail.model.record import MailRecord, MailState, make_record
from cloudmail.stores.azure import ticket as tickets
from cloudmail.stores.azure.blobs import Blobs
from cloudmail.stores.azure.ticket import FAILED, Pointer, Ticket

if TYPE_CHECKING:
    from azure.storage.blob import BlobProperties

_LARGEST_PAGE = 5000


@dataclass(frozen=True)
class Copy:
    ticket: Ticket
    failed_at: float
    etag: str
    is_retried: bool
    """A queue message points at it again, so it is waiting mail."""

    @property
    def id(self) -> str:
        return self.ticket.header.id


class FailedCopies:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def keep(self, ticket: Ticket, inline_payload: bytes) -> None:
        name = FAILED + ticket.header.id
        source = ticket.blob
        pointer = Pointer.to(name, inline_payload) if source is None else replace(source, name=name)
        metadata = _metadata(ticket.but(blob=pointer))
        if source is None:
            self._blobs.write(name, inline_payload, metadata)
            return
        if source.name == name:
            is_kept = self._blobs.annotate(name, metadata)
        else:
            is_kept = self._blobs.copy(source.name, name, metadata)
        if not is_kept:
            # The blob may be missing because an earlier ending copied it here. That copy is all that is left.
            self._blobs.write(name, b"", metadata, overwrite=False)

    def get(self, mail_id: str) -> Copy | None:
        properties = self._blobs.properties(FAILED + mail_id)
        return None if properties is None else _copy(properties)

    def mark_retried(self, copy: Copy) -> None:
        self._blobs.annotate(FAILED + copy.id, {**_metadata(copy.ticket), "retried": "true"}, etag=copy.etag)

    def delete(self, mail_id: str, *, etag: str | None = None) -> bool:
        return self._blobs.delete(FAILED + mail_id, etag=etag)

    def pages(self, id_prefix: str, size: int) -> Iterator[list[Copy]]:
        return ([copy for copy in map(_copy, page) if copy] for page in self._blobs.pages(FAILED + id_prefix, size))

    def unretried(self, id_prefix: str = "") -> Iterator[Copy]:
        return (copy for page in self.pages(id_prefix, _LARGEST_PAGE) for copy in page if not copy.is_retried)

    def record(self, copy: Copy) -> MailRecord:
        try:
            summary = self._blobs.summary(FAILED + copy.id)
        except UnreadableMailError:
            summary = Summary()
        return make_record(copy.ticket.header, summary, MailState.FAILED, None, copy.failed_at)


def _metadata(ticket: Ticket) -> dict[str, str]:
    reason = quote(ticket.header.progress.last_error or "", safe=" :,;@/()'")  # Metadata takes only ASCII.
    return {"ticket": tickets.encode(ticket), "reason": " ".join(reason.split()) or "unknown"}


def _copy(blob: BlobProperties) -> Copy | None:
    metadata = blob.metadata or {}
    try:
        ticket, _ = tickets.decode(metadata.get("ticket", ""))
    except (UnreadableMailError, NewerFormatError):
        return None
    return Copy(ticket, blob.last_modified.timestamp(), blob.etag, "retried" in metadata)
