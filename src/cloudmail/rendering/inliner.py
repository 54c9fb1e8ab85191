"""Copy a page's CSS into `style` attributes, and leave every other character as it was written."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from cloudmail.rendering.css import Rule, unconditional_rules
from cloudmail.rendering.markup import Comment, StartTag, scan, unquoted
from cloudmail.rendering.matching import matches

_NEVER_DRAWN = {"base", "head", "link", "meta", "script", "style", "template", "title"}
_CONDITION = re.compile(r"<!(?:--\s*+)?\[if\b", re.IGNORECASE)
_CONDITION_END = re.compile(r"\[endif\]", re.IGNORECASE)
_EVERY_SCREEN = {"", "all", "screen", "only screen"}


def inline_css(page: str) -> Iterator[str]:
    """Yield the page in pieces, with the rules of its `<style>` elements added to the tags that they match."""
    markup = list(scan(page))
    written = [rule for sheet in _sheets(page, markup) for rule in unconditional_rules(sheet)]
    rules = list(dict.fromkeys(reversed(written)))[::-1]  # A part that is included many times repeats its rules.
    tags = [item for item in markup if isinstance(item, StartTag) and item.name not in _NEVER_DRAWN]

    @cache
    def cascade(numbers: tuple[int, ...]) -> tuple[str, str]:
        matched = [rules[number] for number in numbers]
        return _joined(matched, important=False), _joined(matched, important=True)

    position = 0
    for tag, numbers in matches(page, tags, [rule.selector for rule in rules]) if rules else ():
        start, end, attribute = _style_attribute(tag, *cascade(tuple(numbers)))
        yield page[position:start] + attribute
        position = end
    yield page[position:]


def _sheets(page: str, markup: Iterable[StartTag | Comment]) -> Iterator[str]:
    """The style sheets that are meant for every mail client."""
    conditions = 0  # Those like `<![if !mso]>`, whose content is outside any comment.
    for item in markup:
        if isinstance(item, Comment):
            opens = _CONDITION.match(page, item.start, item.end) is not None
            closes = _CONDITION_END.search(page, item.start, item.end) is not None
            conditions = max(0, conditions + opens - closes)
        elif item.name == "style" and not conditions and _is_for_every_screen(item):
            yield item.raw_text


def _is_for_every_screen(style: StartTag) -> bool:
    media = {medium.strip() for medium in style.get("media").lower().split(",")}
    is_css = style.get("type").strip().lower() in ("", "text/css")
    return is_css and bool(media & _EVERY_SCREEN) and style.get("data-css-inline") != "ignore"


def _joined(rules: list[Rule], *, important: bool) -> str:
    """The declarations from weakest to strongest. One that is overridden stays, as a fallback for older clients.

    `!important` is left off. In an attribute it would beat every media query, and the sheet still has it.
    """
    texts = [
        f"{item.name}: {item.value}" for rule in rules for item in rule.declarations if item.important == important
    ]
    return "; ".join(list(dict.fromkeys(reversed(texts)))[::-1])


def _style_attribute(tag: StartTag, normal: str, important: str) -> tuple[int, int, str]:
    """The stretch of the page to replace, and its new text. The tag's own style goes between the two kinds."""
    attributes = list(tag.attributes())
    own = next((attribute for attribute in attributes if attribute["key"].lower() == "style"), None)
    value = own["value"] or "" if own else ""
    quote = "'" if value.startswith("'") else '"'
    kept = unquoted(value) if value.startswith(quote) else value.replace('"', "&quot;")
    style = quote + "; ".join(filter(str.strip, [_escaped(normal, quote), kept, _escaped(important, quote)])) + quote
    if own is None:
        # After `alt=`, whatever comes next would be read as its value.
        place = tag.name_end if attributes and attributes[-1]["value"] == "" else tag.attributes_end
        return place, place, f" style={style}"
    return (own.end(), own.end(), f"={style}") if own["value"] is None else (*own.span("value"), style)


def _escaped(css: str, quote: str) -> str:
    if quote == '"' and "'" not in css and "\\" not in css:
        css = css.replace('"', "'")  # Strings stay readable, also to clients that do not decode entities here.
    return css.replace("&", "&amp;").replace("<", "&lt;").replace(quote, "&quot;" if quote == '"' else "&#39;")
