"""SQLite, and real PostgreSQL and MariaDB servers."""

import sqlite3
import traceback
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import quote

import pytest
from databases import PASSWORD, mariadb, postgres  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import konomi
from konomi import KonomiError
from konomi.cli import app
from konomi.cli.reading import Source
from konomi.io import addresses
from konomi.io.store import user_hash

BIG = 2**62 + 1  # a float would round it
NOON = datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()
SHOP = [
    "CREATE TABLE orders (customer_id BIGINT, sku VARCHAR(9), rating DECIMAL(3, 1), created_at TIMESTAMP NULL)",
    f"INSERT INTO orders VALUES ({BIG}, '007', 4.5, '2024-03-01 12:00:00'), (2, '7', 3, '2024-03-01 12:00:01')",
    "INSERT INTO orders VALUES (NULL, '7', 1, '2024-03-01 12:00:00')",
    "CREATE TABLE products (sku VARCHAR(9), name VARCHAR(20), price DECIMAL(8, 3))",
    "INSERT INTO products VALUES ('007', 'Théière', 1.200), ('7', 'Mug', 3)",
]
ROWS = [(BIG, "007", 4.5, NOON), (2, "7", 3, NOON + 1)]


class SQLite:
    def __init__(self, folder):
        self.path = folder / "shop #1.db"

    def new_database(self):
        return f"sqlite:///{self.path}"

    def execute(self, _, *statements):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return [connection.execute(statement) for statement in statements][-1].fetchall()


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def server(request, tmp_path):
    return SQLite(tmp_path) if request.param == "sqlite" else request.getfixturevalue(request.param)


@pytest.fixture
def shop(server):
    address = server.new_database()
    server.execute(address, *(["SET time_zone = '+00:00'"] if address.startswith("mysql") else []), *SHOP)
    return address


def test_a_table_or_a_query_comes_through_exactly(shop, rows):
    for options in [{}, {"table": "Orders"}, {"query": "-- all\nSELECT * FROM orders WHERE sku LIKE '%7';"}]:
        log = konomi.load(shop, **options)
        assert (rows(log), log.left_out[0].rows) == (ROWS, 1)


def test_items_come_from_an_address_or_a_query(shop):
    for options in [{"items": shop}, {"items_query": "SELECT * FROM products"}]:
        log = konomi.load(shop, **options)
        assert (log.item_names.to_list(), log.item_attributes.rows()) == (["Théière", "Mug"], [(1.2,), (3,)])


def test_a_mistake_is_named_and_the_advice_works(server, shop, rows):
    server.execute(shop, "CREATE VIEW recent AS SELECT * FROM orders")
    with pytest.raises(KonomiError, match=r"orders, products, recent.*--table orders"):
        konomi.load(shop)
    assert rows(konomi.load(shop, table="recent")) == ROWS
    with pytest.raises(KonomiError, match="Did you mean orders"):
        konomi.load(shop, table="order")
    with pytest.raises(KonomiError, match="nowhere"):
        konomi.load(shop, query="SELECT nowhere FROM orders")
    with pytest.raises(KonomiError, match="has no rows"):
        konomi.load(shop, query="SELECT * FROM orders WHERE 1 = 0")


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "SELECT 1; DROP TABLE orders",
        "WITH one AS (SELECT 1) DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
    ],
)
def test_a_query_that_would_write_is_refused(server, shop, query):
    with pytest.raises(KonomiError):
        konomi.load(shop, query=query)
    assert server.execute(shop, "SELECT count(*) FROM orders") == [(3,)]


def test_a_bare_sqlite_file_is_read_and_left_as_it_was(tmp_path, rows):
    (database := SQLite(tmp_path)).execute(
        None, "CREATE TABLE t (user, item)", "INSERT INTO t VALUES (1, 7), (2, '007')"
    )
    before = database.path.read_bytes()
    assert rows(konomi.load(database.path)) == [(1, "7", 1), (2, "007", 1)]
    with pytest.raises(KonomiError, match="no file"):
        konomi.load(f"sqlite:///{tmp_path}/other.db")
    assert (database.path.read_bytes(), list(tmp_path.iterdir())) == (before, [database.path])


def test_postgres_keeps_zones_uuids_and_long_numbers_beside_any_other_type(postgres, rows):  # noqa: F811
    address, uuid = postgres.new_database(), "123e4567-e89b-12d3-a456-426614174000"
    postgres.execute(
        address,
        "CREATE SCHEMA shop",
        "CREATE TYPE kind AS ENUM ('view')",
        """CREATE TABLE shop."Log" (user_id uuid, item_id numeric, event kind, ts timestamptz, a interval, b jsonb,
        c point, d numeric, e text[], f money, g time)""",
        f"""INSERT INTO shop."Log" VALUES ('{uuid}', {10**25 + 1}, 'view', '2024-03-01 17:30+05:30', '1 day', '{{}}',
        '(1,2)', 'NaN', '{{a}}', 1, '10:00')""",
    )
    assert rows(konomi.load(address, table="shop.log")) == [(uuid, str(10**25 + 1), 1, NOON)]


def test_postgres_runs_a_function_without_letting_it_write(postgres):  # noqa: F811
    postgres.execute(address := postgres.new_database(), "CREATE SEQUENCE ids")
    with pytest.raises(KonomiError, match="read-only"):
        konomi.load(address, query="SELECT nextval('ids') AS user_id, 1 AS item_id")


