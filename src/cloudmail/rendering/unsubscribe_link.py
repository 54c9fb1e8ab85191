"""Putting a campaign's unsubscribe link into the bodies of a mail that lack it, and taking it out again."""

import html
import re
from collections.abc import Callable, Sequence
from html.entities import html5

from cloudmail.mail.message import MailMessage
from cloudmail.rendering.markup import end_of_body

_PLACE = re.compile(r"<!--\s*cloudmail:unsubscribe\s*-->")
_ENTITY = re.compile(r"&#?\w+;")
_MORE_OF_A_URL = re.compile(r"\.?[\w/%~-]")
_IN_PLACE = '<div style="margin-top: 8px"><a href="{url}">{label}</a></div>'
# The page's styles are unknown, so it has its own, with a grey that reads on white and on black.
_AT_THE_END = (
    '<p style="clear: both; margin: 24px 0; font: 13px/20px Helvetica, Arial, sans-serif; text-align: center">'
    '<a href="{url}" style="color: #767676; text-decoration: underline">{label}</a></p>'
)


def with_unsubscribe_link(message: MailMessage, urls: Sequence[str], label: Callable[[], str]) -> MailMessage:
    """Add the first of `urls` to each body that shows none of them. A mail with no body gets it as its text.

    `label` gives the link's words, as HTML.
    """
    text, page = message.text, message.html
    if (text is not None or page is None) and not _has_any(text or "", urls):
        text = "\n\n".join(filter(None, [(text or "").rstrip(), f"{html.unescape(label())}: {urls[0]}\n"]))
    if page is not None:
        if not _shows_any(page, urls):
            place = _PLACE.search(page)
            at = place.start() if place else end_of_body(page)
            link = (_IN_PLACE if place else _AT_THE_END).format(url=html.escape(urls[0]), label=label())
            page = page[:at] + link + page[at:]
        page = _PLACE.sub("", page)
    return message._with(text=text, html=page)


def without_unsubscribe_link(body: str, url: str) -> str:
    """Replace the URL with `#`, whichever of its characters HTML has escaped."""
    return re.sub("".join(map(_any_form_of, url)), "#", body)


def _any_form_of(char: str) -> str:
    if char.isalnum():
        return char
    names = sorted((f"&{name}" for name, meaning in html5.items() if meaning == char), key=len, reverse=True)
    return f"(?:{'|'.join([*names, f'&#0*{ord(char)};?', f'(?i:&#x0*{ord(char):x};?)', re.escape(char)])})"


def _shows_any(page: str, urls: Sequence[str]) -> bool:
    """Tell whether a reader sees one, as a link or as text. Only a doubtful page is read in full."""
    from cloudmail.rendering.plain_text import html_to_text, plainly_links_to  # Slow to import, as templates are.

    if not any(url in page or url in _ENTITY.sub(lambda found: html.unescape(found[0]), page) for url in urls):
        return False
    return plainly_links_to(page, urls[0]) or _has_any(html_to_text(page.replace("html-only", "")), urls)


def _has_any(text: str, urls: Sequence[str]) -> bool:
    """The start of a longer URL does not count, unless only a query follows."""
    return any(not _MORE_OF_A_URL.match(rest) for url in urls for rest in text.split(url)[1:])
