"""Paths, archives, standard input and tables in memory, each opened as a `Table`."""

import gzip
import io
import os
import re
import sys
import zipfile
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from konomi.errors import KonomiError, unknown
from konomi.io import limits, names
from konomi.io.delimited import read_delimited, utf8
from konomi.io.options import Reading
from konomi.io.table import HEAD_ROWS, Table, distinct_names, find_start, readable, text_table

Node = Path | zipfile.Path  # a file or a folder, on disk or in an archive

_NOT_DATA = re.compile(r"[._~]|(readme|licen[cs]e)\b|.*\.(md|html?|pdf|sh|pl|py|crc)$", re.IGNORECASE)
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike | zipfile.Path)


def locate(source: Any) -> Node:
    """The file or folder at a path. A zip counts as a folder, and a folder that only wraps another as that one."""
    node = source if isinstance(source, zipfile.Path) else Path(os.path.expanduser(source))
    with readable(str(source)):
        if source == "" or not node.exists():
            beside = os.listdir(node.parent) if isinstance(node, Path) and node.parent.is_dir() else []
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(node.name, beside, n=1))
            raise KonomiError(f"There is no file or folder {source}.{hint}")
        if isinstance(node, Path) and node.is_file() and _starts(node, b"PK\x03\x04"):
            archive = zipfile.ZipFile(node)
            node = node if _is_workbook(archive) else zipfile.Path(archive)
        while node.is_dir() and len(inside := contents(node)) == 1 and inside[0].is_dir() and "=" not in inside[0].name:
            node = inside[0]
    return node


def contents(folder: Node) -> list[Node]:
    """What a folder holds, without hidden files and documentation."""
    return sorted((node for node in folder.iterdir() if not _NOT_DATA.match(node.name)), key=lambda node: node.name)


def open_table(source: Any, reading: Reading, *, role: str = "log", lone_column: bool = False) -> Table:
    """Any one table. `role` is log, item or user, and picks among the sheets of a workbook."""
    if not is_path(source):
        return _by_number(_in_memory(source, reading), reading)
    if str(source) == "-":
        name, data = "standard input", limits.read("standard input", sys.stdin.buffer)
    else:
        node = locate(source)
        name = node.name or Path(str(source)).name
        with readable(name):
            if node.is_dir():
                return _folder(node, name, reading, role, lone_column)
            if isinstance(node, Path) and node.is_file() and _starts(node, b"PAR1"):
                return _by_number(_parquet(name, node), reading)
            data = _bytes(node)
    with readable(name):
        return _by_number(_parse(name, data, reading, role, lone_column), reading)


def _by_number(table: Table, reading: Reading) -> Table:
    """Columns that have only numbers for names go by position, without any row labels before them."""
    columns = [column for at, column in enumerate(table.columns) if at or not names.is_unnamed(column)]
    numbered = columns and all(re.fullmatch(r"(column_)?\d+", column) for column in columns)
    if reading.wide or not table.header or not numbered:
        return table
    frame = table.frame.select(pl.col(old).alias(str(number)) for number, old in enumerate(columns, 1))
    return replace(table, frame=frame, header=False)


def _starts(path: Path, mark: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(mark)) == mark


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    return any(name.startswith("xl/workbook.") or name == "content.xml" for name in archive.namelist())


def _bytes(node: Node) -> bytes:
    if isinstance(node, zipfile.Path):
        entry = node.root.getinfo(node.at)  # zipfile stops at the size that an entry declares
        limits.check_bytes(node.name, entry.file_size, entry.compress_size)
        return node.read_bytes()
    limits.check_bytes(node.name, node.stat().st_size)
    with node.open("rb") as file:
        return file.read() if node.is_file() else limits.read(node.name, file)


def _folder(folder: Node, name: str, reading: Reading, role: str, lone_column: bool) -> Table:
    inside = contents(folder)
    if isinstance(folder, Path) and all(node.is_dir() or node.suffix.lower() == ".parquet" for node in inside):
        parts = [part.relative_to(folder) for part in sorted(folder.rglob("*.parquet")) if part.is_file()]
        parts = [part for part in parts if not any(step.startswith((".", "_")) for step in part.parts)]
        if parts:
            return _parquet(name, [folder / part for part in parts], hive="=" in str(parts[0].parent))
    if len(inside) == 1:
        return open_table(inside[0], reading, role=role, lone_column=lone_column)
    if not inside:
        raise KonomiError(f"{name} holds no table.")
    listing = ", ".join(node.name for node in inside[:12]) + ", ..." * (len(inside) > 12)
    how = "Name the" if isinstance(folder, Path) else "Unpack it and name the"
    raise KonomiError(f"{name} holds {listing}. {how} files of the log, and give an item table with --items.")


