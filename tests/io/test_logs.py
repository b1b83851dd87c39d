"""What the rows mean: their kind, their ids, and which are left out."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import konomi
from konomi import KonomiError
from konomi.data.ids import index
from konomi.data.interactions import LeftOut
from konomi.io.load import load_test

SHOP = """InvoiceNo,StockCode,Description,Quantity,CustomerID
1,A,Mug,2,17850.0
1,POST,Postage,1,17850.0
2,A,damaged,1,
2,B,Pen,3,
C3,A,Mug,-2,17850.0
4,B,Pen,,12.0
5,A,Mug,1,12.0
6,,,1,12.0
"""
PLAYS = [1, 1, 2, 3, 5, 40, 900, 350_000]


def with_values(name, values):
    return (f"user,item,{name}\n" if name else "") + "".join(f"{n},1,{value}\n" for n, value in enumerate(values))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("rating", [0, 0, 0], "ratings"),
        ("rating", [0, 0, 1], "ratings"),
        ("rating", [-10, 0, 9.37], "ratings"),
        ("quantity", [1, 2, 3], "events"),
        ("value", PLAYS, "events"),
        ("rating", [*range(1, 30), 350_000], "events"),
        ("score", [1, 3, 4.5, 5], "ratings"),
        (None, [1, 2, 4, 5], "ratings"),
        (None, [1, 1, 1], "events"),
        (None, PLAYS, "events"),
    ],
)
def test_the_name_or_else_the_values_tell_the_kind(read, name, values, kind):
    log = read(with_values(name, values))
    assert log.kind == kind
    assert log.values.tolist() == pytest.approx(values)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        (None, [0, 0, 0, 5, 8], "--unrated 0"),
        ("rating", [0] * 9 + [5, 6, 7, 8, 9], "--unrated 0"),
        ("rating", [1, 2, 5, 99], "--unrated 99"),
        ("rating", [-1, 7, 8, 10], "--unrated -1"),
        ("rating", [1, 2, 5, 4, 4500], "4500 at line 6"),
        (None, [0.3, 7.1, 2.25], "--kind"),
        (None, [1] * 90 + [2] * 15 + [3] * 5, "--kind"),
    ],
)
def test_values_that_could_be_either_raise_a_question(read, name, values, message):
    with pytest.raises(KonomiError, match=message):
        read(with_values(name, values))
    assert read(with_values(name, values), kind="ratings").values.tolist() == pytest.approx(values)


def test_blank_and_unrated_values_are_counted(read):
    log = read(with_values("rating", [4, "", "NaN", "n/a", 0, 2]), unrated=0)
    assert log.values.tolist() == [4, 2]
    assert log.left_out == (LeftOut("not rated (0)", 1, "line 6"), LeftOut("no rating", 3, "line 3"))


def test_a_shop_log_accounts_for_every_row(read, rows):
    log = read(SHOP, drop_items="POST")
    assert rows(log) == [("12", "A", 1)]
    assert [(out.reason.split(",")[0], out.rows, out.first) for out in log.left_out] == [
        ("no user", 2, "line 4"),
        ("no item", 1, "line 9"),
        ("item is in --drop-items", 1, "line 3"),
        ("no count", 1, "line 7"),
        ("negative count", 1, "line 6"),
        ("purchase was returned in full", 1, "line 2"),
    ]
    assert (log.item_names.to_list(), log.item_attributes) == (["Mug"], None)
    assert "user = CustomerID, item = StockCode, value = Quantity" in log.notes[0]


def test_a_session_column_keeps_anonymous_rows_apart_from_users(read, rows):
    assert rows(read(SHOP, session_column="InvoiceNo"))[1:3] == [("session:2", "A", 1), ("session:2", "B", 1)]


def test_na_is_a_blank_among_codes_and_a_name_among_words(read, rows):
    assert rows(read("user,item\nC1,None\nNA,Abba\nC2,NA\n")) == [("C1", "None", 1), ("C2", "NA", 1)]


def test_event_weights_multiply_counts(read):
    text = "user,item,event,count\n1,a,view,\n1,a,Purchase,2\n1,b,remove,1\n"
    log = read(text, event_weights="view=1,purchase=5,remove=0")
    assert (log.values.tolist(), log.left_out[0].reason) == ([1, 10], "event has weight 0")
    assert "purchase, remove and view count alike" in " ".join(read(text).notes)
    with pytest.raises(KonomiError, match="does not name: remove"):
        read(text, event_weights={"view": 1, "purchase": 5})


def test_files_of_one_kind_of_event_each_are_weighed_by_name(saved, rows):
    files = [saved("visitorid,itemid\n1,a\n,b\n", "views.csv"), saved("itemid,visitorid\nb,2\n", "add_to_cart.csv")]
    log = konomi.load(files, event_weights="view=1,cart=3")
    assert rows(log) == [("1", "a", 1), ("2", "b", 3)]
    assert log.left_out[0].first == "views.csv, line 3"


@pytest.mark.parametrize(
    ("other", "message"), [("user,item,rating\n1,2,3\n", "b.csv has no times"), ("user,item,qty\n1,2,3\n", "mix")]
)
def test_files_that_disagree_are_not_joined(saved, other, message):
    with pytest.raises(KonomiError, match=message):
        konomi.load([saved("user,item,rating,date\n1,2,3,2024-01-02\n"), saved(other, "b.csv")])


def test_minimum_counts_hold_for_what_is_left(read, rows):
    log = read("user,item\n1,a\n1,b\n2,a\n2,b\n3,b\n3,c\n", min_user_rows=2, min_item_rows=2)
    assert [row[:2] for row in rows(log)] == [("1", "a"), ("1", "b"), ("2", "a"), ("2", "b")]
    assert (sum(out.rows for out in log.left_out), log.item_ids.to_list()) == (2, ["a", "b"])


def test_a_loaded_log_comes_back_as_it_is_or_filtered(read, rows):
    log = read(SHOP)
    assert konomi.load(log) is log
    fewer = konomi.load(log, drop_items=["A"])
    assert (rows(fewer), fewer.item_names[int(fewer.items[0])]) == ([("17850", "POST", 1)], "Postage")


GRIDS = {
    "labels": (",a,b\nann,5,\nbob,1,3\n", {"wide": "users"}),
    "marker": ("user;a;b\nann;5;99\nbob;1;3\n", {"wide": "users", "unrated": 99}),
    "items as rows": ("name,ann,bob\na,5,1\nb,NA,3\n", {"wide": "items"}),
    "a column to skip": ("user,age,a,b\nann,30,5,\nbob,41,1,3\n", {"wide": "users", "skip_columns": 1}),
}


@pytest.mark.parametrize("grid", GRIDS)
def test_a_grid_reads_either_way_round(read, rows, grid):
    text, options = GRIDS[grid]
    assert sorted(rows(read(text, **options))) == [("ann", "a", 5), ("bob", "a", 1), ("bob", "b", 3)]


def test_a_grid_without_labels_is_numbered_and_its_count_column_is_no_item(read, rows):
    log = read("2,-9.5,0,99\n1,99,99,3.25\n" * 10, wide="users", unrated=99)
    assert (log.kind, rows(log)[:3]) == ("ratings", [("1", "1", -9.5), ("1", "2", 0), ("2", "3", 3.25)])


def test_test_rows_take_the_kind_of_the_training_log(read, saved):
    train = read(with_values(None, [1, 2, 4, 5]))
    assert load_test(saved("0,1,5\n", "test.csv"), train, min_user_rows=3).kind == "ratings"
    with pytest.raises(KonomiError, match="shares no item"):
        load_test(saved("x,y,5\n", "test.csv"), train)


@given(st.lists(st.none() | st.integers(-5, 9) | st.sampled_from([2**40, -(2**63), 2**63 - 1]), max_size=30))
def test_integers_and_their_text_are_indexed_alike(values):
    column = pl.Series(values, dtype=pl.Int64)
    (ids, rows), (texts, text_rows) = index(column), index(column.cast(pl.String))
    assert ids.to_list() == sorted(set(values) - {None}) == [int(text) for text in texts]
    assert [None if row < 0 else ids[row] for row in rows.tolist()] == values
    assert rows.dtype == np.int32 and rows.tolist() == text_rows.tolist()


def test_dislikes_are_not_taken_for_events(read):
    log = read("Export\nuser,item,liked\n1,2,True\n1,3,False\n2,3,True\n")
    assert (log.kind, log.values.tolist()) == ("ratings", [1, 0, 1])
    assert log.notes[0] == "log.csv (below 1 title row): user = user, item = item, value = liked."
