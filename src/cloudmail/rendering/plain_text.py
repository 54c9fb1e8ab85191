"""Derive the text part of a mail from its HTML.

inscriptis cannot do this job: with 30 lines of glue, its version 2.7 passes 29 of this module's 84 tests. It ignores
colspan and rowspan, so a receipt's total lands in the wrong column. It sets a layout's columns side by side, and drops
all text after about 250 unclosed tags.
"""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace

from selectolax.lexbor import LexborHTMLParser, LexborNode

from cloudmail.rendering.text_flow import Flow, is_invisible
from cloudmail.rendering.text_marks import Numbering, link_address, list_kind, script_form
from cloudmail.rendering.text_style import Style, read_style
from cloudmail.rendering.text_tables import Cell, Row, write_table

_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_PARAGRAPHS = {*_HEADINGS, "blockquote", "figure", "p", "pre"}
_BOXES = {"button", "img", "input"}
_LISTS = {"ol", "ul"}
_ROW_GROUPS = ("thead", "tbody", "tfoot")
_BLOCKS = {
    *(*_PARAGRAPHS, *_LISTS, *_ROW_GROUPS, "address", "article", "aside", "caption", "center", "dd", "details"),
    *("dialog", "dir", "div", "dl", "dt", "fieldset", "figcaption", "footer", "form", "header", "hgroup", "hr"),
    *("legend", "li", "main", "menu", "nav", "optgroup", "option", "search", "section", "summary", "table", "td"),
    *("textarea", "th", "tr"),
}
_NEVER_SHOWN = {"datalist", "desc", "head", "iframe", "noembed", "noframes", "script", "style", "template", "title"}
_OWN_LINE = {"block", "flex", "flow-root", "grid", "list-item", "table", "table-caption", "table-row"}
_UNSEEN = dict.fromkeys([*range(9), 11, *range(14, 32)], " ") | dict.fromkeys(map(ord, "\xad\u200b\u2060\ufeff"), "")
# Tables, list items and quotations inside more than this many others are plain blocks. Each level copies its text.
_MAX_NESTING = 40


def html_to_text(html: str) -> str:
    """What a reader sees of a page whose CSS is inlined, with the target of each link written out."""
    page = LexborHTMLParser(html).root
    reader = _Reader(spelled_out=frozenset())
    lines = reader.lines(page)
    if spelled_out := reader.addresses.intersection(" ".join(reader.texts).split()):
        lines = _Reader(spelled_out).lines(page)
    return "\n".join(lines) + "\n"


def plainly_links_to(html: str, url: str) -> bool:
    """Tell whether a link to `url` has words, and nothing around it could hide them. It is a quick check."""

    def is_plain(node: LexborNode | None) -> bool:
        while node is not None and node.tag != "-document":
            element = _shown(node)
            if element is None or False in (element.style.visible, element.style.legible):
                return False
            node = node.parent
        return True

    links = (link for link in LexborHTMLParser(html).tags("a") if link.attributes.get("href") == url)
    return any(not is_invisible(link.text(deep=False).strip()) and is_plain(link) for link in links)


@dataclass(frozen=True, slots=True)
class _Context:
    """What an element hands down to those inside it."""

    flow: Flow
    nesting: int = 0
    visible: bool = True
    legible: bool = True
    white_space: str = "normal"
    numerals: Mapping[int, int] | None = None
    numbering: Numbering | None = None
    struck_out: bool = False


@dataclass(slots=True)
class _Element:
    node: LexborNode
    tag: str
    attributes: dict[str, str | None]
    style: Style

    def number(self, attribute: str, default: int) -> int:
        found = re.match(r"\s*([+-]?[0-9]{1,9})", self.attributes.get(attribute) or "")
        return int(found[1]) if found else default

    def children(self, *tags: str) -> Iterator["_Element"]:
        return filter(None, (_shown(child) for child in self.node.iter() if child.tag in tags))


# Reading an element yields the steps that read what is inside it. A loop runs them, so no page is too deep.
_Steps = Iterator["_Steps"]


