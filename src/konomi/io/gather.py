"""The rows of all of a log's sources, as one."""

import os
from collections import Counter
from dataclasses import replace
from typing import Any

from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.io import plausibility
from konomi.io.addresses import scheme_of, without_password
from konomi.io.blanks import with_blanks
from konomi.io.columns import MissingColumn
from konomi.io.events import name_kinds_by_file
from konomi.io.layouts import layout_of
from konomi.io.nested import one_row_each
from konomi.io.options import Reading
from konomi.io.order import put_in_order
from konomi.io.reload import rows_of
from konomi.io.rows import Rows, joined, read_rows
from konomi.io.sources import join_advised, open_table, query_files
from konomi.io.sources.base import Table
from konomi.io.sources.databases import is_database
from konomi.io.sources.query import is_queried
from konomi.io.spellings import merge_addresses, spell_addresses_like
from konomi.io.store import Stored
from konomi.io.stored import with_stored_rows
from konomi.io.wide import read_wide


def all_rows(sources: list[Any], stores: dict[str, Stored], reading: Reading, like: Interactions | None) -> Rows:
    """The rows of every source and store as one. Those of a test set, which is `like` a log, may be implausible."""
    if not sources:
        return with_stored_rows(None, stores, reading)
    _refuse_twice(sources)
    try:
        parts = _parts(sources, reading, like)
    except MissingColumn as error:
        advice = join_advised(sources, reading) if len(sources) > 1 and reading.query is None else None
        raise KonomiError(advice or str(error)) from None
    name_kinds_by_file(parts, reading, bool(stores))
    rows = joined(parts)
    merge_addresses(rows)
    put_in_order(rows, reading, like)
    if like is None:
        plausibility.check(rows, reading)
    else:
        spell_addresses_like(rows, like.user_ids)
    return with_stored_rows(rows, stores, reading) if stores else rows


def _parts(sources: list[Any], reading: Reading, like: Interactions | None) -> list[Rows]:
    """A query or table is about the databases, or else the files that it names. Other sources are read as they are."""
    plain = replace(reading, query=None, table=None)
    if any(map(is_database, sources)):
        return [_rows_in(one, reading if is_database(one) else plain, like) for one in sources]
    if reading.query is None:
        return [_rows_in(one, reading, like) for one in sources]
    result = _rows(query_files(sources, reading), reading, like)
    queries = " ".join(filter(None, [reading.query, reading.items_query, reading.users_query]))
    return [result, *(_rows_in(one, plain, like) for one in sources if not is_queried(one, queries))]


def _rows_in(source: Any, reading: Reading, like: Interactions | None) -> Rows:
    if isinstance(source, Interactions):
        return rows_of(source, reading)
    table = open_table(layout_of(source).get("log", source), reading)
    return _rows(table, replace(reading, wide=None) if hasattr(source, "tocoo") else reading, like)


def _rows(table: Table, reading: Reading, like: Interactions | None) -> Rows:
    if reading.wide:
        return read_wide(with_blanks(table, reading), reading)
    table = with_blanks(one_row_each(table, reading), reading)
    rows = read_rows(table, reading)
    if like is None:
        plausibility.check_gaps(table, rows, reading)
    return rows


def _refuse_twice(sources: list[Any]) -> None:
    named = [source for source in sources if isinstance(source, str | os.PathLike)]
    paths = Counter(without_password(source) if scheme_of(source) else os.path.realpath(source) for source in named)
    for path, times in paths.items():
        if times > 1:
            raise KonomiError(
                f"{without_password(os.path.basename(path))} is named more than once, which would repeat its rows."
            )
