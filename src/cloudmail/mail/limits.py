"""The limits of one mail, and the checks that every piece of its text goes through."""

import re

from cloudmail.errors import InvalidMessageError

MAX_SIZE = 256 * 1024 * 1024
MAX_RECIPIENTS = 1000
MAX_ATTACHMENTS = 1000
MAX_HEADER_BYTES = 256 * 1024
MAX_TAGS = 16
MAX_TAG_LENGTH = 256
MAX_LINE = 998

_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise InvalidMessageError(f"too many {what}: the limit is {limit:,} a mail")


def check_size(size: int, max_size: int) -> None:
    if size > max_size:
        limit = size_in_words(max_size)
        raise InvalidMessageError(f"the mail is too large: {size:,} bytes, and the limit is {limit} (max_size sets it)")


def size_in_words(size: int) -> str:
    return f"{size // 2**20} MiB" if size % 2**20 == 0 else f"{size:,} bytes"


def check_header_size(field: str, size: int) -> None:
    if size > MAX_HEADER_BYTES:
        raise InvalidMessageError(f"{field} is too long: the limit is 256 KiB of headers a mail")


def is_text(value: object) -> bool:
    """Whether it is a `str` or stands in for one, as the lazy translations of Django and Flask-Babel do."""
    return isinstance(value, str) or (not isinstance(value, type) and callable(getattr(value, "casefold", None)))


def checked_text(field: str, value: object) -> str:
    if not isinstance(value, str) and is_text(value):
        value = str(value)
    if not isinstance(value, str):
        raise InvalidMessageError(f"{field} must be a str, not {type(value).__name__}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise InvalidMessageError(f"{field} is not valid Unicode at character {error.start}") from None
    return str.__str__(value)  # A subclass, such as Django's SafeString, becomes the plain text that it holds.


def checked_line(field: str, value: object) -> str:
    """Trim text that is bound for a header, and refuse what would end the header early."""
    line = checked_text(field, value).strip()
    check_header_size(field, len(line))
    if _LINE_BREAK.search(line):
        raise InvalidMessageError(f"{field} has a line break in it")
    if "\0" in line:
        raise InvalidMessageError(f"{field} has a NUL character in it")
    return line
