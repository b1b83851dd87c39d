"""Paths, archives, standard input and tables in memory, each opened as a `Table`."""

import gzip
import io
import re
import sys
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from konomi.errors import KonomiError
from konomi.io import limits, names
from konomi.io.options import Reading
from konomi.io.sources.base import Table, readable
from konomi.io.sources.databases import SQLITE_MARK, is_database, read_database
from konomi.io.sources.delimited import read_delimited, utf8
from konomi.io.sources.lines import read_lines
from konomi.io.sources.memory import read_in_memory
from konomi.io.sources.parquet import read_delta, read_parquet
from konomi.io.sources.parts import read_parts
from konomi.io.sources.paths import Node, contents, is_delta, is_path, is_workbook, locate, read_bytes, starts_with
from konomi.io.sources.query import advice_to_join, run_query
from konomi.io.sources.records import OPENING, read_records
from konomi.io.sources.workbook import check_extent, read_workbook

_MOST_JOINED = 8
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def open_table(source: Any, reading: Reading, *, role: str = "log", lone_column: bool = False) -> Table:
    """Any one table. `role` is log, item or user, and picks among the sheets of a workbook or a database's tables."""
    if is_database(source):
        return read_database(source, reading.query, reading.table, role)
    if reading.query is not None:
        return query_files([source], reading)
    if reading.table is not None:
        raise KonomiError("--table names a table of a database. For a workbook use --sheet, and for files --query.")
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


def query_files(sources: list[Any], reading: Reading) -> Table:
    """The result of the reading's query over all of these."""
    plain = replace(reading, query=None)
    return _by_number(run_query(str(reading.query), sources, lambda one: open_table(one, plain)), reading)


def join_advised(files: list[Any], reading: Reading) -> str | None:
    """How to join a few files of which none has both users and items, if that is plain."""
    if len(files) > _MOST_JOINED:
        return None
    tables = {}
    for file in filter(is_path, files):
        with suppress(KonomiError):  # not every file need be a table
            tables[locate(file).name] = open_table(file, reading)
    if any(
        names.candidates("user", table.columns) and names.candidates("item", table.columns) for table in tables.values()
    ):
        return None
    return advice_to_join(tables)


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
    if role == "log" and (advice := join_advised([node for node in inside if not node.is_dir()], reading)):
        raise KonomiError(f"{name} holds {listing}. {advice}")
    how = "Name the" if isinstance(folder, Path) else "Unpack it and name the"
    raise KonomiError(f"{name} holds {listing}. {how} files of the log, and give an item table with --items.")


def _parse(name: str, data: bytes, reading: Reading, role: str, lone_column: bool) -> Table:
    """The table in some bytes, whose format they show themselves."""
    if data.startswith(b"\x1f\x8b"):
        data = limits.read(name, gzip.GzipFile(fileobj=io.BytesIO(data)), packed=len(data))
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return read_parquet(name, io.BytesIO(data))
    if data.startswith(SQLITE_MARK):
        raise KonomiError(f"{name} is an SQLite database. Save it unpacked, as a file of its own, and name that file.")
    if data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        if not is_workbook(archive):
            raise KonomiError(f"{name} is a zip archive. Save it as a file of its own and name that file.")
        limits.check_bytes(name, sum(entry.file_size for entry in archive.infolist()), len(data))
        check_extent(name, archive)
    if data.startswith((b"PK\x03\x04", _OLD_EXCEL)):
        return read_workbook(name, data, reading, role)
    data = utf8(name, data, reading.encoding)
    if data.startswith(b"```"):  # pasted with its code fence
        data = re.sub(rb"(?m)^```\w*", b"", data)
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if OPENING.match(data):
        return read_records(name, data)
    if role == "log" and not lone_column and (table := read_lines(name, data, reading)):
        return table
    return read_delimited(name, data, reading, lone_column=lone_column)
