"""The mail that an app writes. It is checked when it is made, so a `MailMessage` can always be sent."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from cloudmail.errors import InvalidMessageError
from cloudmail.mail import limits
from cloudmail.mail.address import Address, AddressesLike, AddressLike, distinct_emails, parse_address, parse_addresses
from cloudmail.mail.attachment import Attachment
from cloudmail.mail.frozen import FrozenMap
from cloudmail.mail.limits import check_count, checked_line, checked_text
from cloudmail.mail.mime.headers import check_name, header

if TYPE_CHECKING:
    from email.message import Message

_HTML_DOCUMENT = re.compile(
    r"(?:[\s\ufeff]++|<\?xml[^>]*+>|(?><!--.*?-->))*+<(?:!doctype\s+html|html)[\s>]", re.I | re.S
)
_FIELD_FOR_HEADER = {
    "from": "sender=",
    "to": "to=",
    "cc": "cc=",
    "bcc": "bcc=",
    "reply-to": "reply_to=",
    "subject": "subject=",
    "return-path": "envelope_sender=",
    "mime-version": "MailMessage.from_mime",
    "content-type": "text=, html= or MailMessage.from_mime",
    "content-transfer-encoding": "MailMessage.from_mime",
    "content-disposition": "attachments=",
}


@dataclass(frozen=True, init=False, repr=False)
class MailMessage:
    """One mail. Give `subject` with `text`, `html` or `body`; or else `template` with `context` and `language`."""

    sender: Address
    to: tuple[Address, ...]
    cc: tuple[Address, ...]
    bcc: tuple[Address, ...]
    reply_to: tuple[Address, ...]
    subject: str
    text: str | None
    html: str | None
    template: str | None
    context: Mapping[str, Any]
    language: str | None
    attachments: tuple[Attachment, ...]
    headers: Mapping[str, str]
    tags: Mapping[str, str]
    envelope_sender: str | None
    unsubscribe: str | None

    def __init__(
        self,
        *,
        sender: AddressLike | None = None,
        to: AddressesLike | None = None,
        cc: AddressesLike | None = None,
        bcc: AddressesLike | None = None,
        reply_to: AddressesLike | None = None,
        subject: str | None = None,
        text: str | None = None,
        html: str | None = None,
        body: str | None = None,
        template: str | None = None,
        context: Mapping[str, Any] | None = None,
        language: str | None = None,
        attachments: Attachment | Iterable[Attachment] | None = None,
        headers: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
        envelope_sender: AddressLike | None = None,
        unsubscribe: str | None = None,
    ) -> None:
        if body is not None:
            if text is not None or html is not None:
                raise InvalidMessageError("body cannot be given together with text or html")
            text, html = (None, body) if _HTML_DOCUMENT.match(checked_text("body", body)) else (body, None)
        if envelope_sender is not None:
            envelope_sender = parse_address("envelope_sender", envelope_sender).email
        vars(self).update(
            sender=parse_address("sender", sender),
            to=parse_addresses("to", to),
            cc=parse_addresses("cc", cc),
            bcc=parse_addresses("bcc", bcc),
            reply_to=parse_addresses("reply_to", reply_to),
            subject="" if subject is None else checked_line("subject", subject),
            text=None if text is None else checked_text("text", text),
            html=None if html is None else checked_text("html", html),
            template=None if template is None else checked_line("template", template),
            context=FrozenMap(_mapping("context", context)),
            language=None if language is None else checked_line("language", language),
            attachments=_checked_attachments(attachments),
            headers=_checked_headers(headers),
            tags=checked_tags(tags),
            envelope_sender=envelope_sender,
            unsubscribe=None if unsubscribe is None else _checked_unsubscribe(unsubscribe),
        )
        self._check_whole()

    @staticmethod
    def from_mime(
        source: bytes | Message,
        *,
        recipients: AddressesLike | None = None,
        envelope_sender: AddressLike | None = None,
    ) -> MailMessage:
        """A finished MIME message, which reaches an SMTP server byte for byte.

        The only edits are CRLF line ends, no mbox line, no Bcc header, and a Date and Message-ID where missing.
        The envelope comes from the headers unless `recipients` or `envelope_sender` is given.
        """
        from cloudmail.mail.mime.raw import MimeMessage

        return MimeMessage.read(source, recipients, envelope_sender)

    def __repr__(self) -> str:
        about = f"template={self.template!r}" if self.template else f"subject={self.subject!r}"
        return f"MailMessage(sender={self.sender.email!r}, recipients={list(self._recipients)!r}, {about})"

    @property
    def _recipients(self) -> tuple[str, ...]:
        return distinct_emails((*self.to, *self.cc, *self.bcc))

    def _header(self, name: str) -> str | None:
        return next((value for key, value in self.headers.items() if key.lower() == name), None)

    @classmethod
    def _trusted(cls, **fields: object) -> Self:
        message = object.__new__(cls)
        vars(message).update(fields)
        return message

    def _with(self, **changes: object) -> Self:
        return self._trusted(**vars(self) | changes)

    def _check_whole(self) -> None:
        recipients = self._recipients
        if not recipients:
            raise InvalidMessageError("the mail has no recipient: give to, cc or bcc")
        check_count("recipients", len(recipients), limits.MAX_RECIPIENTS)
        has_content = bool(self.subject) or self.text is not None or self.html is not None
        if self.template is not None and has_content:
            raise InvalidMessageError("template takes the place of subject, text, html and body: give one or the other")
        if self.template is None and (self.context or self.language):
            raise InvalidMessageError("context and language need a template")
        if self.template is None and not has_content and not self.attachments:
            raise InvalidMessageError("the mail is empty: give a subject and text, html or body, or else a template")
        if self.unsubscribe and (self._header("list-unsubscribe") or self._header("list-unsubscribe-post")):
            raise InvalidMessageError("unsubscribe writes the List-Unsubscribe headers: leave them out of headers")
        shown = (self.sender, *self.to, *self.cc, *self.reply_to)
        texts = [self.subject, *map(str, shown), *self.headers, *self.headers.values()]
        texts += (attachment.filename for attachment in self.attachments)
        limits.check_header_size("the header section", sum(len(text.encode()) + 2 for text in texts))


def checked_tags(tags: Mapping[str, str] | None) -> Mapping[str, str]:
    tags = _mapping("tags", tags)
    check_count("tags", len(tags), limits.MAX_TAGS)
    checked = {checked_line("a tag's name", key): checked_line(f"tag {key!r}", value) for key, value in tags.items()}
    for key, value in checked.items():
        if not key or max(len(key), len(value)) > limits.MAX_TAG_LENGTH:
            raise InvalidMessageError(
                f"tag {key[:40]!r} needs a name, and at most {limits.MAX_TAG_LENGTH} characters in name and value"
            )
    return FrozenMap(checked)


def _mapping(field: str, value: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InvalidMessageError(f"{field} must be a dict, not {type(value).__name__}")
    return value or {}


def _checked_attachments(given: Attachment | Iterable[Attachment] | None) -> tuple[Attachment, ...]:
    if given is None:
        return ()
    attachments = tuple(islice(given, limits.MAX_ATTACHMENTS + 1)) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(attachment, Attachment) for attachment in attachments):
        raise InvalidMessageError("attachments must be Attachment objects; for a file, use Attachment.from_path")
    check_count("attachments", len(attachments), limits.MAX_ATTACHMENTS)
    content_ids = [attachment.content_id for attachment in attachments if attachment.content_id]
    if len(set(content_ids)) < len(content_ids):
        raise InvalidMessageError("two attachments have the same content_id")
    return attachments


def _checked_headers(headers: Mapping[str, str] | None) -> Mapping[str, str]:
    checked: dict[str, tuple[str, str]] = {}
    size = 0
    for key, text in _mapping("headers", headers).items():
        name = checked_text("a header's name", key)
        check_name(name)
        if instead := _FIELD_FOR_HEADER.get(name.lower()):
            raise InvalidMessageError(f"header {name} cannot be set in headers: use {instead}")
        if name.lower() in checked:
            raise InvalidMessageError(f"header {name} is given twice")
        value = checked_line(f"header {name}", text)
        size += len(name) + len(value)
        limits.check_header_size("the header section", size)
        header(name, value)
        checked[name.lower()] = name, value
    return FrozenMap(dict(checked.values()))


def _checked_unsubscribe(url: str) -> str:
    url = checked_line("unsubscribe", url)
    is_plain = re.fullmatch(r"(?i:https)://(?![^/?#]*[][])[!-;=?-~]{1,970}", url)
    if not is_plain or not urlsplit(url).hostname:
        raise InvalidMessageError(
            "unsubscribe must be an https URL of at most 978 ASCII characters, with no space, < or >"
        )
    return url
