"""Read a list of recipients from a CSV file, as spreadsheets save it and people type it.

It finds the header among the first lines, and refuses rows that a stray quote has joined.
"""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from cloudmail.errors import ConfigurationError, InvalidMessageError

_HEADER_WITHIN = 100  # lines
_DELIMITERS = ",;\t|"
_DELIMITER_HINT = re.compile(r'"?sep=(.)', re.IGNORECASE)  # Excel's own first line
_EMAIL_COLUMNS = ("email", "email_address")
_ANY_ADDRESS = re.compile(r"\S+@\S+")
_BARE_ADDRESS = r"[^\s@,;|:/]+@[^\s@,;|:/]+"
_ADDRESS = rf"{_BARE_ADDRESS}|[^<:;|\t]*+<{_BARE_ADDRESS}>"
_ADDRESSES = re.compile(rf"(?:(?:{_ADDRESS})(?: *+[,;] *+(?=.)|\Z))++")
_LONE_QUOTE = re.compile(r'(?<!")"(?!")')


@dataclass(frozen=True, slots=True)
class Row:
    """One recipient. `line` is where the row starts, and `problem` says why it cannot be used, if it cannot."""

    line: int
    email: str
    language: str | None
    values: dict[str, str] = field(repr=False)
    problem: str | None = None


