"""Finished MIME messages. Parsing and rewriting one would change it and break its signatures, so its bytes are kept."""

import re
from email.message import Message

from cloudmail.errors import InvalidMessageError
from cloudmail.mail import limits
from cloudmail.mail.address import (
    AddressesLike,
    AddressLike,
    check_no_address_in_name,
    distinct_emails,
    parse_address,
    parse_addresses,
)
from cloudmail.mail.mime import unpack
from cloudmail.mail.mime.flatten import flatten
from cloudmail.mail.mime.wire import head_of, to_crlf

_BLANK = rb"(?:\xef\xbb\xbf|[ \t]*+\r\n)*+"
_PREAMBLE = re.compile(rb"%s(?:From (?![ \t]*:)[^\r]*+\r\n)?%s" % (_BLANK, _BLANK))
_BINARY_PART = re.compile(rb"\ncontent-transfer-encoding:[ \t]*+binary", re.IGNORECASE)


def read_finished(
    source: bytes | Message, recipients: AddressesLike | None, envelope_sender: AddressLike | None
) -> tuple[bytes, tuple[str, ...], str]:
    """Return the bytes to send, the recipients and the envelope sender of a finished message."""
    data = _tidy(flatten(source) if isinstance(source, Message) else source)
    headers = unpack.header_values(data)
    if recipients is None:
        shown = [*headers.get("to", ()), *headers.get("cc", ()), *headers.get("bcc", ())]
        for value in shown:
            check_no_address_in_name(value)
        envelope = distinct_emails(unpack.deliverable(unpack.addresses(shown), "fix it, or give recipients"))
    else:
        envelope = distinct_emails(parse_addresses("recipients", recipients))
    if not envelope:
        raise InvalidMessageError("the message names no recipient in To, Cc or Bcc: give recipients")
    limits.check_count("recipients", len(envelope), limits.MAX_RECIPIENTS)
    if envelope_sender is None:
        senders = unpack.addresses(headers.get("sender", ())) or unpack.addresses(headers.get("from", ()))
        if not senders:
            raise InvalidMessageError("the message names no sender in From: give envelope_sender")
        [sender] = unpack.deliverable(senders[:1], "fix it, or give envelope_sender")
    else:
        sender = parse_address("envelope_sender", envelope_sender)
    return without_headers(data, {"bcc", "resent-bcc"}), envelope, sender.email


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
