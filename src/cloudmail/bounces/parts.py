"""Splitting a notice into the reporter's own words and the mail that it quotes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes
from email.errors import MessageError
from email.header import decode_header, make_header
from email.message import Message
from typing import Any, cast

from selectolax.lexbor import LexborHTMLParser

from cloudmail.errors import InvalidMessageError

MAX_BYTES = 50 * 2**20
TOO_LARGE = f"it is larger than {MAX_BYTES // 2**20} MiB, which no notice is"
READ_BYTES = 256 * 2**10
"""A notice says its piece and quotes the headers first, so the rest is never parsed."""

_MAX_HEADER = 4000
_MAX_DEPTH = 20
_MAX_LINES = 10_000
_MAX_REPORT = 100_000
_QUOTED_TYPES = ("message/rfc822", "message/global", "message/partial", "message/global-headers", "text/rfc822-headers")
_START_OF_QUOTE = re.compile(
    r"^[ >|\t]{0,8}(?:(?:return-path|received|message-id|dkim-signature|mime-version) ?:|content-type: message/rfc822)"
    r"|^\W{0,20}(?:this is a copy of|below this line is a copy"
    r"|(?:original|unsent|returned|undelivered) (?:message|mail)(?: headers?)?(?: follows)?\W*+$)",
    re.IGNORECASE | re.MULTILINE,
)


class _BoundedPart(Message):
    """The parser's time grows with the square of a header's length, and with the lines times the depth."""

    depth = 0

    def set_raw(self, name: str, value: str) -> None:
        super().set_raw(name, value[:_MAX_HEADER])

    def attach(self, payload: Any) -> None:
        if self.depth >= _MAX_DEPTH:
            raise MessageError
        payload.depth = self.depth + 1
        super().attach(payload)


@dataclass(frozen=True)
class Parts:
    message: Message
    prose: str
    """What the reporter wrote for people."""
    fields: str
    """What it wrote for programs, as in RFC 3464 and RFC 5965."""
    quoted: str

    def header(self, name: str) -> str:
        value = str(self.message.get(name, ""))
        with suppress(ValueError, LookupError, MessageError):
            value = str(make_header(decode_header(value)))
        return " ".join(value.split())


def split(data: bytes) -> Parts:
    """Raises `InvalidMessageError` if the bytes are no mail."""
    start = data[:READ_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    prose: dict[bool, list[str]] = {False: [], True: []}
    fields, quoted = [], []
    try:
        message = message_from_bytes(b"\n".join(start.split(b"\n", _MAX_LINES)[:_MAX_LINES]), _BoundedPart)
        for kind, text in _leaves(message):
            if kind in _QUOTED_TYPES or not kind.startswith(("text/", "message/", "multipart/")):
                quoted.append(text)
            elif kind.startswith("message/"):
                fields.append(text)
            else:
                cut = found.start() if (found := _START_OF_QUOTE.search(text)) else len(text)
                prose[kind == "text/html"].append(text[:cut])
                quoted.append(text[cut:])
    except Exception:  # The parser raises all sorts over odd parameters, and one mail must not stop a mailbox.
        raise InvalidMessageError("its MIME structure is damaged") from None
    if not any(name in message for name in ("From", "Subject", "Content-Type")):
        raise InvalidMessageError("it is not a mail: it has no From, Subject or Content-Type header")
    words = "\n\n".join(prose[False]).strip() or "\n\n".join(prose[True])
    return Parts(message, words[:_MAX_REPORT], "\n\n".join(fields)[:_MAX_REPORT], "\n\n".join(quoted))


def _leaves(part: Message) -> Iterator[tuple[str, str]]:
    """Yield the type and text of each part. Of an attached mail only the headers matter."""
    kind, children = part.get_content_type(), cast("list[Message]", part.get_payload())
    if not part.is_multipart():
        yield kind, _text(part)
    elif kind.startswith("multipart/"):
        for child in children:
            yield from _leaves(child)
    else:
        for child in children:
            headers = "".join(f"{name}: {value}\n" for name, value in child.items())
            is_whole_mail = child.is_multipart() or (kind in _QUOTED_TYPES and "Message-ID" in child)
            yield kind, headers + ("" if is_whole_mail else _body_of_attached(part, child))


def _body_of_attached(part: Message, child: Message) -> str:
    """The parser takes an encoded `message/…` part for a mail without headers, and leaves it encoded."""
    if not child.keys() and (encoding := part["Content-Transfer-Encoding"]):
        child["Content-Transfer-Encoding"] = str(encoding)
    return _text(child)


def _text(part: Message) -> str:
    data = part.get_payload(decode=True)
    assert isinstance(data, bytes)
    try:
        text = data.decode(part.get_content_charset("utf-8"), errors="replace")
    except (LookupError, ValueError):  # Addresses, codes and Message-IDs are ASCII in any case.
        text = data.decode("ascii", errors="replace")
    if part.get_content_type() == "text/html":
        page = LexborHTMLParser(text[:_MAX_REPORT])
        page.strip_tags(["style", "script"])
        text = page.text(separator="\n")
    return text.replace("\r\n", "\n")
