"""Derive the text part of a mail from its HTML."""

# mypy: disable-error-code="import-untyped"

import re
from functools import cache

from inscriptis.css_profiles import STRICT_CSS_PROFILE
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig
from lxml.etree import strip_tags
from lxml.html import HtmlElement, HTMLParser, document_fromstring

_BLOCKS_UNKNOWN_TO_INSCRIPTIS = (
    *("caption", "center", "dd", "details", "dialog", "dir", "dl", "dt", "fieldset", "form", "hr", "legend", "menu"),
    *("optgroup", "option", "search", "section", "summary"),
)
_CONFIG = ParserConfig(css=dict.fromkeys(_BLOCKS_UNKNOWN_TO_INSCRIPTIS, STRICT_CSS_PROFILE["div"]) | STRICT_CSS_PROFILE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # lxml refuses to store these.
# inscriptis decodes entities in text that is already decoded, which turns "?a=1&copy=2" into "?a=1©=2".
# So each ampersand passes through it as a character that Unicode reserves for a program's own use.
_AMPERSAND = "\ufdd0"
_DISPLAY = re.compile(r"(?:^|;)\s*display\s*:\s*([\w-]+)", re.IGNORECASE)
_OWN_LINE = ("block", "flex", "flow-root", "grid", "list-item", "table", "table-caption", "table-cell", "table-row")
_NEVER_SHOWN = ("script", "style", "template")
_TABLE_PARTS = ("table", "thead", "tbody", "tfoot", "tr", "th", "td")
_SHAPES_TEXT = {*_CONFIG.css, *_TABLE_PARTS, "br"}
_KEEPS_LINES = re.compile(r"white-space\s*:\s*pre", re.IGNORECASE)
_BLOCKS = ("table", "div", "p", "h1", "h2", "h3", "ul", "ol")
_NUMERALS = "0123456789+-−()"
_SCRIPTS = {
    "sup": ("^", str.maketrans(_NUMERALS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁽⁾")),
    "sub": ("_", str.maketrans(_NUMERALS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₍₎")),
}
_FORMULA = re.compile(r"[a-z]|[\w+−-].*\d.*|\d.*")  # Unlike the "st" of "1st", a "®" or a "[1]".


def html_to_text(html: str) -> str:
    """What a reader sees of a page whose CSS is inlined, with the target of each link written out."""
    source = _CONTROLS.sub(" ", html).replace("&amp;", _AMPERSAND)
    page = document_fromstring(source, HTMLParser(huge_tree=True, remove_comments=True))
    for element in list(page.body.iterdescendants()):
        _undress(element)
    for table in page.body.findall(".//table"):
        _unfold_if_layout(table)
    for numbered in page.body.findall(".//ol"):
        _number_items(numbered)
    for script in list(page.body.iter(*_SCRIPTS)):
        _set_off_script(script)
    _write_out_links(page.body)
    _merge_inline_text(page.body)
    lines = Inscriptis(page.body, _CONFIG).get_text().replace(_AMPERSAND, "&").splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines))).strip("\n") + "\n"


def _undress(element: HtmlElement) -> None:
    """Drop what is hidden, and the styling that inscriptis would turn into margins of spaces."""
    style = element.attrib.pop("style", "")
    element.attrib.pop("align", None)
    declared = _DISPLAY.search(style)
    display = declared[1].lower() if declared else "none" if "hidden" in element.attrib else ""
    if display == "none" or element.tag in _NEVER_SHOWN or "html-only" in element.get("class", "").split():
        # Emptied in place: removing it copies all the text before it, once for each hidden sibling.
        element.clear(keep_tail=True)
        element.tag = "span"
        return
    if element.tag == "img":
        element.text = element.get("alt")
    kept = ["white-space: pre"] if _KEEPS_LINES.search(style) else []
    if display in _OWN_LINE and element.tag not in _TABLE_PARTS:
        kept.append("display: block")
    if kept:
        element.set("style", ";".join(kept))


def _unfold_if_layout(table: HtmlElement) -> None:
    """A table of data keeps its columns. One that only arranges the page becomes a run of paragraphs."""
    holds_blocks = next(table.iterdescendants(*_BLOCKS), None) is not None
    if holds_blocks or table.get("role") == "presentation":
        for row in table.findall("tr") + table.findall("*/tr"):
            row.tag = "p"
            for cell in row:
                cell.tag = "div"
        table.tag = "div"
    elif table.find("caption") is not None:
        table.addprevious(table.makeelement("div"))  # inscriptis writes a caption on the line that is open.


def _number_items(numbered: HtmlElement) -> None:
    """inscriptis reads an item's `value`, but not the list's `start` or `reversed`."""
    items = numbered.findall("li")
    number, step = (len(items), -1) if "reversed" in numbered.attrib else (1, 1)
    number = _number(numbered, "start", number)
    for item in items:
        number = _number(item, "value", number)
        item.set("value", str(number))
        number += step


def _number(element: HtmlElement, attribute: str, default: int) -> int:
    text = element.get(attribute, "").strip()
    return int(text) if text.isdecimal() else default


def _set_off_script(script: HtmlElement) -> None:
    """`10<sup>2</sup>` gives `10²`, and `2<sup>n</sup>` gives `2^n`."""
    mark, numerals = _SCRIPTS[script.tag]
    text = _text_of(script)
    if not text.strip(_NUMERALS):
        for part in script.iter():
            part.text = part.text and part.text.translate(numerals)
            for child in part:
                child.tail = child.tail and child.tail.translate(numerals)
    elif _FORMULA.fullmatch(text):
        script.text = mark + (script.text or "")


def _write_out_links(body: HtmlElement) -> None:
    spelled_out = {word for text in body.itertext() for word in text.split()}
    text_of_parent = cache(_text_of)  # Thousands of links may share one.
    for link in body.findall(".//a[@href]"):
        target, label = link.get("href").strip(), _text_of(link)
        address = target.removeprefix("mailto:").removeprefix("tel:")
        if not target or target.startswith("#") or target in spelled_out or address == label:
            continue
        stands_alone = label and label == text_of_parent(link.getparent())
        note = link.makeelement("span")
        note.text = f": {address}" if stands_alone else f" ({address})"
        _end_of(link).append(note)


def _merge_inline_text(body: HtmlElement) -> None:
    """inscriptis copies the whole line for each piece that it adds, so it gets a line in few pieces."""
    for element in body.iterdescendants():
        if element.tag not in _SHAPES_TEXT and "style" not in element.attrib:
            element.tag = "inline"
    strip_tags(body, "inline")


def _end_of(element: HtmlElement) -> HtmlElement:
    """The innermost element that holds its last words, so that what is added there stays on their line."""
    while len(element) and not (element[-1].tail or "").strip() and _text_of(element[-1]):
        element = element[-1]
    return element


def _text_of(element: HtmlElement) -> str:
    return str(element.text_content()).strip()