def read_rows(
    path: Path, encoding: str = "utf-8", address_columns: Sequence[str] = _EMAIL_COLUMNS, *, needs_header: bool = True
) -> Iterator[Row]:
    """Yield each row that is not empty. A fault in the file as a whole is raised when the reading gets to it."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield from _rows(chain([file.readline().removeprefix("\ufeff")], file), address_columns, needs_header)
    except InvalidMessageError as error:
        raise InvalidMessageError(f"{path}: {error}") from None
    except UnicodeError:
        raise InvalidMessageError(
            f"{path} is not {encoding.upper()} text: save it as CSV in UTF-8, "
            "or name its encoding with --encoding, such as cp1250, cp1252 or utf-16"
        ) from None
    except LookupError:
        raise ConfigurationError(f"--encoding: {encoding!r} is unknown; try utf-8, cp1250, cp1252 or utf-16") from None
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None


def _rows(lines: Iterator[str], address_columns: Sequence[str], needs_header: bool) -> Iterator[Row]:
    top = list(islice(lines, _HEADER_WITHIN))
    if not any(map(str.strip, top)):
        raise InvalidMessageError("the file is empty")
    header = _find_header(top, address_columns, is_needed=needs_header)
    names, address_column = header.names, header.address_column

    first = max(header.line, 1)
    table = _records(chain(top[first - 1 :], lines), header.delimiter, first, len(names), address_column)
    for line, cells in islice(table, 1 if header.line else 0, None):
        if not any(cells):
            continue
        cells += [""] * (len(names) - len(cells))  # Spreadsheets may leave out the empty cells that end a row.
        values = {name: cell for name, cell in zip(names, cells, strict=False) if name}
        email = values["email"] = cells[address_column]
        problem = None
        if any(cells[len(names) :]):
            problem = f"the row has more cells than the header; put quotes around a cell with {header.delimiter!r}"
        elif not email:
            problem = "the email cell is empty"
        yield Row(line, email, values.get("language") or None, values, problem)


@dataclass(frozen=True, slots=True)
class _Header:
    line: int
    """0 if the file has only rows."""
    delimiter: str
    names: list[str]
    address_column: int

    def has_address(self, cells: list[str]) -> bool:
        return len(cells) > self.address_column and _is_address(cells[self.address_column])


def _find_header(top: list[str], address_columns: Sequence[str], *, is_needed: bool) -> _Header:
    """Find the line with an address column that best fits the rows below it. A title may also have the word "Email"."""
    hint = _DELIMITER_HINT.match(top[0])
    headers: list[_Header] = []
    for index, text in enumerate(top):
        if "\0" in text and not headers:
            raise UnicodeError  # UTF-16 without a byte-order mark passes for UTF-8 that is full of NULs.
        if any(header.has_address(_first_record([text], header.delimiter)) for header in headers):
            break
        for delimiter in hint[1] if hint else _DELIMITERS:
            cells = _first_record(top[index:], delimiter)
            names = [_variable_name(cell) for cell in cells]
            columns = [names.index(name) for name in address_columns if name in names]
            if columns and not any(map(_ANY_ADDRESS.fullmatch, cells)):
                while not names[-1]:
                    names.pop()
                headers += (_Header(index + 1, delimiter, names, at) for at in columns[: 1 if is_needed else None])
    if (
        not headers
        and not is_needed
        and 2 * sum(_is_address(text.strip(',;" \t\r\n')) for text in top) > sum(map(bool, map(str.strip, top)))
    ):
        return _Header(0, "\t", ["email"], 0)
    if not headers:
        raise InvalidMessageError("no email column; the first row must name the columns, one of them 'email'")
    header = max(headers, key=lambda header: _fit(header, top))
    _check_header(header, above=top[: header.line - 1])
    return header


def _fit(header: _Header, top: list[str]) -> tuple[int, ...]:
    """Best is the most rows with an address, then the fewest without one, then the most columns.

    Last comes the fewest cells, so that a file of one column is not split between two addresses in a cell.
    """
    parsed = _reader(top[header.line - 1 :], header.delimiter)
    headings: list[str] = []
    rows: list[list[str]] = []
    with suppress(csv.Error):  # Reading the rows reports it, with its line.
        headings = next(parsed)
        rows.extend(filter(any, parsed))
    found = list(map(header.has_address, rows))
    return found.count(True), -found.count(False), len(header.names), len(headings), -sum(map(len, rows))


def _check_header(header: _Header, above: list[str]) -> None:
    for name in filter(None, header.names):
        if header.names.count(name) > 1:
            raise InvalidMessageError(f"line {header.line}: two columns are named {name!r}; rename or remove one")
    # Sorting a sheet can move its header down among the rows, and those above must not pass for a title.
    for line, text in enumerate(above, start=1):
        cells = _first_record([text], header.delimiter)
        if len(cells) > header.address_column and _ANY_ADDRESS.fullmatch(cells[header.address_column]):
            raise InvalidMessageError(f"line {line} has an address above the header on line {header.line}; move it")


def _variable_name(heading: str) -> str:
    """`First Name` gives `first_name`, which a template can spell, and `E-mail` gives `email`."""
    letters = "".join(map(_as_typed, unicodedata.normalize("NFC", heading))).replace("İ", "i").lower()
    spaced = re.sub(r"\W", lambda sign: sign[0] if unicodedata.category(sign[0]).startswith("M") else " ", letters)
    return re.sub(r"^e_mail", "email", "_".join(re.findall(r"\w\S*", spaced)))


def _as_typed(character: str) -> str:
    """Full-width letters and the like become ASCII. The same folding would split Thai and Lao vowels in two."""
    folded = unicodedata.normalize("NFKC", character)
    return folded if folded.isascii() else character


def _is_address(cell: str) -> bool:
    """Whether the cell looks like addresses and nothing else, unlike a row that is split at the wrong delimiter."""
    return _ADDRESSES.fullmatch(cell) is not None


def _reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


def _first_record(lines: list[str], delimiter: str) -> list[str]:
    try:
        return next(_reader(lines, delimiter), [])
    except csv.Error:
        return []


def _records(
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
        for cells in _reader(remembered(), delimiter):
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
        row = _first_record([text], delimiter)
        whole = len(row) >= max(min(width, len(cells)), column + 1)
        return row[column] if whole and _is_address(row[column]) else None

    opens_as_row = address_on("".join(source[0].rsplit('"', 1)))
    for index, text in enumerate(source[1:], start=1):
        address = address_on(_LONE_QUOTE.sub("", text, count=1))
        # The record's own address is on a later line when its column follows a cell of several lines.
        if address and (opens_as_row or address not in cells[column : column + 1]):
            return index
    return None
