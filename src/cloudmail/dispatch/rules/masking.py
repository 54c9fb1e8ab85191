"""Taking a mail's own content out of a reply. A spam filter may quote what it disliked, which may be a reset link."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cloudmail.mail.message import MimeMessage
from cloudmail.providers.base import OutgoingMail
from cloudmail.scrub import CONSIDERED, scrub

_SEARCHED = 64 * 1024
_LARGEST_PARSED = 1024 * 1024
_SHORTEST_LINE = 10
_SHORTEST_EXCERPT = 20
_SHORTEST_CODE = 4
_SHORTEST_PART_OF_A_CODE = 6

_ADDRESS = re.compile(r"\W{0,3}[\w.+-]*+@[\w.-]++\W{0,3}")
# An address and a status code are matched only so that no part of them is taken for a word.
_WORD = re.compile(
    r"[\w.+-]++@[\w.-]++|\b(?:[245]\d\d[ -])?[245]\.\d{1,3}\.\d{1,3}\b"
    r"|(?P<word>\b\d{2,4}(?:[ -]\d{2,4})++\b|\w++(?:-\w++)*+)"
)
_LABEL = re.compile(r"(?:=|\b(?:code|token|password|passcode|pin|key|secret)\b(?:\s+is)?:?)[\s\"']*\Z", re.IGNORECASE)


class Masker:
    """Masks the replies to one relay call."""

    def __init__(self, mail: OutgoingMail, secrets: Sequence[str]) -> None:
        self._secrets = secrets
        self._body = _body(mail)
        self._folded = f"{_subject(mail)}\n{self._body}".lower()
        self._masked: dict[str, str] = {}  # A thousand recipients often draw one reply.

    def mask(self, text: str) -> str:
        """Return the reply as one short line, without the relay's secrets or what it quotes of the mail."""
        if text not in self._masked:
            line = scrub(text, [*_quotations(text, self._body), *self._secrets])
            self._masked[text] = _WORD.sub(self._mask_word, line)
        return self._masked[text]

    def _mask_word(self, found: re.Match[str]) -> str:
        word = found["word"]
        if word is None or len(word) < _SHORTEST_CODE:
            return found[0]
        if (_looks_like_a_code(word) or _LABEL.search(found.string, 0, found.start())) and self._is_in_mail(word):
            return "***"
        return re.sub(r"\w+", lambda part: "***" if self._is_code_in_mail(part[0]) else part[0], word)

    def _is_code_in_mail(self, word: str) -> bool:
        return len(word) >= _SHORTEST_CODE and _looks_like_a_code(word) and self._is_in_mail(word)

    def _is_in_mail(self, word: str) -> bool:
        """A short word must stand alone in the mail, or chance would find it in any attachment."""
        if word.lower() not in self._folded:
            return False
        is_long = len(word) >= _SHORTEST_PART_OF_A_CODE
        return is_long or bool(re.search(rf"\b{re.escape(word.lower())}\b", self._folded))


def _looks_like_a_code(word: str) -> bool:
    """Tell whether the word has a digit, or a capital where ordinary words have none."""
    return any(map(str.isdigit, word)) or any(part[1:] != part[1:].lower() for part in word.split("-"))


def _quotations(text: str, source: str) -> Iterator[str]:
    """Find the pieces of `source` that `text` repeats: whole lines, and excerpts too long to be chance."""
    text = text[:CONSIDERED]
    yield from (line for line in map(str.strip, source.splitlines()) if len(line) >= _SHORTEST_LINE and line in text)
    start = 0
    while (end := start + _SHORTEST_EXCERPT) <= len(text):
        if text[start:end] not in source:
            start += 1
            continue
        end += bisect(range(end + 1, len(text) + 1), False, key=lambda stop: text[start:stop] not in source)
        excerpt, start = text[start:end].strip(), end
        if not _ADDRESS.fullmatch(excerpt):  # A refusal names its recipient, and so may the mail.
            yield excerpt


def _body(mail: OutgoingMail) -> str:
    """Return the start of the body, both as written and as encoded, since a server may quote either."""
    wire, forms = bytearray(), []
    with suppress(Exception):  # The relay's error may be that the mail cannot be encoded or parsed.
        for piece in mail._wire():
            wire += piece
            if len(wire) > 2 * _SEARCHED:
                break
        forms.append(wire.partition(b"\r\n\r\n")[2].decode(errors="replace"))
    with suppress(Exception):
        if _is_cheap_to_parse(mail):
            forms += (mail.message.text or "", mail.message.html or "")
    return "\n".join(form[:_SEARCHED] for form in forms)


def _subject(mail: OutgoingMail) -> str:
    with suppress(Exception):
        if _is_cheap_to_parse(mail):
            return mail.message.subject
    return ""


def _is_cheap_to_parse(mail: OutgoingMail) -> bool:
    return not isinstance(mail.message, MimeMessage) or len(mail.message.data) <= _LARGEST_PARSED
