"""Events, items and deleted users in SQLite or PostgreSQL. `konomi.io.store` reads the same tables for training.

Every write first updates the one row of the head table. That makes writers take turns, on any number of servers, so
sequence numbers rise in the order of commits: whoever has read up to a number has missed nothing below it.
"""

import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from konomi.errors import KonomiError, to_install
from konomi.io import store as layout
from konomi.io.addresses import without_password

Done = TypeVar("Done")
MAX_FRESH = 10_000  # of one user's events, the latest that a list reads: a crawler must not decide the cost
READERS = 4  # connections

_TABLES = sa.MetaData()
_head = sa.Table(
    layout.HEAD,
    _TABLES,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),  # the sequence of the last change of items or users
)
_events = sa.Table(
    layout.EVENTS,
    _TABLES,
    sa.Column("sequence", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("item_id", sa.Text, nullable=False),
    sa.Column("rating", sa.Double),
    sa.Column("event", sa.Text),
    sa.Column("timestamp", sa.BigInteger, nullable=False),
    sa.Column("dated", sa.Boolean, nullable=False),
    sa.Column("event_id", sa.Text, unique=True),
    sa.Index(f"{layout.EVENTS}_by_user", "user_id", "sequence"),
)
_items = sa.Table(
    layout.ITEMS,
    _TABLES,
    sa.Column("item_id", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False, index=True),
    sa.Column("available", sa.Boolean),
    sa.Column("attributes", sa.Text, nullable=False),  # a JSON object
)
_deleted = sa.Table(
    layout.DELETED_USERS,
    _TABLES,
    sa.Column("user_hash", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False, index=True),
)


class Event(NamedTuple):
    user_id: str
    item_id: str
    rating: float | None
    event: str | None
    timestamp: int  # microseconds since 1970, UTC
    dated: bool = True  # the sender gave the timestamp; otherwise it is the time of arrival
    event_id: str | None = None


class Item(NamedTuple):
    available: bool | None  # None leaves it to the model
    attributes: dict[str, Any]
    sequence: int


class Changes(NamedTuple):
    """Of items and users, up to at least `revision`."""

    revision: int
    items: dict[str, Item]
    deleted: dict[str, int]  # by `user_hash`, the sequence of the deletion


class StoreDown(KonomiError):
    """The database did not do what was asked. The message holds no id and no password."""


class Store:
    """Safe to use from several threads."""

    def __init__(self, address: str) -> None:
        url = _url(address)
        self.is_local = url.drivername == "sqlite"
        self.name = address if self.is_local else url.set(query={}).render_as_string()
        try:
            self._writer = _engine(url, pool_size=1)
            self._reader = _engine(url, pool_size=READERS, isolation_level="AUTOCOMMIT")
        except ImportError as error:
            raise KonomiError(f"A store in PostgreSQL needs the sql extra; {to_install('sql')}.") from error
        try:
            self.id = self._write(self._create)
        except StoreDown as error:
            raise KonomiError(f"Cannot open the store {self.name}: {error}") from None

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

    def add_events(self, batches: Sequence[Sequence[Event]]) -> list[int]:
        """Store all of the batches or none, durably. Returns how many of each were new by their `event_id`."""

        def add(connection: sa.Connection) -> list[int]:
            first = self._reserve(connection, sum(map(len, batches)))
            offered = [event.event_id for batch in batches for event in batch if event.event_id is not None]
            seen = {row.event_id for row in _matching(connection, _events.c.event_id, offered)}
            rows: list[tuple] = []
            counts = []
            for batch in batches:
                before = len(rows)
                for event in batch:
                    if event.event_id is None or event.event_id not in seen:
                        seen.add(event.event_id)
                        rows.append((first + len(rows), *event))
                counts.append(len(rows) - before)
            _insert_events(connection, rows)
            return counts

        return self._write(add)

    def change_items(self, items: Sequence[tuple[str, bool | None, dict[str, Any]]]) -> None:
        """Each is an id, whether it is available, and attributes. What is not given stays as it was."""

        def change(connection: sa.Connection) -> None:
            sequence = self._reserve(connection, 1, revise=True)
            found = _matching(connection, _items.c.item_id, [item_id for item_id, _, _ in items], _items)
            merged = {row.item_id: _item(row) for row in found}
            for item_id, available, attributes in items:
                old = merged.get(item_id, Item(None, {}, 0))
                available = old.available if available is None else available
                merged[item_id] = Item(available, old.attributes | attributes, sequence)
            for some in _chunks(list(merged)):
                connection.execute(_items.delete().where(_items.c.item_id.in_(some)))
            rows = [
                {**item._asdict(), "item_id": item_id, "attributes": json.dumps(item.attributes)}
                for item_id, item in merged.items()
            ]
            connection.execute(_items.insert(), rows)

        if items:
            self._write(change)

    def delete_user(self, user_id: str) -> int:
        """Remove the user's events, and note the deletion. Returns how many events there were."""

        def delete(connection: sa.Connection) -> int:
            sequence, hashes = self._reserve(connection, 1, revise=True), layout.user_hashes(user_id)
            connection.execute(_deleted.delete().where(_deleted.c.user_hash.in_(hashes)))
            connection.execute(_deleted.insert(), [{"user_hash": each, "sequence": sequence} for each in hashes])
            return connection.execute(_events.delete().where(_events.c.user_id == user_id)).rowcount

        return self._write(delete)

    def fresh(self, user_ids: Sequence[str], after: int) -> tuple[int, list[Event]]:
        """The revision, and these users' events after a sequence number, in the order of arrival. One round trip."""
        query = _FRESH_OF_MANY if len(user_ids) > 1 else _FRESH_OF_ONE
        asked = {"id": self.id, "after": after, "users": user_ids, "user": next(iter(user_ids), None)}
        if self.is_local and query is _FRESH_OF_ONE:  # every list asks this, and SQLAlchemy would treble its cost
            with _reported(self._reader), closing(self._reader.raw_connection()) as driver:
                rows = driver.execute(_IN_SQLITE.string, _IN_SQLITE.construct_params(asked)).fetchall()
        else:
            storable = [each for each in user_ids if "\0" not in each]  # PostgreSQL refuses even to look for NUL
            asked |= {"users": storable, "user": next(iter(storable), None)}
            rows = self._read(lambda connection: connection.execute(query, asked).all())
        if not rows:
            raise _replaced()
        return rows[0][0], [Event(*row[1:]) for row in rows if row[1] is not None]

    def changes(self, after: int) -> Changes:
        def read(connection: sa.Connection) -> Changes:
            revision = connection.execute(sa.select(_head.c.revision)).scalar_one()
            items = connection.execute(_items.select().where(_items.c.sequence > after).order_by(_items.c.sequence))
            by_id = {row.item_id: _item(row) for row in items}
            deleted = connection.execute(_deleted.select().where(_deleted.c.sequence > after))
            return Changes(revision, by_id, {row.user_hash: row.sequence for row in deleted})

        return self._read(read)

    def _create(self, connection: sa.Connection) -> str:
        if connection.dialect.name == "sqlite":
            tables = sa.inspect(connection).get_table_names()
            if tables and not layout.is_store(tables):
                raise KonomiError(f"{self.name} is a database of something else. Give --store a file of its own.")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # so that a list never waits for a write
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:  # servers that start together must not both create the tables
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(layout.HEAD))))
        _TABLES.create_all(connection)
        if head := connection.execute(_head.select()).first():
            layout.check_version(head.version)
            return head.id
        store_id = uuid.uuid4().hex
        connection.execute(_head.insert().values(id=store_id, version=layout.VERSION, sequence=0, revision=0))
        return store_id

    def _reserve(self, connection: sa.Connection, count: int, revise: bool = False) -> int:
        """Wait for this writer's turn, and return the first of `count` sequence numbers.

        They never lag the clock, so a store restored from a backup does not reuse numbers that a model has read.
        """
        asked = {"store": self.id, "now": time.time_ns() // 1000, "count": count}
        last = connection.execute(_RESERVE, asked).scalar()
        if last is None:
            raise _replaced()
        if revise:
            connection.execute(_head.update().values(revision=last))
        return last - count + 1

    def _read(self, work: Callable[[sa.Connection], Done]) -> Done:
        return _attempt(self._reader, work, commit=False)

    def _write(self, work: Callable[[sa.Connection], Done]) -> Done:
        return _attempt(self._writer, work, commit=True)


def _attempt(engine: sa.Engine, work: Callable[[sa.Connection], Done], commit: bool) -> Done:
    """A connection that broke while it lay in the pool gets a second try. A commit never does: it may have held."""
    with _reported(engine), engine.connect() as connection:
        try:
            done = work(connection)
        except sa.exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
            connection.rollback()
            done = work(connection)
        if commit:
            connection.commit()
        return done


@contextmanager
def _reported(engine: sa.Engine) -> Iterator[None]:
    try:
        yield
    except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]  # later lines may quote a row
        raise StoreDown(f"{cause.rstrip('.')}.") from None


