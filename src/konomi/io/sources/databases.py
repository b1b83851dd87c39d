"""A table or a query's result from a database."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import polars as pl

from konomi.errors import KonomiError, unknown
from konomi.io import addresses, names
from konomi.io.sources import drivers
from konomi.io.sources.base import Table, readable
from konomi.io.sources.paths import locate, starts_with

SQLITE_MARK = b"SQLite format 3\0"
_SERVERS = {
    "postgresql": drivers.postgres,
    "postgres": drivers.postgres,
    "mysql": drivers.mysql,
    "mariadb": drivers.mysql,
}
_SELECT = re.compile(r"(?is)(\s|\(|--[^\n]*+|/\*(?>.*?\*/))*+(select|with|table|values)\b")
_MOST_TABLES = 50  # to look into for the one that is meant


@dataclass(frozen=True)
class Database:
    name: str
    connection: drivers.Connection

    def select(self, query: str) -> pl.DataFrame:
        return self.connection.select(query)

    @cached_property
    def tables(self) -> dict[str, str]:
        """Each table's name, and the same as SQL quotes it."""
        mark = self.connection.quote
        paths = [[part for part in row if part] for row in self.select(self.connection.tables).rows()]
        return {
            ".".join(path): ".".join(mark + part.replace(mark, 2 * mark) + mark for part in path)
            for path in sorted(paths)
        }

    @property
    def own_tables(self) -> list[str]:
        """All but an event store's."""
        return [table for table in self.tables if not table.startswith("konomi_")]

    def tables_that_suit(self, role: str) -> list[str]:
        """The tables whose columns could be those of the log, the items or the users."""
        if len(self.own_tables) > _MOST_TABLES:
            return []
        columns = {
            table: self.select(f"SELECT * FROM {self.tables[table]} LIMIT 0").columns for table in self.own_tables
        }
        return [table for table in columns if names.suit(role, columns[table])]


def is_database(source: Any) -> bool:
    """Whether it is an address, or the path of an SQLite file."""
    if addresses.scheme_of(source):
        return True
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(path := os.path.expanduser(source)):
        return False
    with readable(path):
        return starts_with(Path(path), SQLITE_MARK)


@contextmanager
def connected(source: Any) -> Iterator[Database]:
    """A connection that can change nothing. Whatever the driver raises becomes a message, free of the password."""
    scheme, address = addresses.scheme_of(source), addresses.parse(str(source))
    if scheme in _SERVERS:
        name, connecting = address.shown.partition("?")[0], _SERVERS[scheme](address)
    elif scheme in (None, "sqlite"):
        path = _sqlite_path(source) if scheme else Path(source).expanduser()
        name, connecting = path.name, drivers.sqlite(path)
    else:
        raise KonomiError(
            f"Cannot read from {scheme}://. An address starts with postgresql://, mysql:// or sqlite:///. "
            "Save any other source as a file first."
        )
    try:
        with connecting as connection:
            yield Database(name, connection)
    except (KonomiError, MemoryError):
        raise
    except Exception as error:
        raise KonomiError(f"Cannot read {name}: {_reason(error, address)}") from None


def _sqlite_path(address: str) -> Path:
    given = unquote(address.partition("://")[2].partition("?")[0]).removeprefix("/")
    if not isinstance(path := locate(given), Path) or not path.is_file():
        raise KonomiError(f"{given} is not an SQLite file.")
    return path


def _reason(error: Exception, address: addresses.Address) -> str:
    text = str(error.args[-1] if error.args else error)
    text = re.sub(r"^[\w ]+: \[libpq\] ([^\n]*?(ERROR|FATAL): +)?", "", text).partition("\n")[0][:300].rstrip(".")
    for secret in filter(None, address.secrets.values()):
        text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
    if re.search("password|Access denied", text) and "password" not in address.secrets:
        return f"{text}. Give the password in the address, or in PGPASSWORD or MYSQL_PWD."
    return f"{text}."


def read_database(source: Any, query: str | None, table: str | None, role: str) -> Table:
    """The result of the query, or the table, or else the one table whose columns suit the role."""
    with connected(source) as database:
        if query is not None:
            return Table(f"{database.name} (query)", database.select(checked_query(query)).lazy())
        table = _named(database, table) if table else _meant(database, role)
        return Table(
            f"{database.name} (table {table})", database.select(f"SELECT * FROM {database.tables[table]}").lazy()
        )


def checked_query(query: str) -> str:
    if not _SELECT.match(query):
        raise KonomiError("A query must be one SELECT, which may start with WITH: konomi only reads.")
    return re.sub(r";\s*(--[^\n']*\s*)?$", "", query.strip())


def _named(database: Database, wanted: str) -> str:
    for spelling in (wanted, wanted.removeprefix("public.")):
        if spelling in database.tables:
            return spelling
        if alike := [table for table in database.tables if table.lower() == spelling.lower()]:
            return alike[0]
    raise unknown(f"table of {database.name}", wanted, database.tables)


def _meant(database: Database, role: str) -> str:
    tables = database.own_tables
    if not tables:
        raise KonomiError(f"{database.name} has no tables that can be read.")
    if len(tables) == 1:
        return tables[0]
    suited = [table for table in tables if role != "log" and names.candidates(role, [names.singular(table)])]
    suited = suited or database.tables_that_suit(role)
    if len(suited) == 1:
        return suited[0]
    listing = ", ".join(tables[:20]) + ", ..." * (len(tables) > 20)
    first = (suited or tables)[0]
    what, fix = "log", f"name one, as in --table {first}, or join them with --query"
    if role != "log":
        what, fix = f"{role}s", f"""choose with --{role}s-query 'SELECT * FROM {database.tables[first]}'"""
    raise KonomiError(f"{database.name} has the tables {listing}. To say which holds the {what}, {fix}.")
