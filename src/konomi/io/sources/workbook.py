"""Excel and OpenDocument workbooks."""

import re
import zipfile
from typing import Any

import polars as pl

from konomi.errors import KonomiError, unknown
from konomi.io import limits, names
from konomi.io.options import Reading
from konomi.io.sources.base import HEAD_ROWS, Table
from konomi.io.sources.header import find_start, text_table

_LONG = r"^[0-9]{16,}$"
# A cell with content. One that is only formatted closes at once, and takes no memory.
_FILLED = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>(?!</)')


def check_extent(name: str, archive: zipfile.ZipFile) -> None:
    """A sheet is held as a full grid, so one stray value in a far corner would take all memory."""
    for entry in archive.namelist():
        if entry.startswith("xl/worksheets/") and entry.endswith(".xml"):
            with archive.open(entry) as sheet:
                declared = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if declared and _fits(declared[1], int(declared[2])):
                continue
            column, row = b"A", 1
            for cell in _FILLED.finditer(archive.read(entry)):
                column, row = max(column, cell[1], key=_column_number), max(row, int(cell[2]))
            if not _fits(column, row):
                raise KonomiError(
                    f"{name} has a sheet with values as far as cell {column.decode()}{row}: too large. "
                    "Clear any stray cell, or save the sheet as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _fits(column: bytes, row: int) -> bool:
    return 64 * _column_number(column) * row <= limits.most_bytes()


def read_workbook(name: str, data: bytes, reading: Reading, role: str) -> Table:
    import fastexcel

    book = fastexcel.read_excel(data)
    if reading.sheet is not None and reading.sheet not in book.sheet_names:
        raise unknown(f"sheet of {name}", reading.sheet, book.sheet_names)
    sheets = {}
    for title in book.sheet_names if reading.sheet is None else [reading.sheet]:
        grid = pl.DataFrame(book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string"))
        head = [[cell or "" for cell in row] for row in grid.head(HEAD_ROWS).rows()]
        if any(cell.strip() for row in head for cell in row):
            start, has_header = find_start(head, reading)
            sheets[title] = grid, head[: start + has_header], has_header
    if not sheets:
        raise KonomiError(f"{name} is empty.")

    def merit(title: str) -> tuple[bool, ...]:
        grid, top, has_header = sheets[title]
        header = top[-1] if has_header else []
        is_log = names.suit("log", header)
        return names.suit(role, header), is_log == (role == "log"), grid.width > 1, has_header

    best = [title for title in sheets if merit(title) == max(map(merit, sheets))]
    if len(best) > 1:
        fix = "Name one with --sheet" if role == "log" else "Save the right one as a file of its own"
        raise KonomiError(f"{name} has several sheets that could be meant: {', '.join(best)}. {fix}.")
    grid, top, has_header = sheets[best[0]]
    name = f"{name} (sheet {best[0]})" if len(book.sheet_names) > 1 else name
    grid = _marking_rounded(grid, book, best[0])
    return text_table(name, grid[len(top) :], top, has_header, lambda row: f"row {len(top) + row + 1}")


def _marking_rounded(grid: pl.DataFrame, book: Any, title: str) -> pl.DataFrame:
    """The grid with numbers of over 15 digits spelled as 1.2e+18: a cell holds no more, so as ids they are rounded."""
    long = [column for column in grid if column.str.contains(_LONG).any()]
    for column in long:
        # Loaded with types of its own, a column is numeric if its cells are numbers rather than text.
        row = column.str.contains(_LONG).arg_true()[0]
        cell = pl.DataFrame(book.load_sheet(title, header_row=None, skip_rows=row, n_rows=1))[column.name]
        if cell.dtype.is_numeric():
            short = column.cast(pl.Float64, strict=False).map_elements(lambda number: f"{number:.15e}", pl.String)
            grid = grid.with_columns(short.zip_with(column.str.contains(_LONG).fill_null(False), column))
    return grid
