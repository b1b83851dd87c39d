"""The store itself, on SQLite and on PostgreSQL."""

import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from databases import postgres  # noqa: F401

import konomi
from konomi import KonomiError
from konomi.io.store import read_store
from konomi.server import store as module
from konomi.server.store import Event, Store, StoreDown


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "events.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(address):
    with closing(Store(address)) as opened:
        yield opened


def event(user, item, event_id=None):
    return Event(user, item, None, None, 1_000_000, event_id=event_id)


def items_of(store, *users, after=0):
    return [each.item_id for each in store.fresh(users, after)[1]]


def read(store):
    with store._reader.connect() as connection:
        return read_store(lambda query: pl.read_database(query, connection))


def test_an_event_id_counts_once_within_and_across_batches(store):
    batches = [[event("a", "1", "x"), event("a", "2", "x"), event("a", "3")], [event("a", "4", "x"), event("a", "3")]]
    assert store.add_events(batches) == [2, 1]
    assert store.add_events([[event("b", "5", "x")], []]) == [0, 0]
    assert items_of(store, "a") == items_of(store, "a", "b") == ["1", "3", "3"]
    assert items_of(store) == items_of(store, "b") == []


def test_a_batch_that_fails_midway_leaves_nothing_and_names_no_one(store):
    with pytest.raises(StoreDown) as caught:
        store.add_events([[event("secret", "1"), event("secret", None)]])
    assert "secret" not in str(caught.value) and items_of(store, "secret") == []
    assert store.add_events([[event("secret", "1")]]) == [1]


def test_asking_for_an_id_that_cannot_be_stored_is_no_outage(store):
    store.add_events([[event("a", "1")]])
    assert (items_of(store, "a\0"), items_of(store, "a\0", "a")) == ([], ["1"])


def test_text_comes_back_as_it_was(store):
    odd = [Event(text, text, 4.5, text, -5) for text in ["007", "\\N", "a\tb\nc\\", "'; --", "好み😀" * 150]]
    store.add_events([odd])
    assert store.fresh([each.user_id for each in odd], 0)[1] == odd


def test_servers_that_start_and_write_together_share_one_order(address):
    def write(name):
        with closing(Store(address)) as store:
            seen = [(store.add_events([[event("a", f"{name}{n}", str(n))]])[0], read(store)) for n in range(15)]
            return store.id, seen

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(write, "xyz"))
    assert sum(stored for _, seen in results for stored, _ in seen) == 15
    with closing(Store(address)) as store:
        for store_id, seen in results:
            for _, then in seen:  # what training read then, and what the server adds to it, is everything once
                assert then.events["item_id"].to_list() + items_of(store, "a", after=then.sequence) == items_of(
                    store, "a"
                )
            assert store_id == store.id


def test_a_list_reads_only_a_crawlers_latest_events(store):
    store.add_events([[event("a", "first"), *(event("crawler", str(n)) for n in range(module.MAX_FRESH + 2))]])
    latest = [str(n) for n in range(2, module.MAX_FRESH + 2)]
    assert items_of(store, "crawler") == latest and items_of(store, "crawler", "a") == ["first", *latest]


def test_changes_of_an_item_add_up(store):
    store.change_items([("1", None, {"name": "Mug", "price": 3, "tags": "red"}), ("2", False, {})])
    before = store.changes(0).revision
    store.change_items([("1", False, {}), ("1", None, {"price": 2.5}), ("3", None, {"tags": ["a", 1]})])
    changes = store.changes(before)
    assert store.fresh([], 0)[0] == changes.revision > before
    assert {name: item.available for name, item in changes.items.items()} == {"1": False, "3": None}
    assert sorted(read(store).items.rows()) == [("1", "Mug", 2.5, ["red"]), ("3", None, None, ["a", "1"])]


def test_a_deleted_user_keeps_only_what_they_do_afterwards(store):
    store.add_events([[event("7", "1"), event("7", "2"), event("8", "1")]])
    assert store.delete_user("7") == 2 and store.delete_user("7") == 0
    store.add_events([[event("7", "3")]])
    stored = read(store)
    assert stored.events.drop("timestamp").rows() == [("8", "1"), ("7", "3")]
    assert stored.is_deleted(pl.Series([7, 8, None])).to_list() == [True, False, False]