def test_mariadb_keeps_zones_and_unsigned_ids(mariadb, rows):  # noqa: F811
    mariadb.execute(
        address := mariadb.new_database(),
        "SET time_zone = '+05:30', sql_mode = ''",
        "CREATE TABLE log (user_id BIGINT UNSIGNED, item_id BINARY(2), ts TIMESTAMP NULL, a TIME, b BIT, c JSON)",
        f"INSERT INTO log VALUES ({2**64 - 1}, X'00ff', '2024-03-01 17:30', '10:00', 1, '[]'), (1, 'ab', 0, 0, 0, '1')",
    )
    log = konomi.load(address)
    assert (rows(log), log.left_out[0].reason) == ([(2**64 - 1, "00ff", 1, NOON)], "no time")


@pytest.mark.parametrize("server", ["postgres", "mariadb"], indirect=True)
def test_a_password_is_shown_nowhere(shop, monkeypatch):
    bare = shop.replace(quote(PASSWORD, safe=""), PASSWORD)
    result = CliRunner().invoke(app, ["inspect", bare, "--items", shop, "--json"])
    source = Source([shop], {"items": bare})
    assert result.exit_code == 0 and "s3cret" not in f"{result.output} {source.arguments} {source}"
    for wrong in [shop.replace("s3cret", "s3cret2"), shop + "x", shop.replace("://", "x://"), [shop, shop]]:
        with pytest.raises(KonomiError) as caught:
            konomi.load(wrong)
        assert "s3cret" not in "".join(traceback.format_exception(caught.value))
    monkeypatch.setenv("MYSQL_PWD" if shop.startswith("mysql") else "PGPASSWORD", PASSWORD)
    assert CliRunner().invoke(app, ["inspect", *source.arguments]).exit_code == 0


@given(st.text("ab1:/@#&; ", min_size=1, max_size=8))
def test_any_password_is_taken_out_of_an_address(password):
    assert addresses.parse(f"postgresql://ann:{password}@db:5432/shop?sslmode=require") == (
        "postgresql://ann@db:5432/shop?sslmode=require",
        {"password": password},
    )


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("postgresql://db:5432/shop?user=a@b.example&password=x@y", "postgresql://db:5432/shop?user=a@b.example"),
        ("mysql://db/shop?password=x&charset=utf8", "mysql://db/shop?charset=utf8"),
        ("postgresql://ann:x?y=z@db/shop", "postgresql://ann@db/shop"),
        ("host=db password=x", "host=db"),
        ("C:/logs/a@b.csv", "C:/logs/a@b.csv"),
    ],
)
def test_a_password_among_the_options_is_taken_out_too(address, shown):
    assert addresses.without_password(address) == shown


@pytest.fixture
def store(tmp_path):
    (database := SQLite(tmp_path)).execute(
        None,
        "CREATE TABLE konomi_store AS SELECT 'abc' AS id, 1 AS version, 9 AS sequence",
        "CREATE TABLE konomi_events (sequence, user_id, item_id, rating, event, timestamp)",
        "INSERT INTO konomi_events VALUES (1, '1', '30', NULL, NULL, 5e6), (2, '2', '20', 2, NULL, 6e6)",
        "CREATE TABLE konomi_items (sequence, item_id, attributes)",
        """INSERT INTO konomi_items VALUES (3, '30', '{"name": "New"}'), (4, '10', '{"price": 9}')""",
        f"CREATE TABLE konomi_deleted_users AS SELECT '{user_hash('2')}' AS user_hash",
    )
    return database.path


def test_a_store_adds_its_events_and_items_and_removes_deleted_users(store, rows):
    table = {"user": [1, 2, 3], "item": [10, 10, 20], "rating": [5, 4, 1], "ts": [1, 2, 3]}
    items, users = {"item": [10, 20], "name": ["A", "B"], "price": [1, 2]}, {"user": [1, 2], "age": [30, 40]}
    log = konomi.load([konomi.load(table, items=items), store], users=users)
    assert rows(log) == [(1, 10, 5, 1), (3, 20, 1, 3), (1, 30, 4, 5), (2, 20, 2, 6)]
    assert (log.item_names.to_list(), log.item_attributes["price"].to_list()) == (["A", "B", "New"], [9, 2, None])
    assert (log.stores, log.user_attributes["age"].to_list()) == ({"abc": 9}, [30, None, None])


def test_a_store_does_not_hide_the_log_in_its_database(store):
    SQLite(store.parent).execute(None, "CREATE TABLE orders AS SELECT '7' AS customer_id, '10' AS sku")
    with pytest.raises(konomi.KonomiError, match="--table orders, and give the address a second time"):
        konomi.load(store)
    assert len(konomi.load(store, table="orders")) == 1
    assert len(konomi.load([store, store], table="orders")) == 3


def test_a_stored_dislike_is_no_top_rating(store, saved):
    SQLite(store.parent).execute(None, "UPDATE konomi_events SET event = 'dislike' WHERE sequence = 1")
    log = konomi.load([saved("user,item,rating\n1,10,5\n3,10,1\n"), store])
    assert (log.values.tolist(), log.dismissed.rows()) == ([5, 1, 2], [("1", "30")])


def test_a_store_follows_the_form_of_the_log(store, saved, rows):
    log = konomi.load(
        [saved("who,what,event,step\n1,a,buy,7\n"), store], user_column="who", item_column="what", event_weights="buy=5"
    )
    assert (rows(log), log.clock) == ([("1", "a", 5, 7), ("1", "30", 1, 8), ("2", "20", 2, 9)], False)
    assert konomi.load([saved("user,item\n1,a\n"), store]).times is None
    assert len(konomi.load(store)) == 2