def _replaced() -> StoreDown:
    return StoreDown("The database holds another store than it did when the server started. Restart the server.")


def _url(address: str) -> sa.URL:
    scheme = re.match(r"([\w+]+)://", address)
    if scheme and scheme[1].partition("+")[0] in ("postgresql", "postgres"):
        with suppress(sa.exc.ArgumentError, ValueError):
            url = sa.make_url(address)
            if "@" not in f"{url.host}{url.database}":  # or part of a password would be shown as the host
                return url.set(drivername="postgresql+psycopg")
        raise KonomiError("--store is not like postgresql://user@host:5432/database. In a password, write @ as %40.")
    if not address.startswith("sqlite:///") and ("://" in address or without_password(address) != address):
        raise KonomiError("--store takes the name of an SQLite file, or an address that starts with postgresql://.")
    path = Path(address.removeprefix("sqlite:///")).expanduser().absolute()
    try:
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))  # it will hold histories
    except OSError as error:
        raise KonomiError(f"Cannot create the store {address}: {error.strerror}.") from error
    return sa.URL.create("sqlite", database=str(path))


def _engine(url: sa.URL, **options: Any) -> sa.Engine:
    if url.drivername == "sqlite":
        connecting = {"timeout": 5}
        settings = ["PRAGMA synchronous = FULL", "PRAGMA secure_delete = ON"]
    else:
        connecting = {"connect_timeout": 3, "tcp_user_timeout": 5000}
        # A server that freezes in its turn to write must not hold up the others for long.
        settings = ["SET lock_timeout = '5s'", "SET idle_in_transaction_session_timeout = '10s'"]
    engine = sa.create_engine(url, connect_args=connecting, hide_parameters=True, **options)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for setting in settings:
            connection.execute(setting)
        connection.commit()

    return engine


