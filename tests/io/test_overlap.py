"""An event that is both in the store and in the orders counts once."""

from contextlib import closing
from datetime import datetime

import numpy as np
import pytest
from databases import postgres  # noqa: F401
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from typer.testing import CliRunner

import konomi
from konomi.cli import app
from konomi.data.times import DAY
from konomi.io.overlap import SLACK, among_rows
from konomi.recommender.incoming import microseconds
from konomi.server.store import Event, Store


def event(time, kind="purchase", user="1", item="a", rating=None):
    return Event(user, item, rating, kind, microseconds(datetime.fromisoformat(f"2024-03-{time}")), dated=False)


@pytest.fixture
def stored(tmp_path):
    def store(*events, address=str(tmp_path / "events.db"), deleted=None):
        with closing(Store(address)) as opened:
            if deleted:
                opened.delete_user(deleted)
            opened.add_events([events])
        return address

    return store


@pytest.mark.parametrize("step", [DAY, DAY // 24 + 1], ids=["dates", "times"])
def test_as_many_are_matched_as_can_be(step):
    rng = np.random.default_rng(0)
    for _ in range(50):
        keys, row_keys = rng.integers(4, size=20), rng.integers(5, size=15)
        times, row_times = rng.integers(5 * DAY, size=20), rng.integers(1, 5 * DAY // step, size=15) * step
        late = times[:, None] - row_times
        fits = (keys[:, None] == row_keys) & (late >= -SLACK) & (late <= SLACK + (DAY if step == DAY else 0))
        found = among_rows(keys, times, row_keys, row_times)
        assert found.sum() == (maximum_bipartite_matching(csr_array(fits)) >= 0).sum()
        assert found.sum() == (maximum_bipartite_matching(csr_array(fits[found])) >= 0).sum()


@pytest.mark.parametrize(
    "times",
    [
        ["2024-03-01 22:00:00", "2024-03-02 22:00:00"],
        ["2024-03-02 07:00:00", "2024-03-03 07:00:00"],
        ["2024-03-01 14:00:00", "2024-03-02 14:00:00"],
        ["2024-03-01", "2024-03-02"],
        ["2024-03-02", "2024-03-03"],
    ],
    ids=["UTC", "Tokyo", "Seattle", "dates", "dates in Tokyo"],
)
def test_a_purchase_in_both_counts_once_and_the_next_days_stays(saved, stored, times):
    orders = saved("user,item,time\n" + "".join(f"1,a,{time}\n" for time in times))
    sent = [event("01 22:00:03"), event("02 22:05:00", None), event("03 22:00:00")]
    log = konomi.load([orders, stored(*sent)])
    assert log.times.tolist() == [*konomi.load(orders).times, sent[2].timestamp]
    assert any(note.startswith("Counted once: 2 events") for note in log.notes)


@pytest.mark.parametrize(
    "other", [event("01 10:00", "view"), event("01 10:00", user="2"), event("01 10:00", item="b"), event("02 10:00")]
)
def test_another_kind_user_item_or_day_is_another_event(saved, stored, other):
    log = konomi.load([saved("user,item,time\n1,a,2024-03-01 10:00\n2,b,2024-03-01 10:00\n"), stored(other)])
    assert len(log) == 3 and not any("Counted once" in note for note in log.notes)


def test_a_return_in_both_cancels_one_purchase(saved, stored):
    orders = saved("user,item,quantity,time\n1,a,1,2024-02-01\n1,a,1,2024-03-01\n1,a,-1,2024-03-05\n")
    log = konomi.load([orders, stored(event("01 10:00", "Bought"), event("05 10:00", "refund"))])
    assert log.times.tolist() == [microseconds(datetime(2024, 2, 1))]


def test_a_deleted_users_row_does_not_take_their_new_event_with_it(saved, stored, rows):
    orders = saved("user,item,time\n1,a,2024-03-01\n2,a,2024-03-01\n")
    assert [row[0] for row in rows(konomi.load([orders, stored(event("01 10:00"), deleted="1")]))] == ["2", "1"]


def test_without_times_each_row_answers_for_one_event(saved, stored):
    assert len(konomi.load([saved("user,item\n1,a\n2,a\n"), stored(event("01 10:00"), event("09 10:00"))])) == 3


def test_a_rating_in_both_counts_once_and_a_changed_one_is_still_the_latest(saved, stored, rows):
    ratings = saved("user,item,rating,time\n1,a,3,2024-03-01\n1,b,4,2024-03-01\n1,c,1,2024-03-01\n")
    sent = [("09:00", "a", 5), ("10:00", "a", 3), ("11:00", "b", 4), ("12:00", "c", 2)]
    log = konomi.load([ratings, stored(*(event(f"01 {time}", None, "1", *rest) for time, *rest in sent))])
    assert [row[1:3] for row in rows(log)[3:]] == [("a", 5), ("a", 3), ("c", 2)]


def test_a_store_in_the_shops_own_database_is_never_taken_for_its_orders(postgres, stored, tmp_path):  # noqa: F811
    postgres.execute(
        shop := postgres.new_database(),
        "CREATE TABLE orders AS SELECT n AS id, n AS customer_id, timestamp '2024-03-01 19:00' AS created_at "
        "FROM generate_series(1, 3) AS n",
        "CREATE TABLE order_items AS SELECT id AS order_id, text 'a' AS sku FROM orders",
    )
    stored(event("01 10:00"), event("01 11:00", item="b"), address=shop, deleted="3")
    query = "SELECT customer_id, sku, created_at FROM orders JOIN order_items ON order_id = id"
    for sources in (shop, [shop, shop]):
        with pytest.raises(konomi.KonomiError, match=r"order_items, orders.*--query.*--table konomi_events"):
            konomi.load(sources)
    alone, orders = konomi.load(shop, table="konomi_events"), konomi.load(shop, query=query)
    assert (len(alone), len(alone.stores), len(orders)) == (2, 1, 3)
    assert any("event store, which is not read" in note for note in orders.notes)
    assert len(konomi.load([stored(event("09 10:00")), shop], query=query)) == 4

    out = tmp_path / "shop.konomi"
    done = CliRunner().invoke(app, ["train", shop, shop, "--query", query, "--model", "popular", "--out", str(out)])
    assert done.exit_code == 0 and "Counted once: 1 event" in done.output and "not read" not in done.output
    info = konomi.load_model(out).info
    assert (info["rows"], info["users"], info["stores"]) == (3, 2, alone.stores)
