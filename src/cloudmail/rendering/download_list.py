"""The list of a mail's download links, in both of its bodies."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from cloudmail.mail.message import MailMessage
from cloudmail.rendering.markup import end_of_body

if TYPE_CHECKING:
    from cloudmail.rendering.templates import Templates

_PLACE = re.compile(r"<!--\s*cloudmail:downloads\s*-->")
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


@dataclass(frozen=True)
class ListedFile:
    name: str
    bytes: int
    url: str

    @property
    def unit(self) -> str:
        return "MB" if self.bytes >= 10**6 else "kB"

    @property
    def size(self) -> Decimal:
        return round(Decimal(self.bytes) / 10**6, 1) if self.unit == "MB" else Decimal(self.bytes // 1000)


def with_download_list(
    templates: Templates, message: MailMessage, files: Sequence[ListedFile], seconds: int, language: str
) -> tuple[str | None, str | None]:
    """Return the mail's text and HTML with the list added. A mail with neither gets it as its text."""
    from cloudmail.rendering.plain_text import html_to_text  # Slow to import, as templates are.

    unit, length = next((unit, length) for unit, length in _UNITS if seconds % length == 0 or seconds >= 3 * length)
    listing = templates.page("downloads", [language], {"files": files, "valid": seconds // length, "valid_unit": unit})
    text, html = message.text, message.html
    if text is not None or html is None:
        text = "\n\n".join(filter(None, [(text or "").rstrip(), html_to_text(listing)]))
    return text, None if html is None else _inserted(listing, html)


def _inserted(listing: str, html: str) -> str:
    """Put it where the HTML says, or else at the end of its body."""
    if place := _PLACE.search(html):
        return html[: place.start()] + listing + html[place.end() :]
    at = end_of_body(html)
    return html[:at] + listing + html[at:]
