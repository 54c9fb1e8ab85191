"""Finished MIME messages. Parsing and rewriting one would change it and break its signatures, so its bytes are kept."""

import re
from collections.abc import Iterable, Mapping
from email.message import Message
from typing import Self

from cloudmail.errors import InvalidMessageError
from cloudmail.lazy import lazy
from cloudmail.mail import limits
from cloudmail.mail.address import Address, AddressesLike, AddressLike, distinct_emails, parse_address, parse_addresses
from cloudmail.mail.attachment import Attachment
from cloudmail.mail.frozen import FrozenMap
from cloudmail.mail.message import MailMessage
from cloudmail.mail.mime import unpack
from cloudmail.mail.mime.flatten import flatten
from cloudmail.mail.mime.reader import Contents, read_contents
from cloudmail.mail.mime.wire import Base64, Stamp, Wire, head_of, to_crlf

_BLANK = rb"(?:\xef\xbb\xbf|[ \t]*+\r\n)*+"
_PREAMBLE = re.compile(rb"%s(?:From (?![ \t]*:)[^\r]*+\r\n)?%s" % (_BLANK, _BLANK))
_BINARY_PART = re.compile(rb"\ncontent-transfer-encoding:[ \t]*+binary", re.IGNORECASE)


class MimeMessage(MailMessage):
    """What `MailMessage.from_mime` gives. Its fields are read from the bytes when someone asks for them."""

    data: bytes
    envelope: tuple[str, ...]

    @classmethod
    def read(
        cls, source: bytes | Message, recipients: AddressesLike | None, envelope_sender: AddressLike | None
    ) -> Self:
        data = _tidy(flatten(source) if isinstance(source, Message) else source)
        headers = unpack.header_values(data)
        if recipients is None:
            shown = [*headers.get("to", ()), *headers.get("cc", ()), *headers.get("bcc", ())]
            envelope = distinct_emails(unpack.deliverable(unpack.addresses(shown), "mend it, or give recipients"))
        else:
            envelope = distinct_emails(parse_addresses("recipients", recipients))
        if not envelope:
            raise InvalidMessageError("the message names no recipient in To, Cc or Bcc: give recipients")
        limits.check_count("recipients", len(envelope), limits.MAX_RECIPIENTS)
        if envelope_sender is None:
            senders = unpack.addresses(headers.get("sender", ())) or unpack.addresses(headers.get("from", ()))
            if not senders:
                raise InvalidMessageError("the message names no sender in From: give envelope_sender")
            [sender] = unpack.deliverable(senders[:1], "mend it, or give envelope_sender")
        else:
            sender = parse_address("envelope_sender", envelope_sender)
        return cls.restore(without_headers(data, {"bcc", "resent-bcc"}), envelope, sender.email, {})

    @classmethod
    def restore(cls, data: bytes, envelope: Iterable[str], envelope_sender: str, tags: Mapping[str, str]) -> Self:
        return cls._trusted(
            data=data,
            envelope=tuple(envelope),
            envelope_sender=envelope_sender,
            tags=FrozenMap(tags),
            template=None,
            context=FrozenMap({}),
            language=None,
            unsubscribe=None,
        )

    def stamped(self, stamp: Stamp) -> Wire:
        wanted = {"Date": stamp.date_text, "Message-ID": stamp.message_id}
        missing = [f"{name}: {value}\r\n" for name, value in wanted.items() if name.lower() not in self._values]
        pieces: list[bytes | Base64] = ["".join(missing).encode(), self.data]
        return Wire(pieces)

    @property
    def _recipients(self) -> tuple[str, ...]:
        return self.envelope

    def _header(self, name: str) -> str | None:
        return self._values[name][0] if name in self._values else None

    @lazy
    def _values(self) -> dict[str, list[str]]:
        return unpack.header_values(self.data)

    @lazy
    def contents(self) -> Contents:
        return read_contents(self.data)

    @property
    def sender(self) -> Address:
        return (*self._addresses("from"), Address._trusted(self.envelope_sender or ""))[0]

    @property
    def to(self) -> tuple[Address, ...]:
        return self._addresses("to")

    @property
    def cc(self) -> tuple[Address, ...]:
        return self._addresses("cc")

    @property
    def bcc(self) -> tuple[Address, ...]:
        shown = {address.email.lower() for address in (*self.to, *self.cc)}
        return tuple(Address._trusted(email) for email in self.envelope if email.lower() not in shown)

    @property
    def reply_to(self) -> tuple[Address, ...]:
        return self._addresses("reply-to")

    @property
    def subject(self) -> str:
        return unpack.decoded(self._header("subject") or "")

    @property
    def text(self) -> str | None:
        return self.contents.text

    @property
    def html(self) -> str | None:
        return self.contents.html

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return self.contents.attachments

    @property
    def headers(self) -> Mapping[str, str]:
        return self.contents.headers

    def _addresses(self, name: str) -> tuple[Address, ...]:
        return unpack.addresses(self._values.get(name, ()))


def without_headers(data: bytes, names: set[str]) -> bytes:
    head = head_of(data)
    kept = unpack.HEADER.sub(lambda found: b"" if found[1].decode().lower() in names else found[0], head)
    return data if len(kept) == len(head) else kept + memoryview(data)[len(head) :]


def _tidy(source: object) -> bytes:
    if not isinstance(source, bytes | bytearray | memoryview):
        raise InvalidMessageError(f"from_mime takes bytes or an email.message.Message, not {type(source).__name__}")
    data = to_crlf(bytes(source))
    if b"\0" in data and data != source and _BINARY_PART.search(data):
        raise InvalidMessageError("the message has a part in raw binary, which SMTP would alter: encode it as base64")
    data = _PREAMBLE.sub(b"", data, count=1)
    if not data.endswith(b"\r\n"):
        data += b"\r\n"
    limits.check_header_size("the header section", len(head_of(data)))
    if not unpack.HEADER.match(data):
        raise InvalidMessageError("the message does not begin with a header such as From: is it an .eml file in UTF-8?")
    return data
