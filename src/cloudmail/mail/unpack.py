"""Reading fields out of MIME, for records and for relays that take no MIME."""

import mimetypes
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.message import Message

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.address import Address
from cloudmail.mail.attachment import Attachment
from cloudmail.mail.flatten import flatten
from cloudmail.mail.frozen import FrozenMap

_ADDRESS_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|=\?[^?\s]++\?.\?[^?]*+\?=|\[[^][]*+\]|\\.|[^"()<>,;:=\\[]++|.')
_ENVELOPE_ADDRESS = re.compile(r'(?:"[ !#-;=?-~]+"|[^\x00-\x20\x7f"<>@]+)@[^\x00-\x20\x7f"<>@]+')
_OWN_FIELDS = re.compile(r"from|to|cc|bcc|reply-to|subject|mime-version|content-(type|transfer-encoding|disposition)")


@dataclass(frozen=True, repr=False)
class Contents:
    text: str | None
    html: str | None
    attachments: tuple[Attachment, ...]
    headers: Mapping[str, str]
    loss: str | None = None


def decoded(value: str) -> str:
    """A header's text, with its encoded words decoded."""
    if "=?" not in value:
        return value
    return str(policy.default.header_factory("subject", value)).encode(errors="replace").decode()


def addresses(values: Iterable[str]) -> tuple[Address, ...]:
    """Every mailbox in these headers, groups included. `getaddresses` differs between Python's patch releases."""
    return tuple(address for value in values for address in _mailboxes(value))


def deliverable(instead: str, found: Iterable[Address]) -> Iterator[Address]:
    """Refuse only what cannot be put in an SMTP command. The server decides about the rest."""
    for address in found:
        if len(address.email) > 254 or not _ENVELOPE_ADDRESS.fullmatch(address.email):
            raise InvalidMessageError(f"{address.email[:80]!r} is not a valid address: mend it, or give {instead}")
        yield address


def contents(data: bytes) -> Contents:
    message = message_from_bytes(data, policy=policy.default)
    bodies: dict[str, str] = {}
    files: list[Attachment] = []
    for part in _leaves(message):
        kind = part.get_content_type()
        is_file = part.get_content_disposition() == "attachment" or part.get_filename()
        if kind in ("text/plain", "text/html") and not is_file and kind not in bodies:
            bodies[kind] = _content(part).decode(part.get_content_charset("utf-8")).replace("\r\n", "\n")
        else:
            files.append(_attachment(part, len(files) + 1))
    headers = {name: str(value) for name, value in message.items() if not _OWN_FIELDS.fullmatch(name.lower())}
    return Contents(bodies.get("text/plain"), bodies.get("text/html"), tuple(files), FrozenMap(headers))


def _mailboxes(value: str) -> Iterator[Address]:
    outside: list[str] = []
    inside: list[str] | None = None
    target, comments = outside, 0
    for token in [*_ADDRESS_TOKEN.findall(value), None]:
        if token == "(" or (comments and token is not None):
            comments += (token == "(") - (token == ")")
        elif token == "<":
            target = inside = []
        elif token == ">":
            target = outside
        elif token == ":":
            target.clear()  # What came before is a group's name, or an old source route.
        elif token is None or (token in ",;" and target is outside):
            phrase = "".join(outside).strip()
            if inside is None and token == "," and phrase and "@" not in phrase:
                outside.append(token)  # An unquoted comma in a name.
                continue
            email, name = (phrase, "") if inside is None else ("".join(inside).strip(), phrase)
            if email:
                yield _address(email, name)
            outside.clear()
            inside = None
        else:
            target.append(token)


def _address(email: str, name: str) -> Address:
    email = re.sub(r"(?<!\s)\s++(?=[.@])|(?<=[.@])\s++", "", email)
    name = decoded(re.sub(r'\\(.)|"', lambda found: found[1] or "", name))
    try:
        return Address._trusted(email if email.isascii() else Address(email).email, name)
    except InvalidMessageError:
        return Address._trusted(email, name)


def _leaves(part: Message) -> Iterator[Message]:
    children = part.get_payload()
    if part.get_content_maintype() == "multipart" and isinstance(children, list):
        for child in children:
            if isinstance(child, Message):
                yield from _leaves(child)
    else:
        yield part


def _content(part: Message) -> bytes:
    content = part.get_payload(decode=not part.is_multipart())
    if isinstance(content, list):
        return b"".join(flatten(child) for child in content if isinstance(child, Message))
    return content if isinstance(content, bytes) else b""


def _attachment(part: Message, number: int) -> Attachment:
    content_type = part.get_content_type()
    filename = part.get_filename() or f"part-{number}{mimetypes.guess_extension(content_type) or '.bin'}"
    for name in ("charset", "method"):
        if value := part.get_param(name):
            content_type += f"; {name}={value}"
    content_id = str(part.get("Content-ID", "")).strip("<> ") or None
    return Attachment._trusted(filename, _content(part), content_type, content_id)
