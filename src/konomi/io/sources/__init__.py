"""Paths, archives, standard input and tables in memory, each opened as a `Table`."""

import gzip
import io
import re
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from konomi.errors import KonomiError
from konomi.io import limits, names
from konomi.io.options import Reading
from konomi.io.sources.base import Table, readable
from konomi.io.sources.delimited import read_delimited, utf8
from konomi.io.sources.memory import read_in_memory
from konomi.io.sources.parquet import read_delta, read_parquet
from konomi.io.sources.parts import read_parts
from konomi.io.sources.paths import Node, contents, is_delta, is_path, is_workbook, locate, read_bytes, starts_with
from konomi.io.sources.workbook import check_extent, read_workbook

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def open_table(source: Any, reading: Reading, *, role: str = "log", lone_column: bool = False) -> Table:
    """Any one table. `role` is log, item or user, and picks among the sheets of a workbook."""
    if not is_path(source):
        return _by_number(read_in_memory(source, reading), reading)
    if str(source) == "-":
        name, data = "standard input", limits.read("standard input", sys.stdin.buffer)
    else:
        node = locate(source)
        name = node.name or Path(str(source)).name
        with readable(name):
            if node.is_dir():
                return _folder(node, name, reading, role, lone_column)
            if isinstance(node, Path) and node.is_file() and starts_with(node, b"PAR1"):
                return _by_number(read_parquet(name, node), reading)
            data = read_bytes(node)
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


def _folder(folder: Node, name: str, reading: Reading, role: str, lone_column: bool) -> Table:
    if is_delta(folder):
        return read_delta(name, folder)
    if whole := read_parts(name, folder, lambda file: open_table(file, reading, role=role)):
        return whole
    inside = contents(folder)
    if len(inside) == 1:
        return open_table(inside[0], reading, role=role, lone_column=lone_column)
    if not inside:
        raise KonomiError(f"{name} holds no table.")
    listing = ", ".join(node.name for node in inside[:12]) + ", ..." * (len(inside) > 12)
    how = "Name the" if isinstance(folder, Path) else "Unpack it and name the"
    raise KonomiError(f"{name} holds {listing}. {how} files of the log, and give an item table with --items.")


def _parse(name: str, data: bytes, reading: Reading, role: str, lone_column: bool) -> Table:
    """The table in some bytes, whose format they show themselves."""
    if data.startswith(b"\x1f\x8b"):
        data = limits.read(name, gzip.GzipFile(fileobj=io.BytesIO(data)), packed=len(data))
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return read_parquet(name, io.BytesIO(data))
    if data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        if not is_workbook(archive):
            raise KonomiError(f"{name} is a zip archive. Save it as a file of its own and name that file.")
        limits.check_bytes(name, sum(entry.file_size for entry in archive.infolist()), len(data))
        check_extent(name, archive)
    if data.startswith((b"PK\x03\x04", _OLD_EXCEL)):
        return read_workbook(name, data, reading, role)
    data = utf8(name, data, reading.encoding)
    if opening := re.match(rb'\s*(\[\s*)?\{\s*"', data):
        frame = (pl.read_json if opening[1] else pl.read_ndjson)(io.BytesIO(data), infer_schema_length=None)
        return Table(name, frame.lazy(), lambda row: f"record {row + 1}")
    return read_delimited(name, data, reading, lone_column=lone_column)
