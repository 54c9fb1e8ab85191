"""Reading bodies and files out of MIME, for relays that take fields, and noting what fields cannot express."""

import binascii
import mimetypes
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message

from cloudmail.mail.attachment import Attachment
from cloudmail.mail.frozen import FrozenMap
from cloudmail.mail.limits import MAX_ATTACHMENTS
from cloudmail.mail.mime import unpack
from cloudmail.mail.mime.headers import ADDRESS_HEADERS
from cloudmail.mail.mime.wire import head_of

_OWN_FIELDS = re.compile(r"from|to|cc|bcc|reply-to|subject|mime-version|content-(type|transfer-encoding|disposition)")
# These tell of a journey that the message has already made, and the next one writes its own.
_TRACE = re.compile(r"(x-)?received(-spf)?|return-path|delivered-to|authentication-results|arc-.*|content-length")
_SIGNATURES = ("dkim-signature", "domainkey-signature")
_SEALED = re.compile(r"multipart/(signed|encrypted)|application/(x-)?pkcs7-(mime|signature)")
_CONTAINERS = ("multipart/mixed", "multipart/alternative", "multipart/related")
_GARBLED = re.compile(f"[\r\n\0{unpack.UNREADABLE}]")
_MAX_DEPTH = 20
_MAX_PART_HEADER = 8192  # The email package reads parameters in quadratic time.


@dataclass(frozen=True, repr=False)
class Contents:
    """`loss` names the first thing in the message that these fields leave out or alter."""

    text: str | None
    html: str | None
    attachments: tuple[Attachment, ...]
    headers: Mapping[str, str]
    loss: str | None


def read_contents(data: bytes) -> Contents:
    reader = _Reader()
    reader.read_part(data)
    headers = reader.read_headers(data)
    text, html = reader.bodies.get("text/plain"), reader.bodies.get("text/html")
    return Contents(text, html, tuple(reader.files), FrozenMap(headers), next(iter(reader.losses), None))


class _Reader:
    def __init__(self) -> None:
        self.bodies: dict[str, str] = {}
        self.files: list[Attachment] = []
        self.losses: list[str] = []

    def read_headers(self, data: bytes) -> dict[str, str]:
        headers: dict[str, str] = {}
        seen: set[str] = set()
        for name, value in unpack.header_lines(data):
            key, text = name.lower(), unpack.decoded(value)
            if _TRACE.fullmatch(key):
                continue
            if key in _SIGNATURES:
                self.losses.insert(0, "signed mail (it has a DKIM signature)")
            elif key in seen and key not in ("to", "cc", "reply-to"):
                self.losses.append(f"a second {name[:80]} header")
            elif _GARBLED.search(text):
                self.losses.append(f"a {name[:80]} header that cannot be read as one line of text")
            elif key == "from" and len(unpack.addresses([value])) > 1:
                self.losses.append("several senders in From")
            seen.add(key)
            if not _OWN_FIELDS.fullmatch(key):
                headers[name] = value if ADDRESS_HEADERS.fullmatch(key) else text  # A decoded name could hold a comma.
        return headers

    def read_part(self, data: bytes, parents: tuple[str, ...] = ()) -> None:
        part = self._description(data)
        body = data[len(head_of(data)) + 2 :]
        kind = part.get_content_type()
        if _SEALED.fullmatch(kind):
            self.losses.insert(0, f"signed or encrypted mail ({kind})")
        if part.get_content_maintype() != "multipart":
            self._read_leaf(part, self._decoded(part, body), parents)
            return
        if kind not in _CONTAINERS:
            self.losses.append(f"a {kind[:80]} part")
        for number, child in enumerate(self._children(body, _parameter(part, "boundary"))):
            if len(parents) >= _MAX_DEPTH or max(number, len(self.files)) > MAX_ATTACHMENTS:
                self.losses.append("so many MIME parts")
                break
            self.read_part(child, (*parents, kind))

    def _description(self, data: bytes) -> Message:
        part = Message()
        for name, value in unpack.header_lines(data):
            if name.lower() in ("content-type", "content-transfer-encoding", "content-disposition", "content-id"):
                if len(value) > _MAX_PART_HEADER:
                    self.losses.append(f"a {name} header of {len(value):,} characters")
                part[name] = value[:_MAX_PART_HEADER]
        return part

    def _children(self, body: bytes, boundary: str) -> Iterator[bytes]:
        body = b"\r\n" + body
        start = None
        for line in re.finditer(rb"\r\n--%s(--)?[ \t]*+(?=\r\n|\Z)" % re.escape(boundary.encode()), body):
            if start is not None:
                yield body[start : line.start()]
            start = line.end() + 2
            if line[1]:
                return
        if start is None:
            self.losses.append("a multipart whose boundary is never found")
        else:
            yield body[start:]

    def _decoded(self, part: Message, body: bytes) -> bytes:
        encoding = part.get("content-transfer-encoding", "").lower()
        if encoding in ("", "7bit", "8bit", "binary"):
            return body
        if encoding == "quoted-printable":
            return binascii.a2b_qp(body)
        if encoding == "base64":
            with suppress(binascii.Error):
                return binascii.a2b_base64(body + b"==")
        self.losses.append(f"a part that cannot be decoded as {encoding[:40]!r}")
        return body

    def _read_leaf(self, part: Message, content: bytes, parents: tuple[str, ...]) -> None:
        kind = part.get_content_type()
        filename = _parameter(part, "filename", "content-disposition") or _parameter(part, "name")
        if not filename and part.get_content_disposition() != "attachment":
            if kind in ("text/plain", "text/html") and kind not in self.bodies:
                self._read_body(kind, content, _parameter(part, "charset") or "utf-8", parents)
                return
            is_view = kind in ("text/plain", "text/html") or parents[-1:] == ("multipart/alternative",)
            if is_view and kind != "text/calendar":
                self.losses.append(f"a further body ({kind[:80]}) beside one text and one HTML")
        filename = filename or f"part-{len(self.files) + 1}{mimetypes.guess_extension(kind) or '.bin'}"
        if _GARBLED.search(filename):
            self.losses.append("an attachment whose name cannot be read")
        for name in ("charset", "method"):
            if re.fullmatch(r"[\w.:+-]+", value := _parameter(part, name), re.ASCII):
                kind += f"; {name}={value}"
        self.files.append(Attachment._trusted(filename, content, kind, part.get("content-id", "").strip("<> ") or None))

    def _read_body(self, kind: str, content: bytes, charset: str, parents: tuple[str, ...]) -> None:
        if self.bodies and "multipart/alternative" not in parents:
            self.losses.append("a text and an HTML part that follow each other instead of being alternatives")
        text = unpack.text_of(content, charset)
        if text.count(unpack.UNREADABLE) > content.count(unpack.UNREADABLE.encode()):
            self.losses.append(f"text that cannot be read in its charset {charset[:40]!r}")
        self.bodies[kind] = text.replace("\r\n", "\n")


def _parameter(part: Message, name: str, header: str = "content-type") -> str:
    try:
        value = part.get_param(name, "", header)
    except (TypeError, ValueError):  # RFC 2231 pieces whose numbers make no sense.
        return unpack.UNREADABLE
    if isinstance(value, tuple):
        return unpack.text_of(value[2].encode("raw-unicode-escape"), value[0] or "utf-8")
    return value if name == "boundary" else unpack.decoded(value)
