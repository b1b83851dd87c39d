"""Events, lists and items that are read for a model."""

from datetime import date

import polars as pl
import pytest

from konomi import KonomiError
from konomi.data.times import STEP
from konomi.io.tables import read_events, read_items, read_lists


def test_events_keep_every_row_in_order():
    given = [{"item_id": 7, "event": "View", "timestamp": "1970-01-02"}, {"item_id": 3, "rating": 4.5}]
    assert read_events(given).to_dict(as_series=False) == {
        "item_id": [7, 3],
        "rating": [None, 4.5],
        "time": [86_400 * 10**6, None],
        "event": ["view", None],
    }
    assert read_events([{"item_id": "a"}]).rows() == [("a",)]
    assert read_events([]).is_empty()


def test_events_without_a_clock_give_their_order(saved):
    file = saved("user,item,step,order_id,qty\n1,a,3,9,12\n,b,4,9,-2\n")
    assert read_events(file, clock=False).rows() == [
        ("1", "a", 1, 12, 3 * STEP, "9"),
        (None, "b", -1, -2, 4 * STEP, "9"),
    ]
    assert "time" not in read_events(file).columns


@pytest.mark.parametrize(
    "text",
    [
        "user_id,rank,item_id,score,source\n1,2,b,9,model\n2,1,a,0,model\n1,1,c,,fallback\n",
        "user,item,score\n1,b,0.1\n2,a,5\n1,c,0.7\n1,c,0\n",
        "user,item\n1,c\n2,a\n1,b\n",
        "1,b,2\n2,a,1\n1,c,1\n",
        "1,b,0.2\n2,a,1\n1,c,3\n",
    ],
)
def test_lists_are_ordered_by_rank_or_score_or_the_file(saved, text):
    assert read_lists(saved(text)).rows() == [("1", "c", 1), ("1", "b", 2), ("2", "a", 1)]


def test_a_list_with_a_blank_item_is_refused(saved):
    with pytest.raises(KonomiError, match="line 3: the item is blank"):
        read_lists(saved("user,item\n1,a\n1,\n"))


def test_items_keep_their_dates_and_descriptions(saved):
    ids, names, attributes = read_items(saved("id,title,description,out\n7,Mug,Blue | big,2020-01-31\n7,Again,,\n"))
    assert (ids.to_list(), names.to_list()) == (["7"], ["Mug"])
    assert attributes.rows() == [("Blue | big", date(2020, 1, 31))]
    assert read_items(pl.DataFrame({"item_id": [1]}))[1:] == (None, None)


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "inf", "$"])
def test_a_failed_formula_among_a_few_numbers_is_a_blank(saved, cell):
    attributes = read_items(saved(f"item,price\na,4.5\nb,{cell}\nc,12\n"))[2]
    assert attributes["price"].to_list() == [4.5, None, 12]


def test_lists_with_unknown_columns_are_not_told_to_use_the_logs_options(saved):
    with pytest.raises(KonomiError, match="Call them user_id and item_id"):
        read_lists(saved("acct,thing,score\nu1,B2,2\n"))
