"""One table that is saved as a folder of parts, as Spark, Hive and data warehouses write it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from konomi.errors import KonomiError
from konomi.io import limits
from konomi.io.sources.base import Table
from konomi.io.sources.paths import Node, contents, starts_with

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_DEEPEST = 20  # a link to a folder above it would never end


class Part(NamedTuple):
    file: Node
    folders: tuple[str, ...]  # from below the folder that was named

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that folders such as `event=view` give it. They are text, so that 007 and 7 stay two ids."""
        pairs = (folder.split("=", 1) for folder in self.folders if "=" in folder)
        return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def read_parts(name: str, folder: Node, open_file: Callable[[Node], Table]) -> Table | None:
    """The folder's files as one table, or None if they are not parts of one."""
    parts = list(_walk(folder, ()))
    if len(parts) < 2 and not any(part.partitions for part in parts):
        return None
    series = all(part.partitions for part in parts) or len({_pattern(part.file.name) for part in parts}) == 1
    if not series and not all(isinstance(part.file, Path) and starts_with(part.file, b"PAR1") for part in parts):
        return None
    parts = [part for part in parts if not (isinstance(part.file, Path) and part.file.stat().st_size == 0)]
    tables = [open_file(part.file) for part in parts]
    columns = [set(table.frame.collect_schema()) for table in tables]
    # A table gains columns as it ages, but its parts still share a user and an item.
    shared = set.intersection(*columns) if columns else set()
    if not tables or (shared != set.union(*columns) and not (series and len(shared) + len(parts[0].partitions) > 1)):
        return None
    if len({table.header for table in tables}) > 1:
        return None
    frames = [
        table.frame.with_columns(
            pl.lit(value, pl.String).alias(key) for key, value in part.partitions.items() if key not in own
        )
        for part, table, own in zip(parts, tables, columns, strict=True)
    ]

    def place(row: int) -> str:
        for part, table in zip(parts, tables, strict=True):
            if row < (height := table.height):
                return f"{'/'.join([*part.folders, part.file.name])}, {table.place(row)}"
            row -= height
        raise IndexError(row)

    whole = replace(tables[0], name=name, frame=pl.concat(frames, how="diagonal_relaxed"), place=place)
    limits.check_shape(name, whole.height)
    return whole


def _walk(folder: Node, above: tuple[str, ...]) -> Iterator[Part]:
    if len(above) > _DEEPEST:
        raise KonomiError(f"{above[0]} has folders over {_DEEPEST} deep. Name the files of the log.")
    for node in contents(folder):
        if node.is_dir():
            yield from _walk(node, (*above, node.name))
        else:
            yield Part(node, above)


def _pattern(name: str) -> str:
    """A file's name without its serial numbers, hashes and endings: `part-00001-3fa8c1d2.snappy.parquet` is `part`."""
    return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{8,}|[\W\d_]", "", name.lower().split(".")[0])
