"""Find the header of a list of recipients, and name its columns."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from cloudmail.cli.csv_reader import first_record, is_address, reader
from cloudmail.errors import InvalidMessageError

_DELIMITERS = ",;\t|"
_DELIMITER_HINT = re.compile(r'"?sep=(.)', re.IGNORECASE)  # Excel's own first line
EMAIL_COLUMNS = ("email", "email_address")
_ADDRESS = re.compile(r"\S+@\S+")


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    """0 if the file has only rows."""
    delimiter: str
    names: list[str]
    address_column: int

    def has_address(self, cells: list[str]) -> bool:
        return len(cells) > self.address_column and is_address(cells[self.address_column])


def find_header(top: list[str], address_columns: Sequence[str], *, is_needed: bool) -> Header:
    """Find the line with an address column that best fits the rows below it. A title may also have the word "Email"."""
    hint = _DELIMITER_HINT.match(top[0])
    headers: list[Header] = []
    for index, text in enumerate(top):
        if "\0" in text and not headers:
            raise UnicodeError  # UTF-16 without a byte-order mark passes for UTF-8 that is full of NULs.
        if any(header.has_address(first_record([text], header.delimiter)) for header in headers):
            break
        for delimiter in hint[1] if hint else _DELIMITERS:
            cells = first_record(top[index:], delimiter)
            names = [_variable_name(cell) for cell in cells]
            columns = [names.index(name) for name in address_columns if name in names]
            if columns and not any(map(_ADDRESS.fullmatch, cells)):
                while not names[-1]:
                    names.pop()
                headers += (Header(index + 1, delimiter, names, at) for at in columns[: 1 if is_needed else None])
    if (
        not headers
        and not is_needed
        and 2 * sum(is_address(text.strip(',;" \t\r\n')) for text in top) > sum(map(bool, map(str.strip, top)))
    ):
        return Header(0, "\t", ["email"], 0)
    if not headers:
        raise InvalidMessageError("no email column; the first row must name the columns, one of them 'email'")
    header = max(headers, key=lambda header: _fit(header, top))
    _check_header(header, above=top[: header.line - 1])
    return header


def _fit(header: Header, top: list[str]) -> tuple[int, ...]:
    """Best is the most rows with an address, then the fewest without one, then the most columns.

    Last comes the fewest cells, so that a file of one column is not split between two addresses in a cell.
    """
    records = reader(top[header.line - 1 :], header.delimiter)
    headings: list[str] = []
    rows: list[list[str]] = []
    with suppress(csv.Error):  # Reading the rows reports it, with its line.
        headings = next(records)
        rows.extend(filter(any, records))
    found = list(map(header.has_address, rows))
    return found.count(True), -found.count(False), len(header.names), len(headings), -sum(map(len, rows))


def _check_header(header: Header, above: list[str]) -> None:
    for name in filter(None, header.names):
        if header.names.count(name) > 1:
            raise InvalidMessageError(f"line {header.line}: two columns are named {name!r}; rename or remove one")
    # Sorting a sheet can move its header down among the rows, and those above must not pass for a title.
    for line, text in enumerate(above, start=1):
        cells = first_record([text], header.delimiter)
        if len(cells) > header.address_column and _ADDRESS.fullmatch(cells[header.address_column]):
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
