"""Writing headers. The email package refolds and re-encodes them, and garbles ordinary ones on the way."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import quote as percent_encode

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.address import Address, parse_addresses, quote, quote_name
from cloudmail.mail.limits import MAX_LINE

ADDRESS_HEADERS = re.compile(
    r"(resent-)?(from|sender|to|cc|bcc)|(reply|errors|mail-followup|return-receipt|disposition-notification)-to", re.I
)
# Programs read these, and do not decode encoded words in them.
_VERBATIM_HEADERS = re.compile(
    r"list-.*|content-(?!description).*|(resent-)?(date|message-id)|in-reply-to|references", re.I
)
_NAME = re.compile(r"[!-9;-~]{1,76}")
_PRINTABLE = re.compile(r"[ -~]*")
_FOLDING_POINT = re.compile(r"(?<=\S) (?=\S)")
_WIDTH = 76
_WORD_BYTES = 39  # 64 characters once encoded, which leaves room on the line for the header's name.
_LONGEST_NAME = 400  # Quoting can double it, and it must share a line with the header's name.


def header(name: str, value: str) -> str:
    """One header and its line end, which a reader decodes to exactly `value`."""
    if ADDRESS_HEADERS.fullmatch(name):
        return address_header(name, parse_addresses(name, value, check_names=False))  # It may be stored already.
    if _VERBATIM_HEADERS.fullmatch(name):
        return _verbatim_header(name, value)
    words = _FOLDING_POINT.split(value)
    return fold(name, words if _is_plain(value) and _fits(name, words) else encoded_words(value))


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidMessageError(f"header name {name[:80]!r} must be 1 to 76 ASCII characters, no space or colon")


def address_header(name: str, addresses: Iterable[Address], *, utf8: bool = True) -> str:
    words: list[str] = []
    for address in addresses:
        if words:
            words[-1] += ","
        words += mailbox_words(address, utf8=utf8)
    return fold(name, words)


def mailbox_words(address: Address, *, utf8: bool = True) -> list[str]:
    if not utf8 and not address.email.isascii():
        # RFC 6857: the others still see who else was addressed, as an empty group.
        return [*encoded_words(f"{address.name} {address.email}".strip()), ":;"]
    return [*phrase(address.name), f"<{address.email}>"] if address.name else [address.email]


def phrase(name: str) -> Iterable[str]:
    return [quote_name(name)] if _is_plain(name) and len(name) <= _LONGEST_NAME else encoded_words(name)


def parameter_header(name: str, value: str, parameters: Iterable[tuple[str, str]]) -> str:
    pieces = [value, *(piece for key, text in parameters for piece in _parameter(key, text))]
    return fold(name, [*(f"{piece};" for piece in pieces[:-1]), pieces[-1]])


def file_type_header(content_type: str, filename: str) -> str:
    """A Content-Type with the file's name, in the form that readers without RFC 2231 know: encoded words in quotes."""
    if re.search(r"; *name=", content_type, re.IGNORECASE):
        return fold("Content-Type", [content_type])
    words = [filename] if _is_quotable(filename) else list(encoded_words(filename))
    words[0] = f'name="{words[0]}'
    words[-1] += '"'
    return fold("Content-Type", [f"{content_type};", *words])


def encoded_words(text: str) -> Iterator[str]:
    data = text.encode()
    start = 0
    while start < len(data):
        end = start + _WORD_BYTES
        while end < len(data) and data[end] & 0xC0 == 0x80:  # A word holds whole characters.
            end -= 1
        yield f"=?utf-8?b?{b64encode(data[start:end]).decode()}?="
        start = end


def fold(name: str, words: Iterable[str]) -> str:
    """Join words with spaces, breaking lines between them. The first stays beside the name, as some parsers need."""
    pieces = [f"{name}:"]
    column = len(name) + 1
    for word in words:
        if len(pieces) > 1 and column + 1 + len(word) > _WIDTH:
            pieces.append("\r\n")
            column = 0
        pieces.append(f" {word}")
        column += 1 + len(word)
    return "".join(pieces) + "\r\n"


def _verbatim_header(name: str, value: str) -> str:
    words = _FOLDING_POINT.split(value)
    if name.lower() == "list-id" and not value.isascii() and len(words) > 1 and words[-1].isascii():
        words = [*encoded_words(" ".join(words[:-1])), words[-1]]
    elif not _PRINTABLE.fullmatch(value.replace("\t", " ")):
        raise InvalidMessageError(f"header {name} must be plain ASCII, because programs read it as it stands")
    if not _fits(name, words):
        raise InvalidMessageError(f"header {name} has a word that does not fit on a line of {MAX_LINE} characters")
    return fold(name, words)


def _parameter(key: str, text: str) -> list[str]:
    """RFC 2231, in numbered pieces where the value is long."""
    if _is_quotable(text):
        return [f"{key}={quote(text)}"]
    pieces = [percent_encode(text[start : start + 60], safe="") for start in range(0, len(text), 60)]
    if len(pieces) == 1:
        return [f"{key}*=utf-8''{pieces[0]}"]
    pieces[0] = f"utf-8''{pieces[0]}"
    return [f"{key}*{number}*={piece}" for number, piece in enumerate(pieces)]


def _is_quotable(text: str) -> bool:
    return _is_plain(text) and len(text) <= _LONGEST_NAME and not re.search(r'["\\<]', text)


def _is_plain(text: str) -> bool:
    """Text that looks like an encoded word must itself be encoded, or the reader would decode it."""
    return "=?" not in text and _PRINTABLE.fullmatch(text) is not None


def _fits(name: str, words: list[str]) -> bool:
    return len(name) + 2 + len(words[0]) <= MAX_LINE and max(map(len, words)) < MAX_LINE
