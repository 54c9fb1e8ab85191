"""Read style sheets and `style` attributes."""

# mypy: disable-error-code="import-untyped"

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import tinycss2
from tinycss2.ast import Node

# Any other pseudo-class depends on the reader or the mail client, as :hover and :link do.
_STRUCTURAL = re.compile(r"(first|last|only|nth|nth-last)-(child|of-type)|root|empty|not|is|where|has")


@dataclass(frozen=True, slots=True)
class Declaration:
    name: str
    value: str
    important: bool


@dataclass(frozen=True, slots=True)
class Rule:
    selector: str
    declarations: tuple[Declaration, ...]


@lru_cache(maxsize=64)
def unconditional_rules(sheet: str) -> tuple[Rule, ...]:
    """The rules that hold for every reader, in order, with one selector each. At-rules are left out."""
    rules: list[Rule] = []
    for rule in tinycss2.parse_stylesheet(sheet, skip_comments=True):
        if rule.type == "qualified-rule" and (declarations := tuple(_declarations(rule.content))):
            rules += (Rule(selector, declarations) for selector in _selectors(rule.prelude))
    return tuple(rules)


def winning_values(style: str) -> dict[str, str]:
    """The value that each property ends with in a `style` attribute. Later winners come later, all in lower case."""
    values: dict[str, str] = {}
    for declaration in sorted(_declarations(style.lower()), key=lambda declaration: declaration.important):
        values.pop(declaration.name, None)
        values[declaration.name] = declaration.value
    return values


def _declarations(block: str | list[Node]) -> Iterator[Declaration]:
    for item in tinycss2.parse_blocks_contents(block, skip_comments=True):
        if item.type == "declaration" and _is_valid(item.value) and (value := _written(item.value)):
            yield Declaration(tinycss2.serialize_identifier(item.name), value, item.important)


def _selectors(prelude: list[Node]) -> Iterator[str]:
    for is_comma, group in groupby(prelude, key=lambda token: token == ","):
        tokens = list(group)
        if not is_comma and _is_valid(tokens) and _is_structural(tokens) and (selector := _written(tokens)):
            yield selector


def _is_structural(selector: list[Node]) -> bool:
    """Whether the markup alone decides what the selector matches."""
    after_colon = False
    for token in _flattened(selector):
        if after_colon and not _STRUCTURAL.fullmatch(getattr(token, "lower_name", getattr(token, "lower_value", ""))):
            return False
        after_colon = token == ":"
    return True


def _is_valid(tokens: list[Node]) -> bool:
    return all(token.type != "error" for token in _flattened(tokens))


def _flattened(tokens: Iterable[Node]) -> Iterator[Node]:
    for token in tokens:
        yield token
        yield from _flattened(getattr(token, "arguments", None) or getattr(token, "content", ()))


def _written(tokens: list[Node]) -> str:
    """The tokens as one line of CSS."""
    return " ".join(line.strip(" \t") for line in tinycss2.serialize(tokens).split("\n")).strip(" ")