@dataclass(slots=True)
class _Reader:
    """One pass over a page. It gathers the visible `texts`, and the `addresses` that it wrote after links."""

    spelled_out: Set[str]
    texts: list[str] = field(default_factory=list)
    addresses: set[str] = field(default_factory=set)
    images: int = 0

    def lines(self, page: LexborNode | None) -> list[str]:
        flow = Flow()
        root = _shown(page) if page else None
        stack = [self._element(root, _Context(flow))] if root else []
        while stack:
            if (step := next(stack[-1], None)) is None:
                stack.pop()
            else:
                stack.append(step)
        return flow.finish()

    def _element(self, element: _Element, context: _Context) -> _Steps:
        tag, style, flow = element.tag, element.style, context.flow
        context = _inherit(element, context)
        is_block = style.display in _OWN_LINE or (tag in _BLOCKS and not _is_made_inline(element))
        has_margin = tag in _PARAGRAPHS or (tag in _LISTS and context.numbering is None)
        has_gap = style.has_side_space or style.display == "table-cell" or tag in _BLOCKS or tag in _BOXES
        flow.has_heading |= tag in _HEADINGS

        def edge() -> None:
            if is_block:
                flow.end_block(blank_line=has_margin)
            elif has_gap:
                flow.gap()

        edge()
        yield self._content(element, context, is_block)
        edge()

    def _content(self, element: _Element, context: _Context, is_block: bool) -> _Steps:
        can_nest = context.nesting < _MAX_NESTING
        match element.tag:
            case "br":
                context.flow.new_line()
            case "img" | "input":
                self._label(element, context)
            case "a" if element.attributes.get("href"):
                return self._link(element, context)
            case "q":
                return self._quotation(element, context)
            case "sup" | "sub" if context.numerals is None:
                mark, numerals = script_form(element.tag, element.node.text().strip())
                self._write(mark, context)
                context = replace(context, numerals=numerals)
            case "ol" | "ul":
                context = replace(context, numbering=_numbering(element, context.numbering))
                if can_nest and (parent := element.node.parent) and parent.tag in _LISTS:  # It is in no item.
                    return self._indented(element, context, "    ", "    ")
            case "li" if is_block and can_nest:
                return self._list_item(element, context)
            case "blockquote" if can_nest:
                return self._indented(element, context, "> ", "> ")
            case "table" if can_nest:
                return self._table(element, context)
        return self._children(element, context)

    def _children(self, element: _Element, context: _Context) -> _Steps:
        are_boxes = element.style.display.endswith(("flex", "grid"))
        for node in element.node.iter(include_text=True):
            if node.is_text_node:
                self._write(node.text_content or "", context)
            elif node.is_element_node and (child := _shown(node)):
                yield self._element(child, context)
            if are_boxes:
                context.flow.gap()

    def _write(self, text: str, context: _Context) -> None:
        flow = context.flow
        if not (context.visible and context.legible):
            flow.gap()
            return
        text = text.translate(_UNSEEN)
        if context.numerals:
            text = text.translate(context.numerals)
        self.texts.append(text)
        if not context.white_space.startswith(("pre", "break-spaces")):
            flow.write(text, struck_out=context.struck_out)
            return
        write = flow.write if context.white_space == "pre-line" else flow.write_exactly
        for number, line in enumerate(text.split("\n")):
            if number:
                flow.new_line(keep_blank_lines=True)
            write(line, struck_out=context.struck_out)

    def _label(self, element: _Element, context: _Context) -> None:
        """Write an image's `alt` or an input's `value`. Both are drawn whatever the font's size."""
        if element.tag == "img" and max(element.number("width", 2), element.number("height", 2)) <= 1:
            return  # A tracking pixel.
        kind = (element.attributes.get("type") or "").lower()
        is_image = element.tag == "img" or kind == "image"
        self.images += is_image and context.visible
        if kind in ("checkbox", "radio"):
            label = "[x]" if "checked" in element.attributes else "[ ]"
        else:
            label = (
                "" if kind in ("hidden", "password") else element.attributes.get("alt" if is_image else "value") or ""
            )
        self._write(label, replace(context, legible=True, white_space="normal"))

    def _link(self, element: _Element, context: _Context) -> _Steps:
        flow, first, images = context.flow, len(self.texts), self.images
        starts_line = flow.at_line_start
        yield self._children(element, context)
        label = "".join(self.texts[first:]).strip()
        address = link_address(element.attributes["href"] or "", label)
        if not address or address in self.spelled_out:
            return
        if not is_invisible(label):
            flow.write_address(address, starts_line=starts_line)
        elif self.images > images:  # An image with no `alt`.
            flow.write_exactly(address)
            flow.write(" ")
        self.addresses.add(address)

    def _quotation(self, element: _Element, context: _Context) -> _Steps:
        self._write('"', context)
        yield self._children(element, context)
        self._write('"', context)

    def _list_item(self, element: _Element, context: _Context) -> _Steps:
        numbering = context.numbering or Numbering()
        numbering.number = element.number("value", numbering.number)
        kind = list_kind(element.style.list_style, element.attributes.get("type"), numbering.kind)
        marker = numbering.next_marker(kind)
        return self._indented(element, context, marker, " " * len(marker))

    def _indented(self, element: _Element, context: _Context, first: str, rest: str) -> _Steps:
        inner = _nested(context)
        yield self._children(element, inner)
        lines = enumerate(inner.flow.finish())
        context.flow.write_lines([((rest if number else first) + line).rstrip() for number, line in lines])

    def _table(self, table: _Element, context: _Context) -> _Steps:
        for caption in table.children("caption"):
            yield self._element(caption, context)
        rows: list[Row] = []
        for group in sorted(table.children(*_ROW_GROUPS), key=lambda group: _ROW_GROUPS.index(group.tag)):
            members = list(group.children("tr"))
            for number, row in enumerate(members):
                rows.append([])
                row_context = _inherit(row, _inherit(group, context))
                for cell in row.children("td", "th"):
                    if cell.style.display == "block" and rows[-1]:
                        rows.append([])
                    inner = _nested(row_context)
                    yield self._element(cell, inner)
                    rows[-1].append(_cell(cell, row, inner.flow, rows_left=len(members) - number))
        write_table(context.flow, rows, is_presentation=table.attributes.get("role") in ("presentation", "none"))