def test_a_stores_kinds_of_event_leave_a_plain_logs_returns_in_force(tmp_path):
    rows = [("a", "mug", 2, 1), ("a", "mug", -2, 2), ("a", "pen", 1, 3), ("b", "pen", 1, 4), ("b", "mug", 1, 5)]
    orders = pl.DataFrame(rows, ["user_id", "item_id", "quantity", "timestamp"], orient="row")
    orders.with_columns(pl.col("timestamp") + 1_700_000_000).write_csv(tmp_path / "orders.csv")
    with closing(Store(path := str(tmp_path / "events.db"))) as store:
        later = 1_700_000_009_000_000
        store.add_events([[Event("b", "ink", None, "purchase", later), Event("b", "mug", None, "return", later)]])
    log = konomi.load([tmp_path / "orders.csv", path])
    kept = sorted(zip(log.user_ids.gather(log.users), log.item_ids.gather(log.items), strict=True))
    assert kept == [("a", "pen"), ("b", "ink"), ("b", "pen")]


@pytest.mark.parametrize("deleted", ["Ann@shop.test", "ann@shop.test"])
@pytest.mark.parametrize("spellings", [["Ann@shop.test"], ["Ann@shop.test", "ann@shop.test"]])
def test_a_deleted_address_is_left_out_of_training_in_either_case(tmp_path, deleted, spellings):
    with closing(Store(str(tmp_path / "events.db"))) as store:
        store.delete_user(deleted)
    orders = pl.DataFrame({"user_id": [*spellings, "bo@shop.test"], "item_id": "tea"})
    assert konomi.load([orders, tmp_path / "events.db"]).user_ids.to_list() == ["bo@shop.test"]


def test_orders_that_name_no_kind_weigh_as_purchases_beside_a_store(tmp_path):
    with closing(Store(str(tmp_path / "events.db"))) as store:
        store.add_events([[event("a", "cup")._replace(event="view")]])
    orders = pl.DataFrame({"user_id": "a", "item_id": ["tea", "pot", "pot"], "quantity": [2, 1, -1]})
    log = konomi.load([orders, tmp_path / "events.db"], event_weights={"view": 1, "purchase": 5})
    assert dict(zip(log.item_ids.gather(log.items), log.values.tolist(), strict=True)) == {"tea": 5, "cup": 1}


def test_an_sqlite_store_is_private_and_keeps_no_trace_of_a_deleted_user(tmp_path):
    with closing(Store(str(path := tmp_path / "events.db"))) as store:
        store.add_events([[event("ann@example.org", "1")]])
        store.delete_user("ann@example.org")
    assert not any(b"ann@" in each.read_bytes() for each in tmp_path.iterdir())
    assert os.name == "nt" or path.stat().st_mode & 0o077 == 0


def test_a_store_restored_from_a_backup_does_not_reuse_numbers(tmp_path):
    Store(path := str(tmp_path / "events.db")).close()
    shutil.copyfile(path, backup := str(tmp_path / "backup.db"))
    with closing(Store(path)) as store, closing(Store(backup)) as restored:
        store.add_events([[event("a", "1")] * 5])
        trained_up_to = read(store).sequence
        restored.add_events([[event("a", "2")]])
        assert items_of(restored, "a", after=trained_up_to) == ["2"]


def test_other_files_are_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text("user,item\n" * 100)
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.execute("CREATE TABLE orders (id)")
    for name, words in [("log.csv", "not a database"), ("shop.db", "a file of its own")]:
        before = Path(name).read_bytes()
        with pytest.raises(KonomiError, match=words):
            Store(name)
        assert Path(name).read_bytes() == before


def test_no_message_holds_a_password(postgres):  # noqa: F811
    place = f"127.0.0.1:{postgres.port}/shop"
    for address in [
        f"postgresql://konomi:hunter2@{place}",
        f"postgresql://konomi@{place}?password=hunter2",
        f"postgresql://konomi:a@hunter2@{place}",
        f"mysql://konomi:hunter2@{place}",
        f"jdbc:postgresql://konomi:hunter2@{place}",
        f"postgresql:/konomi:hunter2@{place}",
    ]:
        with pytest.raises(KonomiError) as caught:
            Store(address)
        assert "hunter2" not in str(caught.value)


def test_connections_that_broke_while_idle_are_replaced(postgres):  # noqa: F811
    with closing(Store(postgres.new_database())) as store:
        assert items_of(store, "a") == []
        postgres.restart()
        assert store.add_events([[event("a", "1")]]) == [1] and items_of(store, "a") == ["1"]
