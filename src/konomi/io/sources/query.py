"""SQL over files and tables in memory: the one way to join, unnest or filter."""

import re
import shlex
from collections.abc import Callable
from itertools import permutations
from typing import Any

import polars as pl

from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.sources.base import Table
from konomi.io.sources.databases import checked_query
from konomi.io.sources.paths import contents, is_path, locate

_WHOLE = r"^(0|-?[1-9][0-9]{0,17})$"
_DECIMAL = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$"


def run_query(query: str, sources: list[Any], open_one: Callable[[Any], Table]) -> Table:
    """Each file is a table named by its stem, as is each file in a folder. Any other source is called `data`."""
    query, known = checked_query(query), _by_stem(sources)
    tables = {stem: open_one(source) for stem, source in known.items() if _reads(query, stem)}
    frames = {stem: _typed(table, query) for stem, table in tables.items()}
    try:
        # The streaming engine gives a join's rows in another order each time.
        frame = pl.SQLContext(frames).execute(query).collect(engine="in-memory")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = (str(error).splitlines() or [""])[0][:300].rstrip(".")
        has = [f"{stem} ({tables[stem].listing()})" if stem in tables else stem for stem in known]
        cast = " Make two types alike with CAST(column AS TEXT)." if re.search("type|compare", reason) else ""
        raise KonomiError(f"The query failed: {reason}.{cast} Its tables are {'; '.join(has)}.") from None
    name = f"the query on {', '.join(table.name for table in tables.values()) or 'no table'}"
    return Table(name, frame.lazy(), text=any(table.text for table in tables.values()))


def is_queried(source: Any, query: str) -> bool:
    """Whether a query reads from a file, or from any in a folder."""
    return any(_reads(query, stem) for stem in _by_stem([source]))


def _reads(query: str, table: str) -> bool:
    return bool(re.search(rf"""(?i:\bfrom|\bjoin|\btable|,)[\s("`]*{re.escape(table)}(?!\w)""", query))


def stem_of(name: str) -> str:
    return re.sub(r"(\.[^.]*)?(\.gz)?$", "", name, count=1)


def _by_stem(sources: list[Any]) -> dict[str, Any]:
    found: list[tuple[str, Any]] = []
    for source in sources:
        if not is_path(source) or str(source) == "-":
            found.append(("data", source))
        elif (node := locate(source)).is_dir():
            inside = [(one.name, one) for one in contents(node)]
            own = re.split(r"[\\/]", str(source).rstrip("/\\"))[-1]  # it may be one table in parts
            found += inside + [(own, source)] * (stem_of(own) not in [stem_of(name) for name, _ in inside])
        else:
            found.append((node.name, source))
    stems = [stem_of(name) for name, _ in found]
    named = {
        stem if stems.count(stem) == 1 else name.replace(".", "_"): one
        for stem, (name, one) in zip(stems, found, strict=True)
    }
    if len(named) < len(found):
        raise KonomiError("Two of the query's files have the same name, so it cannot tell them apart. Rename one.")
    return named


def _mentions(query: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", query))


def _typed(table: Table, query: str) -> pl.LazyFrame:
    """The text columns that the query names, with nulls for blanks, and as numbers where that alters no id."""
    frame = table.collect() if table.text else table.frame
    if isinstance(frame, pl.LazyFrame):
        return frame
    columns = []
    for column in frame:
        if column.dtype == pl.String and _mentions(query, column.name):
            text, is_id = cells.filled(column), names.is_id(column.name)
            if text.str.contains(_WHOLE).all():
                columns.append(text.cast(pl.Int64))
            elif not is_id and text.str.contains(_DECIMAL).all():
                columns.append(text.cast(pl.Float64))
            else:
                columns.append(cells.written(column))
    return frame.with_columns(columns).lazy()


def advice_to_join(tables: dict[str, Table]) -> str | None:
    """Where one of these files has the users and another the items, the query that joins them."""
    for (first, lines), (second, orders) in permutations(tables.items(), 2):
        has = [[bool(names.candidates(side, table.columns)) for side in ("user", "item")] for table in (lines, orders)]
        shared = [column for column in lines.columns if column in orders.columns and names.is_id(column)]
        if has == [[False, True], [True, False]] and len(shared) == 1:
            first_table, second_table, key = (_quoted(name) for name in (stem_of(first), stem_of(second), shared[0]))
            query = shlex.quote(f"SELECT * FROM {first_table} JOIN {second_table} USING ({key})")
            return f"The items are in {first} and their users in {second}. Join them with --query {query}"
    return None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
