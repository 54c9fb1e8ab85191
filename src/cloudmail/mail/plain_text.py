"""Derive the text part of a mail from its HTML."""

# mypy: disable-error-code="import-untyped"

import re

from inscriptis.css_profiles import STRICT_CSS_PROFILE
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig
from lxml.html import HtmlElement, HTMLParser, document_fromstring

_CONFIG = ParserConfig(css=STRICT_CSS_PROFILE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # lxml refuses to store these.
# inscriptis decodes entities in text that is already decoded, which turns "?a=1&copy=2" into "?a=1©=2".
# So each ampersand passes through it as a character that Unicode reserves for a program's own use.
_AMPERSAND = "\ufdd0"
_HIDDEN = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE)
_KEEPS_LINES = re.compile(r"white-space\s*:\s*pre", re.IGNORECASE)
_BLOCKS = ("table", "div", "p", "h1", "h2", "h3", "ul", "ol")


def html_to_text(html: str) -> str:
    """What a reader sees of a page whose CSS is inlined, with the target of each link written out."""
    source = _CONTROLS.sub(" ", html).replace("&amp;", _AMPERSAND)
    page = document_fromstring(source, HTMLParser(huge_tree=True, remove_comments=True))
    for element in list(page.body.iterdescendants()):
        _undress(element)
    for table in page.body.findall(".//table"):
        _unfold_if_layout(table)
    _write_out_links(page.body)
    lines = Inscriptis(page.body, _CONFIG).get_text().replace(_AMPERSAND, "&").splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines))).strip("\n") + "\n"


def _undress(element: HtmlElement) -> None:
    """Drop what is hidden, and the styling that inscriptis would turn into margins of spaces."""
    style = element.attrib.pop("style", "")
    element.attrib.pop("align", None)
    if _HIDDEN.search(style) or "html-only" in element.get("class", "").split():
        element.drop_tree()
    elif element.tag == "img":
        element.text = element.get("alt")
    elif _KEEPS_LINES.search(style):
        element.set("style", "white-space: pre")


def _unfold_if_layout(table: HtmlElement) -> None:
    """A table of data keeps its columns. One that only arranges the page becomes a run of paragraphs."""
    holds_blocks = next(table.iterdescendants(*_BLOCKS), None) is not None
    if holds_blocks or table.get("role") == "presentation":
        for cell in table.xpath("./tr/* | ./*/tr/*"):
            cell.tag = "div"
        for row in table.xpath("./tr | ./*/tr"):
            row.tag = "p"
        table.tag = "div"


def _write_out_links(body: HtmlElement) -> None:
    spelled_out = {word for text in body.itertext() for word in text.split()}
    for link in body.findall(".//a[@href]"):
        target, label = link.get("href").strip(), link.text_content().strip()
        address = target.removeprefix("mailto:").removeprefix("tel:")
        if not target or target.startswith("#") or target in spelled_out or address == label:
            continue
        stands_alone = label and label == link.getparent().text_content().strip()
        note = link.makeelement("span")
        note.text = f": {address}" if stands_alone else f" ({address})"
        link.append(note)
