"""Find which CSS rules apply to which tags.

css-inline parses a page as a browser does, and matches selectors in linear time. But it writes the page anew and keeps
one value for each property. So it gets a copy with numbered tags, and rules that each declare only their own number.
"""

import re
from collections.abc import Iterator, Sequence

from css_inline import CSSInliner
from selectolax.lexbor import LexborHTMLParser

from cloudmail.rendering.errors import refuse
from cloudmail.rendering.markup import StartTag

# A parser reopens these where they are left open, but no more than three that are alike. A number in an attribute
# would make each unlike the rest, and the tree quadratic, so theirs goes in a comment.
_FORMATTING = {"b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"}
_NUMBERED = re.compile(r' data-cloudmail-tag="(\d+)"|><!--cloudmail-tag (\d+)-->')
_STYLED_TAG = re.compile(
    r"<!--.*?-->|"
    r'<[^\s>]++(?: (?!style=)[^\s>=]++="[^"]*+")*+ style="(?P<style>[^"]*+)"(?: [^\s>=]++="[^"]*+")*+>'
    r"(?:<!--cloudmail-tag \d+-->)?",
    re.DOTALL,
)
_MAX_DEPTH = (
    10_000  # css-inline recurses, and somewhere past 15,000 levels it overflows the stack and ends the process.
)
_RULE_NUMBER = re.compile(r"--cloudmail-rule-(\d+):")


def matches(page: str, tags: Sequence[StartTag], selectors: Sequence[str]) -> Iterator[tuple[StartTag, list[int]]]:
    """Yield, in order, each tag that is matched and the indexes of its selectors, by specificity and then by order."""
    if len(tags) > _MAX_DEPTH // 2 and _depth(page) > _MAX_DEPTH:  # A `td` can imply a `tr` and a `tbody`.
        refuse(f"its tags are nested more than {_MAX_DEPTH:,} deep; close those that a loop leaves open")
    sheet = "".join(f"{selector}{{--cloudmail-rule-{number}:0}}" for number, selector in enumerate(selectors))
    # `load_remote_stylesheets` keeps it from local files as well as from the network.
    inliner = CSSInliner(load_remote_stylesheets=False, inline_style_tags=False, extra_css=sheet)
    found: dict[int, list[int]] = {}
    for styled in _STYLED_TAG.finditer(inliner.inline("".join(_numbered(page, tags)))):
        if styled["style"] and (number := _NUMBERED.search(styled[0])):
            found.setdefault(int(number[1] or number[2]), list(map(int, _RULE_NUMBER.findall(styled["style"]))))
    return ((tag, found[number]) for number, tag in enumerate(tags) if found.get(number))


def _depth(page: str) -> int:
    depth, level = 0, list(filter(None, [LexborHTMLParser(page).root]))
    while level:
        depth, level = depth + 1, [child for node in level for child in node.iter()]
    return depth


def _numbered(page: str, tags: Sequence[StartTag]) -> Iterator[str]:
    position = 0
    for number, tag in enumerate(tags):
        if tag.name in _FORMATTING:
            place, mark = tag.end, f"<!--cloudmail-tag {number}-->"
        else:
            place, mark = tag.name_end, f' data-cloudmail-tag="{number}"'
        yield page[position:place] + mark
        position = place
    yield page[position:]
