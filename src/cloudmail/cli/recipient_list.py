"""Read a list of recipients from a CSV file, as spreadsheets save it and people type it."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from cloudmail.errors import ConfigurationError, InvalidMessageError

_HEADER_WITHIN = 100  # lines
_DELIMITERS = ",;\t|"
_DELIMITER_HINT = re.compile(r'"?sep=(.)', re.IGNORECASE)  # Excel's own first line
_ADDRESS_COLUMNS = ("email", "email_address")
_ADDRESS = re.compile(r"\S+@\S+")


@dataclass(frozen=True, slots=True)
class Row:
    """One recipient. `line` is where the row starts, and `problem` says why it cannot be used, if it cannot."""

    line: int
    email: str
    language: str | None
    values: dict[str, str] = field(repr=False)
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]

    @property
    def address_column(self) -> int:
        return next(self.names.index(name) for name in _ADDRESS_COLUMNS if name in self.names)


def read_rows(path: Path, encoding: str = "utf-8") -> Iterator[Row]:
    """Yield each row that is not empty. A fault in the file as a whole is raised when the reading gets to it."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield from _rows(chain([file.readline().removeprefix("\ufeff")], file))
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
        raise ConfigurationError(f"--csv: cannot read {path}: {error.strerror}") from None


def _rows(lines: Iterator[str]) -> Iterator[Row]:
    top = list(islice(lines, _HEADER_WITHIN))
    if not any(map(str.strip, top)):
        raise InvalidMessageError("the file is empty")
    header = _find_header(top)
    _check_header(header, above=top[: header.line - 1])
    names, address_column = header.names, header.address_column

    records = _records(chain(top[header.line - 1 :], lines), header.delimiter, header.line)
    for line, cells in islice(records, 1, None):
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


def _find_header(top: list[str]) -> _Header:
    """The widest line with an email column, above the first address. A title may also read just "Email"."""
    hint = _DELIMITER_HINT.match(top[0])
    headers: list[_Header] = []
    for index, text in enumerate(top):
        if "\0" in text and not headers:
            raise UnicodeError  # UTF-16 without a byte-order mark passes for UTF-8 that is full of NULs.
        if headers and "@" in text:
            break
        for delimiter in hint[1] if hint else _DELIMITERS:
            cells = _first_record(top[index:], delimiter)
            names = [_variable_name(cell) for cell in cells]
            if any(name in _ADDRESS_COLUMNS for name in names) and not any(map(_ADDRESS.fullmatch, cells)):
                while not names[-1]:
                    names.pop()
                headers.append(_Header(index + 1, delimiter, names))
    if not headers:
        raise InvalidMessageError("no email column; the first row must name the columns, one of them 'email'")
    return max(headers, key=lambda header: len(header.names))


def _check_header(header: _Header, above: list[str]) -> None:
    for name in filter(None, header.names):
        if header.names.count(name) > 1:
            raise InvalidMessageError(f"line {header.line}: two columns are named {name!r}; rename or remove one")
    # Sorting a sheet can move its header down among the rows, and those above must not pass for a title.
    for line, text in enumerate(above, start=1):
        cells = _first_record([text], header.delimiter)
        if len(cells) > header.address_column and _ADDRESS.fullmatch(cells[header.address_column]):
            raise InvalidMessageError(f"line {line} has an address above the header on line {header.line}; move it")


def _variable_name(heading: str) -> str:
    """`First Name` gives `first_name`, which a template can spell, and `E-mail` gives `email`."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", heading).lower())
    return re.sub(r"^e_mail", "email", "_".join(words))


def _first_record(lines: list[str], delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _records(lines: Iterable[str], delimiter: str, line: int) -> Iterator[tuple[int, list[str]]]:
    """Each record's trimmed cells, with the number of the line that it starts on."""
    source: list[str] = []

    def remembered() -> Iterator[str]:
        # The blank line at the end makes a quote left open on the last line span two, like any other.
        for text in chain(lines, ["\n"]):
            source.append(text)
            yield text

    try:
        for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True):
            if len(source) > 1:
                _check_quotes(source, delimiter)
                cells = [re.sub(r"\r\n?", "\n", cell) for cell in cells]
            yield line, [cell.strip() for cell in cells]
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
