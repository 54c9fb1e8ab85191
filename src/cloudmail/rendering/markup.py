"""Find the tags and comments in HTML source. A parser's tree does not say where they stood or how they were written."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

# These follow the tokenizer of the HTML standard. Whatever is left open runs to the end, so nothing is read twice.
_SPACE = r"\t\n\f\r "
_ATTRIBUTE = rf"""
    (?P<key>[^{_SPACE}/>][^{_SPACE}/>=]*+)
    (?:[{_SPACE}]*+=[{_SPACE}]*+(?P<value>"[^"]*+"?|'[^']*+'?|[^{_SPACE}>]*+))?+
"""
_ATTRIBUTES = re.compile(_ATTRIBUTE, re.VERBOSE)
_MARKUP = re.compile(
    rf"""
    <!--(?:-?>|.*?(?:--!?>|\Z))
    | <(?P<slash>/?)(?P<name>[A-Za-z][^{_SPACE}/>]*+)
        (?P<attributes>(?:[{_SPACE}/]*+{re.sub(r"P<[a-z]+>", ":", _ATTRIBUTE)})*+)[{_SPACE}/]*+(?P<close>>?)
    | <[!?/][^>]*+>?
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_OR_END = re.compile(r"<!--(?:-?>|.*?(?:--!?>|(?P<unclosed>\Z)))|</(?P<name>body|html)\s*>", re.I | re.S)
_RAW_TEXT_END = {
    name: re.compile(rf"</{name}[{_SPACE}/>]|\Z", re.IGNORECASE)
    for name in ("iframe", "noembed", "noframes", "script", "style", "textarea", "title", "xmp")
}


@dataclass(slots=True)
class Comment:
    """A comment, or something else that is no tag, such as a doctype or `<![endif]>`."""

    start: int
    end: int


@dataclass(slots=True)
class StartTag:
    """A start tag and its offsets. `raw_text` is what follows it in an element that holds no tags, such as `style`."""

    source: str
    name: str
    name_end: int
    attributes_end: int
    end: int
    raw_text: str

    def attributes(self) -> Iterator[re.Match[str]]:
        """Each attribute's `key` and `value` as written. The value has its quotes, and is None if there is no `=`."""
        return _ATTRIBUTES.finditer(self.source, self.name_end, self.attributes_end)

    def get(self, key: str) -> str:
        """The decoded value of an attribute, or nothing."""
        found = (attribute["value"] for attribute in self.attributes() if attribute["key"].lower() == key)
        return html.unescape(unquoted(next(found, None) or ""))


def scan(source: str) -> Iterator[StartTag | Comment]:
    """Yield the start tags and comments in order."""
    position = 0
    while found := _MARKUP.search(source, position):
        position = end = found.end()
        if not found["name"]:
            yield Comment(found.start(), end)
        elif found["close"] and not found["slash"]:
            name = found["name"].lower()
            if name in _RAW_TEXT_END and (closing := _RAW_TEXT_END[name].search(source, end)):
                position = closing.start()
            yield StartTag(source, name, found.end("name"), found.end("attributes"), end, source[end:position])


def end_of_body(source: str) -> int:
    """Find the offset at which to add to the end of the body, outside any comment."""
    found = list(_COMMENT_OR_END.finditer(source))
    last_ends = {each["name"].lower(): each.start() for each in found if each["name"]}
    end = found[-1].start() if found and found[-1]["unclosed"] is not None else len(source)
    return last_ends.get("body", last_ends.get("html", end))


def unquoted(value: str) -> str:
    return value[1:-1] if value.startswith(("'", '"')) else value
