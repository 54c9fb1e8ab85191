"""Making other people's text fit for a log, a record or a terminal."""

import re
from base64 import b64encode
from bisect import bisect
from collections.abc import Iterable, Iterator
from urllib.parse import quote

MAX_REASON_BYTES = 500

_CONSIDERED = 8 * MAX_REASON_BYTES
_SHORTEST_LINE = 10
_SHORTEST_EXCERPT = 20

_URL_SECRET = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=\bsig=)[^&\s;]++|(?<=AccountKey=)[^;\s]++")
_ADDRESS = re.compile(r"\W{0,3}[\w.+-]*+@[\w.-]++\W{0,3}")


def scrub(text: str, secrets: Iterable[str | None] = ()) -> str:
    """One short printable line, without these secrets in any form that a server is likely to echo."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        data = secret.encode(errors="replace")
        for form in (secret, b64encode(data).decode(), quote(data, safe=""), repr(secret)[1:-1]):
            text = text.replace(form, "***")
    line = printable(" ".join(_URL_SECRET.sub("***", text[:_CONSIDERED]).split()))
    data = line.encode()
    return line if len(data) <= MAX_REASON_BYTES else data[: MAX_REASON_BYTES - 3].decode(errors="ignore") + "…"


def quotations(text: str, source: str) -> Iterator[str]:
    """The pieces of `source` that `text` repeats: whole lines, and excerpts too long to be chance."""
    text = text[:_CONSIDERED]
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


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot move a terminal's cursor or forge a log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
