"""Excel and OpenDocument workbooks."""

import re
import zipfile

import polars as pl

from konomi.errors import KonomiError, unknown
from konomi.io import limits, names
from konomi.io.options import Reading
from konomi.io.sources.base import HEAD_ROWS, Table
from konomi.io.sources.header import find_start, text_table


def check_extent(name: str, archive: zipfile.ZipFile) -> None:
    """A sheet is held as a full grid, so one stray cell in a far corner would take all memory."""
    for entry in archive.namelist():
        if entry.startswith("xl/worksheets/") and entry.endswith(".xml"):
            with archive.open(entry) as sheet:
                extent = re.search(rb'<dimension ref="\w+:(([A-Z]+)(\d+))"', sheet.read(4096))
            if extent:
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(extent[2])))
                if 64 * columns * int(extent[3]) > limits.most_bytes():
                    corner = extent[1].decode()
                    raise KonomiError(f"{name} has a sheet that reaches cell {corner}: too large. Save it as CSV.")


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
        has = {side: bool(names.candidates(side, top[-1] if has_header else [])) for side in ("user", "item")}
        return all(has.values()) == (role == "log"), has.get(role, True), grid.width > 1, has_header

    best = [title for title in sheets if merit(title) == max(map(merit, sheets))]
    if len(best) > 1:
        fix = "Name one with --sheet" if role == "log" else "Save the right one as a file of its own"
        raise KonomiError(f"{name} has several sheets that could be meant: {', '.join(best)}. {fix}.")
    grid, top, has_header = sheets[best[0]]
    name = f"{name} (sheet {best[0]})" if len(book.sheet_names) > 1 else name
    return text_table(name, grid[len(top) :], top, has_header, lambda row: f"row {len(top) + row + 1}")
