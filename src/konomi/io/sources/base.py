"""A table from any source."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from konomi.errors import KonomiError
from konomi.io import cells
from konomi.text import count

HEAD_ROWS = 100  # the rows that the header and the separator are judged from
NUMERIC = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?|(?i:true|false)|\d+[-/.]\d+[-/.]\d+.*")


@dataclass(frozen=True)
class Table:
    """Named columns, fetched one at a time so that a large Parquet file is never held whole."""

    name: str
    frame: pl.LazyFrame
    place: Callable[[int], str] = cells.row_number  # where a row stands in the source
    header: bool = True  # if not, the columns are called 1, 2, 3
    text: bool = False  # as typed in a file: ids are text, even where a column is held as integers
    titles: int = 0  # rows of text above the table
    roles: dict[str, str] = field(default_factory=dict)  # columns whose role the file's form settles
    notes: tuple[str, ...] = ()

    @cached_property
    def head(self) -> pl.DataFrame:
        return self.collect(self.frame.head(HEAD_ROWS))

    @cached_property
    def columns(self) -> list[str]:
        return self.head.columns

    @cached_property
    def height(self) -> int:
        return self.collect(self.frame.select(pl.len())).item()

    def collect(self, frame: pl.LazyFrame | None = None) -> pl.DataFrame:
        with readable(self.name):
            return (self.frame if frame is None else frame).collect()

    def __getitem__(self, column: str) -> pl.Series:
        return self.collect(self.frame.select(pl.nth(self.columns.index(column)))).to_series()

    def where(self, row: int) -> str:
        return f"{self.name}, {self.place(row)}"

    def ids(self, column: str) -> tuple[pl.Series, np.ndarray]:
        ids, rows = cells.indexed_ids(self[column], self.where, tidy=self.text)
        return ids.cast(pl.String) if self.text else ids, rows

    def id_column(self, column: str) -> pl.Series:
        """Each row's id, or null."""
        ids, rows = self.ids(column)
        return pick(ids, rows)

    @property
    def label(self) -> str:
        """The name, with whatever is unusual about where the table starts."""
        remarks = [f"below {count(self.titles, 'title row')}"] * bool(self.titles) + ["no header"] * (not self.header)
        return f"{self.name} ({', '.join(remarks)})" if remarks else self.name

    def listing(self) -> str:
        return ", ".join(column[:40] for column in self.columns[:20]) + ", ..." * (len(self.columns) > 20)


def pick(values: pl.Series, rows: np.ndarray) -> pl.Series:
    """The values at these positions, with null for -1."""
    return values.extend_constant(None, 1).gather(rows)


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turn whatever a library raises over a damaged file into a message."""
    try:
        yield
    except (KonomiError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        reason = getattr(error, "strerror", None) or (str(error).splitlines() or ["it is damaged"])[0][:200]
        raise KonomiError(f"Cannot read {name}: {reason.rstrip('.')}.") from error


def is_numeric(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a truth value."""
    return bool(NUMERIC.fullmatch(cell.strip()[:60]))


def distinct_names(labels: list[str]) -> list[str]:
    """Names for columns, with its number added to one that is blank or repeats."""
    taken: dict[str, None] = {}
    for number, label in enumerate(labels, 1):
        name = label or f"unnamed {number}"
        while name in taken:
            name += f" ({number})"
        taken[name] = None
    return list(taken)
