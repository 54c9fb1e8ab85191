"""Characters that stand in for what text cannot draw: list markers, raised and lowered text, and a link's target."""

import re
from dataclasses import dataclass
from string import ascii_lowercase
from urllib.parse import unquote

_BULLETS = "*+o-"
_TYPES = {"1": "decimal", "a": "lower-alpha", "A": "upper-alpha", "i": "lower-roman", "I": "upper-roman"}
_LIST_STYLE = re.compile(r"none|disc|circle|square|decimal|(?:lower|upper)-(?:alpha|latin|roman)")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}

_NUMERALS = "0123456789+-−()"
_SCRIPTS = {
    "sup": ("^", str.maketrans(_NUMERALS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁽⁾")),
    "sub": ("_", str.maketrans(_NUMERALS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₍₎")),
}
_FORMULA = re.compile(r"[a-z]|\d.*|[\w+−-]\D*+\d.*")  # Unlike the "st" of "1st", a "®" or a "[1]".


@dataclass(slots=True)
class Numbering:
    """The state of one list. `number` is that of its next item, and `depth` counts the lists round it."""

    kind: str = "disc"
    number: int = 1
    step: int = 1
    depth: int = 0

    def next_marker(self, kind: str) -> str:
        number = self.number
        self.number += self.step
        if kind == "none":
            return ""
        if kind in ("disc", "circle", "square"):
            return f"  {_BULLETS[self.depth % len(_BULLETS)]} "
        label = str(number)
        if kind != "decimal" and 0 < number < 4000:
            label = _roman(number) if kind.endswith("roman") else _letters(number)
        return f"{label.upper() if kind.startswith('upper') else label:>2}. "


def list_kind(list_style: str, type_attribute: str | None, default: str) -> str:
    named = _LIST_STYLE.search(list_style)
    return named[0] if named else _TYPES.get(type_attribute or "", default)


def script_form(tag: str, text: str) -> tuple[str, dict[int, int]]:
    """A mark to go before a `sup` or `sub`, and a table to translate it by. So `10²`, but `2^n`."""
    mark, numerals = _SCRIPTS[tag]
    if not text.strip(_NUMERALS):
        return "", numerals
    return mark if _FORMULA.fullmatch(text) else "", {}


def link_address(href: str, label: str) -> str:
    """What to write after a link's label. That is nothing if it leads nowhere, or if the label already says it."""
    target = re.sub(r"[\t\n\r]", "", href).strip()
    scheme, _, rest = target.partition(":")
    match scheme.lower():
        case "javascript":
            return ""
        case "mailto":
            address, _, fields = rest.partition("?")
            if unquote(address).lower() == label.lower():
                return ""
            if not fields:  # A subject such as "unsubscribe" needs the whole URL.
                return unquote(address)
        case "tel":
            return "" if re.sub(r"\D", "", unquote(rest)) == re.sub(r"\D", "", label) else unquote(rest)
    return "" if target.startswith("#") or target == label else target.replace(" ", "%20")


def _letters(number: int) -> str:
    rest, last = divmod(number - 1, len(ascii_lowercase))
    return (_letters(rest) if rest else "") + ascii_lowercase[last]


def _roman(number: int) -> str:
    numeral = ""
    for letters, value in _ROMAN.items():
        count, number = divmod(number, value)
        numeral += letters * count
    return numeral
