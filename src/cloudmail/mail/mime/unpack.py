"""Reading headers. The email package's parser takes minutes over some, and differs between patch releases."""

import binascii
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.address import Address
from cloudmail.mail.mime.wire import head_of

HEADER = re.compile(rb"^([!-9;-~]++)[ \t]*+:(.*+\n(?:[ \t].*+\n)*+)", re.MULTILINE)
UNREADABLE = "\N{REPLACEMENT CHARACTER}"

_WORD = r"=\?([^?\s]++)\?([bqBQ])\?([^?]*+)\?="
_WORDS = re.compile(rf"{_WORD}(?:\s*+{_WORD})*")
_ADDRESS_TOKEN = re.compile(
    r'"(?:[^"\\]|\\.)*+"|=\?[^?\s]++\?.\?[^?]*+\?=|\[[^][\\]*+\]|\\.|[^"()<>,;:=\\[]++|.', re.DOTALL
)
_ENVELOPE_ADDRESS = re.compile(r'(?:"[ !#-;=?-~]+"|[^\s\x00-\x20\x7f"<>@]+)@[^\s\x00-\x20\x7f"<>@]+')


def header_lines(data: bytes) -> Iterator[tuple[str, str]]:
    """Each header's name and unfolded value, in order."""
    for name, value in HEADER.findall(head_of(data)):
        yield name.decode(), value.replace(b"\r\n", b"").decode(errors="replace").strip()


def header_values(data: bytes) -> dict[str, list[str]]:
    """The values under each header's lower-case name."""
    values: dict[str, list[str]] = {}
    for name, value in header_lines(data):
        values.setdefault(name.lower(), []).append(value)
    return values


def decoded(value: str) -> str:
    """A header's text, with its encoded words decoded."""
    return _WORDS.sub(_decoded_words, value)


def text_of(data: bytes, charset: str) -> str:
    """What cannot be read becomes `UNREADABLE`. Under a charset that Python lacks, that is all but plain ASCII."""
    try:
        text = data.decode("utf-8" if charset.lower() == "us-ascii" else charset, errors="replace")
    except (LookupError, ValueError):
        text = data.decode("ascii", errors="replace").replace("\x1b", UNREADABLE)  # ISO 2022 shifts by escapes.
    return text if text.isascii() else re.sub("[\ud800-\udfff]", UNREADABLE, text)


def addresses(values: Iterable[str]) -> tuple[Address, ...]:
    """Every mailbox in these headers, groups included."""
    return tuple(address for value in values for address in _mailboxes(value))


def deliverable(found: Iterable[Address], advice: str) -> Iterator[Address]:
    """Refuse only what cannot be put in an SMTP command. The server decides about the rest."""
    for address in found:
        if len(address.email) > 254 or UNREADABLE in address.email or not _ENVELOPE_ADDRESS.fullmatch(address.email):
            raise InvalidMessageError(f"{address.email[:80]!r} is not a valid address: {advice}")
        yield address


def _decoded_words(run: re.Match[str]) -> str:
    """Neighbours in one charset are decoded together, since some mailers split a character between two words."""
    texts = []
    try:
        for charset, words in groupby(re.findall(_WORD, run[0]), key=lambda word: word[0].partition("*")[0].lower()):
            texts.append(text_of(b"".join(_word_bytes(kind, text) for _, kind, text in words), charset))
    except ValueError:
        return run[0]
    return "".join(texts)


def _word_bytes(kind: str, text: str) -> bytes:
    return binascii.a2b_base64(text + "==") if kind in "bB" else binascii.a2b_qp(text, header=True)


def _mailboxes(value: str) -> Iterator[Address]:
    outside: list[str] = []
    inside: list[str] | None = None
    target, comments = outside, 0
    has_at = False
    for token in [*_ADDRESS_TOKEN.findall(value), None]:
        if token == "(" or (comments and token is not None):
            comments += (token == "(") - (token == ")")
        elif token == "<":
            target = inside = [*(inside or ()), " "]  # Two with no comma between read as one that is invalid.
        elif token == ">":
            target = outside
        elif token == ":":
            target.clear()  # What came before is a group's name, or an old source route.
        elif token == "," and outside and inside is None and not has_at:
            outside.append(token)  # An unquoted comma in a name.
        elif token is None or (token in ",;" and target is outside):
            phrase = "".join(outside).strip()
            email, name = (phrase, "") if inside is None else ("".join(inside).strip(), phrase)
            if email:
                yield _address(email, name)
            outside.clear()
            inside, has_at = None, False
        elif target or token.strip():
            target.append(token)
            has_at = has_at or "@" in token


def _address(email: str, name: str) -> Address:
    email = re.sub(r"(?<!\s)\s++(?=[.@])|(?<=[.@])\s++", "", email)
    name = decoded(re.sub(r'\\(.)|"', lambda found: found[1] or "", name))
    try:
        return Address._trusted(email if email.isascii() else Address(email).email, name)
    except InvalidMessageError:
        return Address._trusted(email, name)
