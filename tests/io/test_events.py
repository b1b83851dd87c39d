"""Order, sessions, kinds of event, returns and strays."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import konomi
from konomi import KonomiError
from konomi.data.interactions import LeftOut
from konomi.data.summary import facts, summarize
from konomi.data.times import STEP
from konomi.io.events import cancelled
from konomi.io.load import given_test, load_test


def kinds(log):
    return [list(log.event_weights)[number] for number in log.event_types]


def test_a_plainly_named_order_stands_in_for_times(read):
    log = read("user,item,position\n1,a,2\n1,b,1.5\n")
    assert (log.clock, (log.times / STEP).tolist()) == (False, [2, 1.5])
    shown = dict(facts(summarize(log)))
    assert shown["Order"] == "1.5 to 2" and "Times" not in shown and "column position" in " ".join(log.notes)
    assert read("user,item,position,date\n1,a,2,2024-01-31\n").clock
    assert read("user,item,position\n1,a,2\n", order_column="none").times is None


def test_the_files_order_runs_on_through_later_files_and_the_test_set(saved):
    log = konomi.load([saved("1 a\n1 b\n"), saved("2 a\n", "more.txt")], order_column="row")
    test = load_test(saved("7 a\n7 b\n", "test.txt"), log)
    assert ((log.times // STEP).tolist(), (test.times // STEP).tolist(), test.clock) == ([1, 2, 3], [4, 5], False)


def test_a_test_set_takes_the_order_column_of_the_log(read, saved):
    log = read("user,item,nth\n1,a,1\n1,b,2\n", order_column="nth")
    assert (load_test(saved("user,item,nth\n2,a,9\n2,b,8\n", "t.csv"), log).times // STEP).tolist() == [9, 8]
    with pytest.raises(KonomiError, match="shares no user"):
        load_test(saved("user,item\n2,a\n", "t.csv"), read("user,item\n1,a\n"))


def test_a_folder_of_train_test_and_items_loads_its_train(saved):
    saved("user,item\n1,b\n", "set/test.csv"), saved("item,name\na,Mug\n", "set/items.csv")
    folder = saved("user,item\n1,a\n", "set/train.csv").parent
    assert (len(konomi.load(folder)), konomi.load(folder).item_names.to_list()) == (1, ["Mug"])
    assert (given_test(folder), given_test("demo")) == (folder / "test.csv", None)


def test_sessions_are_each_users_own(read):
    log = read("user,item,visit_id\n1,a,1\n1,b,1\n2,a,1\n2,b,\n,c,7\n")
    assert (log.sessions.tolist(), log.user_ids.to_list()) == ([0, 0, 1, -1], ["1", "2"])
    assert read("user,item,transaction_id\n1,a,1\n1,b,2\n").sessions is None


def test_with_no_user_column_the_session_is_the_user(read, rows):
    log = read("order_id,sku\n5,a\n5,b\n6,a\n")
    assert ([row[0] for row in rows(log)], log.sessions.tolist()) == (["5", "5", "6"], [0, 0, 1])


@pytest.mark.parametrize(
    ("kind", "weights"),
    [("Dislike", None), ("not_interested", "like=2,not_interested=0"), ("meh", "meh=seen"), ("meh", "like=1,meh=-3")],
)
def test_what_was_seen_and_not_liked_is_set_apart(read, kind, weights):
    log = read(f"feedback_type,user,item\nlike,1,a\n{kind},1,b\n{kind},2,a\n", event_weights=weights)
    assert (kinds(log), log.dismissed.rows(), log.left_out[0].rows) == (["like"], [("1", "b"), ("2", "a")], 2)
    assert (log.event_weights[kind.lower()], log.weighted) == (-1, "like" in (weights or ""))


def test_a_loaded_log_can_be_weighed_again(read):
    log = read("user,item,event\n1,a,view\n1,b,buy\n1,c,hide\n2,a,view\n", event_weights="view=2,buy=6")
    assert konomi.load(log, event_weights="view=1,buy=9").values.tolist() == [1, 9, 1]
    fewer = konomi.load(log, drop_items="a")
    assert (fewer.values.tolist(), kinds(fewer), fewer.dismissed.height) == ([6], ["buy"], 1)


def test_a_refund_cancels_the_purchase_and_not_the_view(read):
    log = read("user,item,event,ts\n1,a,refund,30\n1,a,view,10\n1,a,purchase,20\n1,a,purchase,40\n2,a,purchase,20\n")
    assert (kinds(log), (log.times // 10**6).tolist()) == (["view", "purchase", "purchase"], [10, 40, 20])


def test_a_file_of_returns_cancels_in_a_file_of_orders(saved, rows):
    files = [saved("user,item\n1,a\n1,b\n", "orders.csv"), saved("user,item\n1,a\n", "returns.csv")]
    assert rows(konomi.load(files)) == [("1", "b", 1)]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-4, 4).filter(bool)), min_size=1, max_size=14))
def test_returns_take_back_the_latest_purchases(lines):
    left = [units for _, units in lines]
    for row, (pair, units) in enumerate(lines):
        for earlier in reversed(range(row)):
            if units < 0 and lines[earlier][0] == pair and left[earlier] > 0:
                taken = min(left[earlier], -units)
                left[earlier], units = left[earlier] - taken, units + taken
    pairs, units = np.array(lines).T
    assert cancelled(pairs, None, units).tolist() == [remainder == 0 for remainder in left]


def test_a_bulk_purchase_counts_once_unless_its_column_is_named(read):
    text = "user,item,qty\n1,petrol,900\n1,petrol,-5\n1,tea,1\n"
    assert read(text).values.tolist() == [1, 1]
    assert read(text, rating_column="qty").values.tolist() == [900, 1]
    assert read(text.replace("qty", "plays")).values.tolist() == [900, 1]


def test_fees_are_pointed_out_with_the_option_that_drops_them(read):
    text = "user,sku,title\n1,P1,Next day delivery\n2,P1,Next day delivery\n1,C,Carriage clock\n2,F,Card fee\n"
    assert read(text).notes[-1].endswith("--drop-items P1,F")
    assert "--drop-items" not in read(text, drop_items="P1,F").notes[-1]


def test_a_filtered_log_carries_the_unfiltered_one(read):
    items = {"item": ["a", "b"], "price": [1, 2]}
    log = read("user,item\n1,a\n2,a\n3,b\n", min_item_rows=2, items=items)
    assert (len(log), len(log.unfiltered), log.min_rows) == (2, 3, (0, 2))
    assert log.left_out == (LeftOut("item has fewer than 2 rows", 1, "line 4"),)
    assert log.unfiltered.item_attributes["price"].to_list() == [1, 2]


def steady(n=3000):
    rng = np.random.default_rng(0)
    columns = {"user": np.arange(n) % 100, "item": rng.integers(0, 50, n), "rating": rng.choice([1, 2, 3, 4, 4, 5], n)}
    return pl.DataFrame(columns | {"timestamp": 1_700_000_000 + rng.integers(0, 10**7, n)})


@pytest.mark.parametrize("stray", [10, 99, 4500, -3])
@pytest.mark.parametrize("header", [True, False])
def test_a_stray_rating_is_left_out_and_named(read, stray, header):
    table = steady()
    table[7, "rating"] = stray
    log = read(table.write_csv(include_header=header))
    assert (log.kind, log.scale) == ("ratings", (1, 5))
    assert log.left_out == (LeftOut("rating is off the usual scale of 1 to 5", 1, f"line {8 + header}"),)


def test_a_stray_time_and_a_crawler_are_kept_and_named():
    crawler = steady(2000).with_columns(user=pl.lit(31337, pl.Int64))
    table = pl.concat([steady(), crawler])
    table[7, "timestamp"] = 4_070_908_800
    log = konomi.load(table)
    notes = " ".join(log.notes)
    assert len(log) == 5000 and "row 8: 2099-01-01" in notes and "1 user with 2,000 rows" in notes
    assert "31337" not in notes and summarize(log)["time"]["last"] < "2025"


@pytest.mark.parametrize("users", [["person0@x.example", "person1@x.example"], ["ann", "bob"]])
def test_a_row_of_data_is_no_header_though_it_says_like(read, saved, users):
    about = saved(f"{users[0]},student\n{users[1]},cook\n", "users.csv")
    log = read(f"{users[0]},S0,like\n{users[1]},S1,view\n", user_column=1, item_column=2, users=about)
    assert (len(log), log.user_attributes.to_series().to_list()) == (2, ["student", "cook"])
    assert users[0] not in str(summarize(log))


@pytest.mark.parametrize("name", ["beauty", "sports", "diginetica", "gowalla", "tafeng"])
def test_the_papers_splits_load_from_their_folders(real_data, name):
    log = konomi.load(folder := real_data / "benchmarks" / name)
    assert (log.left_out, log.times is None or not log.clock) == ((), True)
    if test := given_test(folder):
        assert load_test(test, log).clock == log.clock


def test_loaded_logs_join_into_one():
    first, second = (konomi.load(half) for half in steady().iter_slices(1500))
    both, whole = konomi.load([first, second]), konomi.load(steady())
    assert (both.kind, both.values.tolist(), both.items.tolist()) == (
        "ratings",
        whole.values.tolist(),
        whole.items.tolist(),
    )


def test_page_views_need_no_options(saved):
    log = konomi.load(saved("visit_id,url,viewed_at\nv1,/a,2024-05-01\nv1,/b,2024-05-02\nv2,/a,2024-05-03\n"))
    assert (log.user_ids.to_list(), log.item_ids.to_list()) == (["v1", "v2"], ["/a", "/b"])


def test_a_note_says_how_to_keep_guests(saved):
    orders = saved("customer,sku,order id\nann,a,1\nann,b,1\n,a,2\n,c,2\n")
    assert "add --session-column 'order id'." in " ".join(konomi.load(orders).notes)
    kept = konomi.load(orders, session_column="order id")
    assert len(kept) == 4 and "--session-column" not in " ".join(kept.notes)
