"""Read a list of recipients from a CSV file, as spreadsheets save it and people type it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from cloudmail.cli.csv_header import EMAIL_COLUMNS, find_header
from cloudmail.cli.csv_reader import records
from cloudmail.errors import ConfigurationError, InvalidMessageError

_HEADER_WITHIN = 100  # lines


@dataclass(frozen=True, slots=True)
class Row:
    """One recipient. `line` is where the row starts, and `problem` says why it cannot be used, if it cannot."""

    line: int
    email: str
    language: str | None
    values: dict[str, str] = field(repr=False)
    problem: str | None = None


def read_rows(
    path: Path, encoding: str = "utf-8", address_columns: Sequence[str] = EMAIL_COLUMNS, *, needs_header: bool = True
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
    header = find_header(top, address_columns, is_needed=needs_header)
    names, address_column = header.names, header.address_column

    first = max(header.line, 1)
    table = records(chain(top[first - 1 :], lines), header.delimiter, first, len(names), address_column)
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
