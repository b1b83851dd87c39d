"""Parquet files and Delta tables."""

from pathlib import Path
from typing import Any

import polars as pl

from konomi.errors import KonomiError, to_install
from konomi.io import limits
from konomi.io.sources.arrow import plain
from konomi.io.sources.base import Table
from konomi.io.sources.paths import Node


def read_parquet(name: str, source: Any) -> Table:
    return _checked(name, pl.scan_parquet(source, glob=False, hive_partitioning=False))


def read_delta(name: str, folder: Node) -> Table:
    """The latest version, by the table's log: its folder also holds the files of rows that were deleted."""
    if not isinstance(folder, Path):
        raise KonomiError(f"{name} is a Delta table in an archive. Unpack it and name its folder.")
    try:
        import deltalake
    except ImportError:
        raise KonomiError(f"{name} is a Delta table, which needs the extra delta: {to_install('delta')}.") from None
    return _checked(name, pl.scan_delta(deltalake.DeltaTable(folder.resolve())))


def _checked(name: str, frame: pl.LazyFrame) -> Table:
    limits.check_shape(name, frame.select(pl.len()).collect().item(), len(frame.collect_schema()))
    return Table(name, plain(frame))
