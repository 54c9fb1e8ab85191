"""A file that travels with a mail."""

import codecs
import mimetypes
import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.limits import checked_line, checked_text, is_text

_TOKEN = r"[A-Za-z0-9!#$&^_.+-]+"
_CONTENT_TYPE = re.compile(rf'{_TOKEN}/{_TOKEN}(?: *; *{_TOKEN}=(?:{_TOKEN}|"[ !#-\[\]-~]*"))*')
_CONTENT_ID = re.compile(r"[!-;=?-~]{1,250}")
_CHUNK = 1024 * 1024
_OFFICE = "application/vnd.openxmlformats-officedocument"
# Python knows these only where the system has a mime.types file, which a slim container lacks.
_COMMON_TYPES = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".gz": "application/gzip",
    ".ics": "text/calendar",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".webp": "image/webp",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
}


@dataclass(frozen=True, slots=True, init=False)
class Attachment:
    """A file. With a `content_id` it is inline, and the HTML shows it as `cid:CONTENT_ID`."""

    filename: str
    content: bytes = field(repr=False)
    content_type: str
    content_id: str | None

    def __init__(
        self,
        filename: str,
        content: bytes | bytearray | memoryview | str,
        *,
        content_type: str | None = None,
        content_id: str | None = None,
    ) -> None:
        filename = checked_line("an attachment's filename", filename)
        if not filename:
            raise InvalidMessageError("an attachment's filename is empty")
        what = f"attachment {filename[:80]!r}"
        content_type = guess_type(filename) if content_type is None else _checked_type(what, content_type)
        if is_text(content):
            content = _encoded(what, checked_text(f"{what}: content", content), content_type)
            if content_type.startswith("text/") and "charset=" not in content_type.lower():
                content_type += "; charset=utf-8"
        if not isinstance(content, bytes | bytearray | memoryview):
            raise InvalidMessageError(f"{what}: content must be bytes, not {type(content).__name__}")
        if content_id is not None:
            content_id = checked_line(f"{what}: content_id", content_id).removeprefix("<").removesuffix(">")
            if not _CONTENT_ID.fullmatch(content_id):
                raise InvalidMessageError(f"{what}: content_id must be 1 to 250 ASCII characters with no space")
        content = bytes(content)
        self._set(filename, content, with_charset(content_type, content), content_id)

    @classmethod
    def from_path(
        cls,
        path: str | os.PathLike[str],
        *,
        filename: str | None = None,
        content_type: str | None = None,
        content_id: str | None = None,
    ) -> Self:
        """Read the file now, so that it may be deleted as soon as this returns."""
        try:
            content = Path(path).read_bytes()
        except (TypeError, ValueError):
            raise InvalidMessageError("an attachment's path must be a str or a Path, with no NUL in it") from None
        except OSError as error:
            raise InvalidMessageError(f"attachment {os.fspath(path)!r} cannot be read: {error.strerror}") from None
        return cls(filename or Path(path).name, content, content_type=content_type, content_id=content_id)

    @classmethod
    def _trusted(cls, filename: str, content: bytes, content_type: str, content_id: str | None) -> Self:
        attachment = object.__new__(cls)
        attachment._set(filename, content, content_type, content_id)
        return attachment

    def _set(self, *values: object) -> None:
        for name, value in zip(("filename", "content", "content_type", "content_id"), values, strict=True):
            object.__setattr__(self, name, value)


def media_type(content_type: str) -> str:
    """The type without its parameters."""
    return content_type.partition(";")[0].strip().lower()


def guess_type(filename: str) -> str:
    suffix = PurePosixPath(filename).suffix.lower()
    guessed, compression = mimetypes.guess_type(f"file{suffix}")  # For .tgz, the type of what is inside.
    return _COMMON_TYPES.get(suffix) or (None if compression else guessed) or "application/octet-stream"


def with_charset(content_type: str, content: bytes) -> str:
    """Add the charset to a text type that lacks one, if the bytes show it. A reader would assume ASCII, or guess."""
    if not media_type(content_type).startswith("text/") or "charset=" in content_type.lower() or content.isascii():
        return content_type
    charset = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        charset = "utf-32"
    chunks = (content[start : start + _CHUNK] for start in range(0, len(content), _CHUNK))
    try:
        for _ in codecs.iterdecode(chunks, charset):
            pass
    except UnicodeError:
        return content_type
    return f"{content_type}; charset={charset}"


def _encoded(what: str, text: str, content_type: str) -> bytes:
    named = re.search(r'; *charset="?([^";]+)', content_type, re.IGNORECASE)
    charset = named[1].strip() if named else "utf-8"
    try:
        return text.encode(charset)
    except (LookupError, UnicodeError):
        raise InvalidMessageError(f"{what}: content cannot be written in {charset}; use charset=utf-8") from None


def _checked_type(what: str, content_type: str) -> str:
    content_type = checked_line(f"{what}: content_type", content_type)
    if len(content_type) > 500 or not _CONTENT_TYPE.fullmatch(content_type):
        raise InvalidMessageError(f"{what}: content_type {content_type[:80]!r} is not of the form type/subtype")
    if media_type(content_type).startswith("multipart/"):
        raise InvalidMessageError(f"{what}: content_type cannot be multipart; attach the mail as message/rfc822")
    return content_type
