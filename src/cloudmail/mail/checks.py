"""Checks of a message's tags, attachments, headers and unsubscribe link."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from cloudmail.errors import InvalidMessageError
from cloudmail.mail import limits
from cloudmail.mail.attachment import Attachment
from cloudmail.mail.frozen import FrozenMap
from cloudmail.mail.limits import check_count, checked_line, checked_text
from cloudmail.mail.mime.headers import check_name, header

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


def checked_tags(tags: Mapping[str, str] | None) -> Mapping[str, str]:
    tags = checked_mapping("tags", tags)
    check_count("tags", len(tags), limits.MAX_TAGS)
    checked = {checked_line("a tag's name", key): checked_line(f"tag {key!r}", value) for key, value in tags.items()}
    for key, value in checked.items():
        if not key or max(len(key), len(value)) > limits.MAX_TAG_LENGTH:
            raise InvalidMessageError(
                f"tag {key[:40]!r} needs a name, and at most {limits.MAX_TAG_LENGTH} characters in name and value"
            )
    return FrozenMap(checked)


def checked_mapping(field: str, value: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InvalidMessageError(f"{field} must be a dict, not {type(value).__name__}")
    return value or {}


def checked_attachments(given: Attachment | Iterable[Attachment] | None) -> tuple[Attachment, ...]:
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


def checked_headers(headers: Mapping[str, str] | None) -> Mapping[str, str]:
    checked: dict[str, tuple[str, str]] = {}
    size = 0
    for key, text in checked_mapping("headers", headers).items():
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


def checked_unsubscribe(url: str) -> str:
    url = checked_line("unsubscribe", url)
    is_plain = re.fullmatch(r"(?i:https)://(?![^/?#]*[][])[!-;=?-~]{1,970}", url)
    if not is_plain or not urlsplit(url).hostname:
        raise InvalidMessageError(
            "unsubscribe must be an https URL of at most 978 ASCII characters, with no space, < or >"
        )
    return url