def _parquet(name: str, source: Any, hive: bool = False) -> Table:
    frame = pl.scan_parquet(source, glob=False, hive_partitioning=hive)
    limits.check_shape(name, frame.select(pl.len()).collect().item(), len(frame.collect_schema()))
    return Table(name, frame)


def _parse(name: str, data: bytes, reading: Reading, role: str, lone_column: bool) -> Table:
    """The table in some bytes, whose format they show themselves."""
    if data.startswith(b"\x1f\x8b"):
        data = limits.read(name, gzip.GzipFile(fileobj=io.BytesIO(data)), packed=len(data))
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return _parquet(name, io.BytesIO(data))
    if data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        if not _is_workbook(archive):
            raise KonomiError(f"{name} is a zip archive. Save it as a file of its own and name that file.")
        limits.check_bytes(name, sum(entry.file_size for entry in archive.infolist()), len(data))
        _check_extent(name, archive)
    if data.startswith((b"PK\x03\x04", _OLD_EXCEL)):
        return _workbook(name, data, reading, role)
    data = utf8(name, data, reading.encoding)
    if opening := re.match(rb'\s*(\[\s*)?\{\s*"', data):
        frame = (pl.read_json if opening[1] else pl.read_ndjson)(io.BytesIO(data), infer_schema_length=None)
        return Table(name, frame.lazy(), lambda row: f"record {row + 1}")
    return read_delimited(name, data, reading, lone_column=lone_column)


def _check_extent(name: str, archive: zipfile.ZipFile) -> None:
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


def _workbook(name: str, data: bytes, reading: Reading, role: str) -> Table:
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


def _in_memory(source: Any, reading: Reading) -> Table:
    library = type(source).__module__.partition(".")[0]
    with readable("the table"):
        if isinstance(source, pl.DataFrame | pl.LazyFrame):
            frame = source
        elif hasattr(source, "iloc"):  # a Series is what pandas gives for a sum by user and item
            frame = _from_pandas(source if source.ndim == 2 else source.to_frame(source.name or "value"), reading)
        elif library == "scipy":
            grid = source.tocoo()
            users, items = (grid.col, grid.row) if reading.wide == "items" else (grid.row, grid.col)
            return Table("the matrix", pl.LazyFrame({"user": users, "item": items, "value": grid.data}))
        elif hasattr(source, "__arrow_c_stream__") or isinstance(source, dict):
            frame = pl.DataFrame(source)
        elif isinstance(source, list) and source and isinstance(source[0], tuple | list | dict):
            frame = pl.DataFrame(source, orient="row", infer_schema_length=None)
        else:
            raise KonomiError(
                f"Cannot read a {type(source).__name__}. "
                "Give a path, a pandas, Polars or Arrow table, or a SciPy matrix."
            )
    return Table("the table", frame.lazy())


def _from_pandas(table: Any, reading: Reading) -> pl.DataFrame:
    """By way of NumPy, since Polars' own conversion needs pyarrow."""
    index = table.index
    labels = index.dtype.kind not in "iu" or (reading.wide and type(index).__name__ != "RangeIndex")
    if (any(index.names) or labels) and not set(index.names) & set(table.columns):
        table = table.reset_index()
    columns = []
    for number, name in enumerate(distinct_names([str(label) for label in table.columns])):
        column = table.iloc[:, number]
        if zone := getattr(column.dtype, "tz", None):
            utc = pl.Series(name, column.dt.tz_convert(None).to_numpy().astype("M8[us]")).dt.replace_time_zone("UTC")
            columns.append(utc.dt.convert_time_zone(getattr(zone, "key", None) or getattr(zone, "zone", "UTC")))
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            values = column.to_numpy()
            columns.append(pl.Series(name, values.astype("M8[us]") if values.dtype.kind == "M" else values))
        else:
            objects = column.astype(object).where(column.notna(), None).tolist()
            converted = pl.Series(name, objects, strict=False)
            if converted.dtype == pl.Object:  # such as UUIDs from a database
                converted = pl.Series(name, [None if one is None else str(one) for one in objects])
            columns.append(converted)
    return pl.DataFrame(columns)
