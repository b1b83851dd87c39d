"""Read-only connections to SQLite, PostgreSQL and MySQL."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import polars as pl

from konomi.errors import KonomiError, to_install, unknown
from konomi.io import limits
from konomi.io.addresses import Address
from konomi.io.sources.base import distinct_names
from konomi.io.sources.records import column_of

_BATCH = 100_000  # rows that are held as Python objects at once
_CONNECT_SECONDS = 10
_MYSQL_OPTIONS = ("user", "unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "charset")
# The driver gives these as Arrow's own types. PostgreSQL is asked to spell any other as text.
_POSTGRES_NATIVE = {"smallint", "integer", "bigint", "real", "double precision", "boolean", "text", "character varying"}
_POSTGRES_NATIVE |= {
    "date",
    "timestamp without time zone",
    "timestamp with time zone",
    "bytea",
    "integer[]",
    "bigint[]",
}


class Connection(NamedTuple):
    select: Callable[[str], pl.DataFrame]
    tables: str  # the SELECT that lists tables and views: each one's schema, unless it needs none, and its name
    quote: str = '"'


@contextmanager
def sqlite(path: Path) -> Iterator[Connection]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        tables = "SELECT NULL, name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        yield Connection(lambda query: _fetched(connection.cursor(), query), tables)


@contextmanager
def mysql(address: Address) -> Iterator[Connection]:
    try:
        import pymysql
    except ImportError:
        raise KonomiError(f"Reading MySQL needs the extra sql: {to_install('sql')}.") from None
    url = urlsplit(address.shown.removeprefix("jdbc:"))
    options: dict[str, Any] = dict(parse_qsl(url.query))
    for option in options:
        if option not in _MYSQL_OPTIONS:
            raise unknown("option of a MySQL address", option, _MYSQL_OPTIONS)
    if "ssl_ca" in options:
        options |= {"ssl_verify_cert": True, "ssl_verify_identity": True}
    options.setdefault("user", unquote(url.username or "") or None)
    with pymysql.connect(
        host=url.hostname,
        port=url.port or 3306,
        database=unquote(url.path.lstrip("/")) or None,
        password=address.secrets.get("password", os.environ.get("MYSQL_PWD", "")).encode(),
        connect_timeout=_CONNECT_SECONDS,
        cursorclass=pymysql.cursors.SSCursor,
        **options,
    ) as connection:
        connection.cursor().execute("SET SESSION TRANSACTION READ ONLY")
        connection.cursor().execute("SET time_zone = '+00:00'")  # a TIMESTAMP is given in the session's zone
        tables = "SELECT NULL, table_name FROM information_schema.tables WHERE table_schema = DATABASE()"
        yield Connection(lambda query: _fetched(connection.cursor(), query), tables, "`")


def _fetched(cursor: Any, query: str) -> pl.DataFrame:
    cursor.execute(query)
    names = distinct_names([column[0] for column in cursor.description or []])
    batches, rows = [], 0
    while batch := cursor.fetchmany(_BATCH):
        columns = zip(names, zip(*batch, strict=True), strict=True)
        batches.append(pl.DataFrame([column_of(name, _without_zero_dates(cells)) for name, cells in columns]))
        limits.check_shape("The result", rows := rows + len(batch))
    return pl.concat(batches, how="vertical_relaxed") if batches else pl.DataFrame(schema=names)


def _without_zero_dates(cells: tuple) -> list:
    """MySQL's 0000-00-00 comes as text among dates."""
    types = set(map(type, cells))
    if str in types and any(issubclass(each, date) for each in types):
        return [None if isinstance(cell, str) else cell for cell in cells]
    return list(cells)


@contextmanager
def postgres(address: Address) -> Iterator[Connection]:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise KonomiError(f"Reading PostgreSQL needs the extra sql: {to_install('sql')}.") from None
    place, _, given = address.shown.partition("://")[2].partition("?")
    options = {"connect_timeout": _CONNECT_SECONDS, **dict(parse_qsl(given)), **address.secrets}
    url = f"postgresql://{place}?{urlencode(options, quote_via=quote)}"
    with dbapi.connect(url) as connection, connection.cursor() as cursor:  # one transaction, never committed
        cursor.execute("SET TRANSACTION READ ONLY")  # executescript would commit, and so end it
        cursor.execute("SET LOCAL synchronize_seqscans = off")  # or a scan may start anywhere in a table
        tables = """SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname END, relname
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND NOT relispartition
            AND nspname !~ '^(pg_|information_schema$)' AND has_any_column_privilege(c.oid, 'SELECT')"""
        yield Connection(lambda query: _from_postgres(cursor, query), tables)


def _from_postgres(cursor: Any, query: str) -> pl.DataFrame:
    def fetch(sql: str) -> pl.DataFrame:
        return cursor.execute(sql).fetch_polars()

    # One row of nulls shows the result's names and types, and does not run the query.
    nulls = f"(SELECT) AS one LEFT JOIN (SELECT * FROM (\n{query}\n) AS asked LIMIT 0) AS result"
    record = fetch(f"SELECT row_to_json(r.*)::text FROM (SELECT result.* FROM {nulls} ON true) AS r").item()
    names = distinct_names([name for name, _ in json.loads(record, object_pairs_hook=list)])
    aliases = [f"c{number}" for number in range(len(names))]
    renamed = f"({', '.join(aliases)})"
    asked = ", ".join(f"pg_typeof({alias})::text AS {alias}" for alias in aliases)
    types = fetch(f"SELECT {asked} FROM {nulls} {renamed} ON true").row(0)
    columns = ", ".join(f"{_spelled(alias, kind)} AS {alias}" for alias, kind in zip(aliases, types, strict=True))
    frame = fetch(f"SELECT {columns} FROM (\n{query}\n) AS result {renamed}")
    return pl.DataFrame(
        (_decimal(column) if kind in ("numeric", "money") else column).alias(name)
        for column, kind, name in zip(frame, types, names, strict=True)
    )


def _spelled(column: str, kind: str) -> str:
    if kind in _POSTGRES_NATIVE:
        return column
    if kind == "interval":
        return f"extract(epoch FROM {column})::float8"
    if kind == "money":
        return f"{column}::numeric::text"
    return f"{column}::text[]" if kind.endswith("[]") else f"{column}::text"


def _decimal(text: pl.Series) -> pl.Series:
    """Numbers with every digit kept. Past a decimal's 38 digits, whole numbers stay text and others are floats."""
    scale = int(str(text.str.extract(r"\.(\d+)$").str.len_bytes().max() or 0))
    if scale < 38 and (exact := text.cast(pl.Decimal(38, scale), strict=False)).null_count() == text.null_count():
        return exact
    return text.cast(pl.Float64) if scale else text