def _insert_events(connection: sa.Connection, rows: list[tuple]) -> None:
    if not rows:
        return
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(str(_events.insert().compile(connection)), rows)
        return
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {_events.name} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def _matching(connection: sa.Connection, key: sa.Column, values: list[str], *columns: Any) -> Iterable[sa.Row]:
    query = sa.select(*columns or [key])
    return [row for some in _chunks(values) for row in connection.execute(query.where(key.in_(some)))]


def _chunks(values: list[str]) -> list[list[str]]:
    """Within each database's limit on a statement's parameters."""
    return [values[start : start + 10_000] for start in range(0, len(values), 10_000)]


def _item(row: sa.Row) -> Item:
    return Item(row.available, json.loads(row.attributes), row.sequence)


def _with_revision(events: sa.Subquery, wanted: sa.ColumnElement[bool]) -> sa.Select:
    """Without events, that is one row of the revision and nulls."""
    columns = [events.c[name] for name in Event._fields if name != "event_id"]
    query = sa.select(_head.c.revision, *columns).select_from(_head.outerjoin(events, wanted))
    return query.where(_head.c.id == sa.bindparam("id")).order_by(events.c.sequence)


_newest_first = _events.c.sequence.desc()
_unread = _events.select().where(_events.c.sequence > sa.bindparam("after"))
_of_one = _unread.where(_events.c.user_id == sa.bindparam("user")).order_by(_newest_first).limit(MAX_FRESH).subquery()
_of_many = (
    _unread.add_columns(sa.func.row_number().over(partition_by=_events.c.user_id, order_by=_newest_first).label("age"))
    .where(_events.c.user_id.in_(sa.bindparam("users", expanding=True)))
    .subquery()
)
_FRESH_OF_ONE = _with_revision(_of_one, sa.true())
_IN_SQLITE = _FRESH_OF_ONE.compile(dialect=sqlite.dialect(paramstyle="named"))
_FRESH_OF_MANY = _with_revision(_of_many, _of_many.c.age <= MAX_FRESH)
_now = sa.bindparam("now", type_=sa.BigInteger)
_RESERVE = (
    _head.update()
    .where(_head.c.id == sa.bindparam("store"))
    .values(sequence=sa.case((_head.c.sequence < _now, _now), else_=_head.c.sequence) + sa.bindparam("count"))
    .returning(_head.c.sequence)
)
