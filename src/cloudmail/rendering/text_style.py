"""What an element's `style` attribute means for the text part."""

import re
from dataclasses import dataclass
from functools import lru_cache

from cloudmail.rendering.css import winning_values

_LENGTH = re.compile(r"(\d+\.?\d*|\.\d+)([a-z%]*)")
_RELATIVE_UNITS = ("em", "ex", "ch", "%")
_INHERITING = ("", "inherit", "unset", "smaller", "larger")
_SIDES = ("margin-left", "margin-right", "padding-left", "padding-right")


@dataclass(frozen=True, slots=True)
class Style:
    """An empty string or None means that the attribute does not say, so the tag or the parent decides."""

    display: str
    hides_all: bool
    visible: bool | None
    legible: bool | None
    white_space: str
    text_align: str
    list_style: str
    struck_out: bool
    has_side_space: bool


@lru_cache(maxsize=512)
def read_style(attribute: str) -> Style:
    values = winning_values(attribute)

    def last(*names: str) -> str:
        """The value of a property or of its shorthand, whichever comes later."""
        value = next((values[name] for name in reversed(values) if name in names), "")
        return "" if value in _INHERITING else value

    return Style(
        display=last("display"),
        hides_all=last("display") == "none" or _is_zero(last("opacity")) or _is_clipped_away(values),
        visible=last("visibility") == "visible" if last("visibility") else None,
        legible=_is_legible(last("font", "font-size")),
        white_space=last("white-space"),
        text_align=last("text-align"),
        list_style=last("list-style", "list-style-type"),
        struck_out="line-through" in last("text-decoration", "text-decoration-line"),
        has_side_space=_has_side_space(values),
    )


def _is_zero(value: str) -> bool:
    length = _LENGTH.fullmatch(value)
    return length is not None and float(length[1]) == 0


def _is_clipped_away(values: dict[str, str]) -> bool:
    def is_clipped(size: str, overflow: str) -> bool:
        has_no_room = _is_zero(values.get(size, "")) or _is_zero(values.get(f"max-{size}", ""))
        return has_no_room and values.get(overflow, values.get("overflow")) in ("hidden", "clip")

    # A box with no height can still show its content in its padding, which is how a fixed aspect ratio is made.
    paddings = (part for name in ("padding", "padding-top", "padding-bottom") for part in values.get(name, "").split())
    return (is_clipped("height", "overflow-y") and all(map(_is_zero, paddings))) or is_clipped("width", "overflow-x")


def _is_legible(font: str) -> bool | None:
    """Whether text is larger than one pixel, or None if that depends on the parent's size."""
    size = _LENGTH.fullmatch(font.partition("/")[0].strip())
    if size is None:
        return True if font else None
    number, unit = float(size[1]), size[2]
    if number and unit in _RELATIVE_UNITS:
        return None
    return number > (1 if unit in ("px", "pt") else 0)


def _has_side_space(values: dict[str, str]) -> bool:
    sides = [values.get(name, "") for name in _SIDES]
    for name in ("margin", "padding"):
        parts = values.get(name, "").split()
        sides += parts[1::2] or parts
    return any(_LENGTH.fullmatch(side) and not _is_zero(side) for side in sides)
