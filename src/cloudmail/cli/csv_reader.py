"""Split the lines of a list of recipients into records, and refuse those that a stray quote has joined."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from cloudmail.errors import InvalidMessageError

_BARE_ADDRESS = r"[^\s@,;|:/]+@[^\s@,;|:/]+"
_ADDRESS = rf"{_BARE_ADDRESS}|[^<:;|\t]*+<{_BARE_ADDRESS}>"
_ADDRESSES = re.compile(rf"(?:(?:{_ADDRESS})(?: *+[,;] *+(?=.)|\Z))++")
_LONE_QUOTE = re.compile(r'(?<!")"(?!")')


def is_address(cell: str) -> bool:
    """Whether the cell looks like addresses and nothing else, unlike a row that is split at the wrong delimiter."""
    return _ADDRESSES.fullmatch(cell) is not None


def reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


def first_record(lines: list[str], delimiter: str) -> list[str]:
    try:
        return next(reader(lines, delimiter), [])
    except csv.Error:
        return []


def records(
    lines: Iterable[str], delimiter: str, line: int, width: int, address_column: int
) -> Iterator[tuple[int, list[str]]]:
    """Each record's trimmed cells, with the number of the line that it starts on."""
    source: list[str] = []

    def remembered() -> Iterator[str]:
        # The blank line at the end makes a quote left open on the last line span two, like any other.
        for text in chain(lines, ["\n"]):
            source.append(text)
            yield text

    try:
        for cells in reader(remembered(), delimiter):
            if len(source) > 1:
                _check_quotes(source, delimiter)
                if index := _swallowed_row(source, cells, delimiter, width, address_column):
                    raise InvalidMessageError(
                        f"line {line}: a quoted cell takes in line {line + index}, which reads as a row of its own; "
                        "remove the stray quotes, or reword that line of the cell"
                    )
                cells = [re.sub(r"\r\n?", "\n", cell) for cell in cells]
            yield line, cells
            line += len(source)
            source.clear()
    except csv.Error:
        cause = "a quote is never closed" if len(source) > 1 else f"a cell exceeds {csv.field_size_limit()} characters"
        raise InvalidMessageError(f"line {line}: {cause}") from None


def _check_quotes(source: list[str], delimiter: str) -> None:
    """Raise `csv.Error` if a stray quote has swallowed the rows below it.

    Strict parsing finds that, but also rejects spaces after a closing quote, so it gets the lines without them.
    """
    unpadded = (re.sub('" +', '"', text) for text in source)
    next(csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True))


def _swallowed_row(source: list[str], cells: list[str], delimiter: str, width: int, column: int) -> int | None:
    """The index of a later line of the record that reads as a whole row, as when a second stray quote ends a first."""

    def address_on(text: str) -> str | None:
        row = first_record([text], delimiter)
        whole = len(row) >= max(min(width, len(cells)), column + 1)
        return row[column] if whole and is_address(row[column]) else None

    opens_as_row = address_on("".join(source[0].rsplit('"', 1)))
    for index, text in enumerate(source[1:], start=1):
        address = address_on(_LONE_QUOTE.sub("", text, count=1))
        # The record's own address is on a later line when its column follows a cell of several lines.
        if address and (opens_as_row or address not in cells[column : column + 1]):
            return index
    return None