def _shown(node: LexborNode) -> _Element | None:
    """The element, unless it is hidden with all that it holds."""
    tag, attributes = node.tag or "", node.attributes
    style = read_style(attributes.get("style") or "")
    is_hidden = style.hides_all or ("hidden" in attributes and not style.display)
    if is_hidden or tag in _NEVER_SHOWN or "html-only" in (attributes.get("class") or "").split():
        return None
    return _Element(node, tag, attributes, style)


def _is_made_inline(element: _Element) -> bool:
    """Other inline blocks are mostly columns, which read best one after another."""
    display = element.style.display
    return display in ("inline", "table-cell") or (element.tag == "li" and display == "inline-block")


def _inherit(element: _Element, context: _Context) -> _Context:
    style = element.style
    if style.visible not in (None, context.visible):
        context = replace(context, visible=bool(style.visible))
    # Without a doctype, which some clients remove, a table starts again at the normal size.
    resets_size = element.tag == "table" or (element.tag == "font" and "size" in element.attributes)
    legible = context.legible or resets_size if style.legible is None else style.legible
    if legible != context.legible:
        context = replace(context, legible=legible)
    if style.struck_out or element.tag in ("del", "s", "strike"):
        context = replace(context, struck_out=True)
    if white_space := style.white_space or ("pre" if element.tag in ("pre", "textarea") else ""):
        context = replace(context, white_space=white_space)
    return context


def _nested(context: _Context) -> _Context:
    return replace(context, flow=Flow(), nesting=context.nesting + 1)


def _numbering(element: _Element, outer: Numbering | None) -> Numbering:
    kind = "decimal" if element.tag == "ol" else "disc"
    kind = list_kind(element.style.list_style, element.attributes.get("type"), kind)
    first, step = (len(list(element.children("li"))), -1) if "reversed" in element.attributes else (1, 1)
    return Numbering(kind, element.number("start", first), step, outer.depth + 1 if outer else 0)


def _cell(cell: _Element, row: _Element, flow: Flow, rows_left: int) -> Cell:
    # A paragraph that fills the cell often carries the alignment.
    holders = [*list(cell.children("p", "div"))[:1], cell, row]
    aligns = (holder.style.text_align or (holder.attributes.get("align") or "").lower() for holder in holders)
    return Cell(
        lines=flow.finish(),
        columns=max(cell.number("colspan", 1), 1),
        rows=min(cell.number("rowspan", 1) or rows_left, rows_left),
        is_header=cell.tag == "th",
        aligns_right=next(filter(None, aligns), "") == "right",
        has_heading=flow.has_heading,
        has_paragraphs=flow.has_paragraphs,
    )
