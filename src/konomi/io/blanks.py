"""Cells that the user says are blanks."""

from dataclasses import replace

import polars as pl

from konomi.io.columns import named
from konomi.io.options import Reading
from konomi.io.sources.base import Table


def with_blanks(table: Table, reading: Reading) -> Table:
    """The table with nulls for what --blank names: `guest` in any column, and `customer=0` in that one."""
    words: dict[str, list[str]] = {column: [] for column in table.columns}
    for word in reading.blanks():
        name, _, value = word.partition("=")
        if value and (column := named(table, name)):
            words[column].append(value)
        elif word != "none":
            for own in words.values():
                own.append(word)
    columns = []
    for number, (name, dtype) in enumerate(table.head.schema.items()):
        if words[name] and not dtype.is_nested() and dtype not in (pl.Binary, pl.Object):
            text = pl.nth(number).cast(pl.String).str.strip_chars()
            blank = text.is_in(words[name]) | text.str.replace(r"\.0+$", "").is_in(words[name])
            columns.append(pl.when(~blank).then(pl.nth(number)).alias(name))
    return replace(table, frame=table.frame.with_columns(columns)) if columns else table
