"""Write a table as text: in columns if it holds data, and cell after cell if it only arranges the page."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from rich.cells import cell_len

from cloudmail.rendering.text_flow import Flow

_GUTTER = 2
_PROSE_WIDTH = 40
_PROSE_LINES = 12
# One outsize cell or row must not have every other row padded to match it.
_WIDEST_COLUMN = 160
_WIDEST_TABLE = 500


@dataclass
class Cell:
    """`lines` is the cell's finished text. `column` is filled in when the table is laid out."""

    lines: list[str]
    columns: int
    rows: int
    is_header: bool
    aligns_right: bool
    has_heading: bool
    has_paragraphs: bool
    column: int = 0

    @cached_property
    def width(self) -> int:
        return max(map(cell_len, self.lines), default=0)

    @property
    def is_long(self) -> bool:
        return len(self.lines) > 1 or self.width > _PROSE_WIDTH


Row = list[Cell]


def write_table(flow: Flow, rows: list[Row], *, is_presentation: bool) -> None:
    filled = [cells for row in rows if (cells := [cell for cell in row if cell.lines])]
    if not filled:
        flow.end_block()
        return
    flow.end_block(blank_line=True)
    if _holds_data(filled, is_presentation):
        flow.write_lines(_in_columns(rows))
    else:
        for row in filled:
            for cell in row:
                spaced = is_presentation or cell.has_paragraphs or len(row) > 1 or len(cell.lines) > 1
                flow.end_block(blank_line=spaced)
                flow.write_lines(cell.lines)
                flow.end_block(blank_line=spaced)
                flow.has_heading |= cell.has_heading
    flow.end_block(blank_line=True)


def _holds_data(rows: list[Row], is_presentation: bool) -> bool:
    """Judge by the content, since designers give receipts `role="presentation"` too, and leave it off layouts."""
    side_by_side = [row for row in rows if len(row) > 1]
    if not side_by_side:
        return False
    has_header = any(cell.is_header for row in rows for cell in row)
    has_values = any(not cell.is_header for row in rows for cell in row)
    if has_header and has_values and not is_presentation:
        return True
    return 2 * sum(map(_is_prose, side_by_side)) <= len(side_by_side)


def _is_prose(row: Row) -> bool:
    has_article = any(len(cell.lines) > (1 if cell.has_heading else _PROSE_LINES) for cell in row)
    return has_article or all(cell.is_long for cell in row)


def _in_columns(rows: list[Row]) -> list[str]:
    _place(rows)
    edges = _edges(rows)
    lines: list[str] = []
    for row in rows:
        pieces: dict[int, list[str]] = defaultdict(list)
        ends: dict[int, int] = defaultdict(lambda: -_GUTTER)
        for cell in row:
            for number, text in enumerate(cell.lines if len(row) == 1 else filter(None, cell.lines)):
                start, width = edges[cell.column], cell_len(text)
                if cell.aligns_right:
                    start = max(start, edges[cell.column + cell.columns] - _GUTTER - width)
                start = max(min(start, _WIDEST_TABLE), ends[number] + _GUTTER)
                pieces[number] += " " * (start - max(ends[number], 0)), text
                ends[number] = start + width
        lines += ("".join(line).rstrip() for line in pieces.values())
    return lines


def _place(rows: list[Row]) -> None:
    """Give each cell its column, past those that a cell from an earlier row reaches down into."""
    reaching: dict[int, tuple[Cell, int]] = {}
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while column < _WIDEST_TABLE and column in reaching and reaching[column][1] > number:
                column += reaching[column][0].columns
            cell.column = column
            reaching[column] = cell, number + cell.rows
            column += cell.columns


def _edges(rows: list[Row]) -> dict[int, int]:
    """The offset in the line at which each column starts. A column with no text takes no room."""
    ending: dict[int, list[Cell]] = {}
    for row in rows:
        is_note = len(row) == 1 and row[0].column == 0  # It has the row to itself, so it can run on past the columns.
        for cell in row:
            ending.setdefault(cell.column, [])
            ending.setdefault(cell.column + cell.columns, []).extend([cell] if cell.lines and not is_note else [])
    edges: dict[int, int] = {}
    offset = 0
    for column in sorted(ending):
        needed = (edges[cell.column] + min(cell.width, _WIDEST_COLUMN) + _GUTTER for cell in ending[column])
        edges[column] = offset = max([offset, *needed])
    return edges
