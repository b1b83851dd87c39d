"""Lists in a line or a cell, nested records, queries over files, and the field's own formats."""

import json
import uuid
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import konomi
from konomi import KonomiError

LISTS = {"u1": ["a1", "a2", "a3"], "u2": ["a2"], "u3": ["a3", "a1"]}
PAIRS = [(user, item) for user, items in LISTS.items() for item in items]
shared_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)


def lines(line, header=""):
    return header + "".join(line(user, items) + "\n" for user, items in LISTS.items())


def records(record):
    return lines(lambda user, items: json.dumps(record(user, items)))


FORMS = {
    "spaces": lines(lambda user, items: " ".join([user, *items])),
    "commas": lines(lambda user, items: ",".join([user, *items]) + ",\r"),
    "a colon": lines(lambda user, items: f"{user}: {' '.join(items)}", "user items\n"),
    "a tab, then spaces": lines(lambda user, items: f"{user}\t{' '.join(items)}"),
    "a cell with bars": lines(lambda user, items: f"{user},{'|'.join(items)}", "user_id,item_id\n"),
    "a cell with commas": lines(lambda user, items: f'{user},"{", ".join(items)}"', "customer,products\n"),
    "a Python list": lines(lambda user, items: f'{user},"{items}"', "user,history\n"),
    "a JSON list": records(lambda user, items: {"user": user, "item_ids": items}),
    "events": records(lambda user, items: {"session": user, "events": [{"aid": item} for item in items]}),
    "an order": records(
        lambda user, items: {"id": 1, "customer": {"id": user, "name": "A"}, "items": [{"id": item} for item in items]}
    ),
    "deep": records(lambda user, items: {"userId": user, "properties": {"products": [{"sku": one} for one in items]}}),
    "old mac": records(lambda user, items: {"user": user, "items": items}).replace("\n", "\r"),
    "a mapping": json.dumps(LISTS, indent=1),
    "a wrapper": json.dumps({"total": 6, "data": [{"user": user, "item": item} for user, item in PAIRS]}),
    "pandas' JSON": pd.DataFrame(PAIRS, columns=["user", "item"]).to_json(),
    "dictionaries": "\n".join(str({"user": user, "item": item, "x": {user: None}}) for user, item in PAIRS),
    "a field that varies": "\n".join(
        json.dumps({"user": user, "item": item, "x": [1, {"a": []}, [2], "b"][n % 4]})
        for n, (user, item) in enumerate(PAIRS)
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_lists_and_records_read_with_no_options(read, rows, form):
    log = read(FORMS[form])
    assert ([row[:2] for row in rows(log)], log.left_out) == (PAIRS, ())


def test_lists_side_by_side_are_one_event_each(tmp_path, rows):
    table = {
        "user": [1, 2, 3],
        "items": [[7, 8], [], [9]],
        "ratings": [[5, 1], [], [3]],
        "timestamps": [[1, 2], [], [3]],
    }
    pl.DataFrame(table).write_parquet(tmp_path / "log")
    log = konomi.load(tmp_path / "log")
    assert (rows(log), log.left_out[0].first) == ([(1, 7, 5, 1), (1, 8, 1, 2), (3, 9, 3, 3)], "row 2")


def test_a_users_several_lists_are_baskets(read):
    assert read("user,items\n1,a|b\n1,a|c\n").sessions.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "items", [["Toy Story 2", "Heat", "Up, Up"], ["12|3", "12|4", "13|3"], ["[REC]", "[x]", "[y]"]]
)
def test_titles_and_ids_with_parts_are_no_lists(read, rows, items):
    text = pl.DataFrame({"user": ["a", "b", "c"], "item": items}).write_csv()
    assert [row[1] for row in rows(read(text))] == items


def test_impressions_give_their_clicks_and_the_history_once(read, rows):
    text = "1\tU1\t1/2/1970 1:00:00 AM\tN1 N2\tN3-1 N4-0\n2\tU1\t1/2/1970 2:00:00 AM\tN1 N2\tN4-0 N5-1\n"
    expected = [("N1", 89_999), ("N2", 89_999), ("N3", 90_000), ("N5", 93_600)]
    for options in [{}, {"user_column": 2, "item_column": 5, "time_column": 3}]:
        assert [(item, time) for _, item, _, time in rows(read(text, **options))] == expected


def test_a_heading_is_the_item_of_the_rows_below_it(read, rows):
    text = "17:\n5,4,1970-01-02\n6,1,1970-01-02\n18:\n5,3,1970-01-02\n"
    assert [row[:3] for row in rows(read(text))] == [("5", "17", 4), ("6", "17", 1), ("5", "18", 3)]
    assert rows(read(text.replace("\n", "\r"))) == rows(read(text))
    with pytest.raises(KonomiError, match="line 5"):
        read(text.replace("5,3", "5,x"))


def test_atomic_files_are_read_whole(saved):
    saved("item_id:token\ttitle:token_seq\tgenre:token_seq\tprice:float\n1\tTop Hat\tComedy Musical\t2\n", "r/r.item")
    saved("user_id:token\tage:token\n7\t25\n", "r/r.user"), saved("head_id:token\n", "r/r.kg")
    log = konomi.load(saved("user_id:token\titem_id:token\n7\t1\n", "r/r.inter").parent)
    assert (log.item_names.to_list(), log.user_attributes.rows()) == (["Top Hat"], [("25",)])
    assert log.item_attributes.to_dicts() == [{"genre": ["Comedy", "Musical"], "price": 2}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("item\tgenre\n1\tx\n1\ty\n2\tx\n", [(["x", "y"],), (["x"],)]),
        ("1\tx\n2\tx\n1\ty\n", [(["x", "y"],), (["x"],)]),
        ("1 5\n1 6\n2 5\n", [(["5", "6"],), (["5"],)]),
        ("item,property,value\n1,tag,x\n1,price,3\n1,tag,y\n2,price,4\n", [(["x", "y"], 3), ([], 4)]),
        ("{'asin': '1', 'categories': [['x'], ['x', 'y']]}\n{'asin': '2'}\n", [(["x", "y"],), (None,)]),
    ],
)
def test_an_item_table_may_have_a_row_for_each_value(read, saved, text, expected):
    assert read("user,item\n1,1\n1,2\n", items=saved(text, "items.txt")).item_attributes.rows() == expected


def test_ids_match_though_zeros_or_capitals_were_lost(read):
    items, users = {"item": [108, 109], "name": ["A", "B"]}, {"email": ["ANN@x.example"], "age": [30]}
    log = read("email,item\nann@x.example,0108\nAnn@x.example,0109\n", items=items, users=users)
    assert (log.item_ids.to_list(), log.item_names.to_list()) == (["0108", "0109"], ["A", "B"])
    assert (log.user_ids.to_list(), log.user_attributes.rows()) == (["ann@x.example"], [(30,)])


def test_a_formula_that_guards_zeros_is_unwrapped(read):
    log = read('user,isbn\n1,"=""0100"""\n1,"="""""\n2,(not set)\n')
    assert (log.item_ids.to_list(), log.left_out[0].rows) == (["0100"], 2)


def test_a_query_joins_and_filters_files_without_altering_ids(saved, rows):
    files = [
        saved("order_id,sku,price\n1,007,2.5\n1,7,10\n2,7,NA\n", "lines.csv"),
        saved("order_id,user_id\n1,01\n2,1\n", "orders.csv"),
    ]
    query = "SELECT * FROM lines JOIN orders USING (order_id) WHERE price < 3 OR price IS NULL"
    log = konomi.load(files, query=query, items_query="SELECT sku, max(price) AS price FROM lines GROUP BY sku")
    assert (rows(log), log.item_attributes.rows()) == ([("01", "007", 1), ("1", "7", 1)], [(2.5,), (10,)])
    with pytest.raises(KonomiError, match=r"Its tables are lines \(order_id, sku, price\); orders"):
        konomi.load(files, query="SELECT colour FROM lines")


def test_a_file_that_the_query_does_not_name_is_read_as_it_is(saved, rows):
    files = [saved("who,what\n1,a\n", "old.csv"), saved("user,item\n2,b\n", "new.csv")]
    log = konomi.load(files, query="SELECT who AS user_id, what AS item_id FROM old")
    assert rows(log) == [("1", "a", 1), ("2", "b", 1)]


def test_a_query_unnests(saved, rows):
    file = saved(records(lambda user, items: {"who": user, "seen": [{"n": item} for item in items]}), "log.jsonl")
    log = konomi.load(file, query="SELECT who AS user_id, e.n AS item_id FROM log CROSS JOIN UNNEST(seen) AS t(e)")
    assert [row[:2] for row in rows(log)] == PAIRS


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int32())),
        pa.array(["{}"], pa.json_()),
        pa.array([1], pa.duration("s")),
        pa.array([Decimal(1)], pa.decimal256(76, 38)),
        pa.array([[1]], pa.list_(pa.timestamp("us", "+05:30"))),
    ],
    ids=lambda column: str(column.type)[:8],
)
def test_no_valid_parquet_column_stops_the_others(tmp_path, rows, capfd, column):
    user = uuid.UUID(int=2**127 + 5)
    time = pa.array([10**6], pa.timestamp("us", "+05:30"))
    pq.write_table(
        pa.table({"user": pa.array([user.bytes], pa.uuid()), "item": [1], "ts": time, "x": column}), tmp_path / "log"
    )
    pq.write_table(pa.table({"item": [1], "x": column}), tmp_path / "items")
    assert rows(konomi.load(tmp_path / "log", items=tmp_path / "items")) == [(str(user), 1, 1, 1)]
    assert not capfd.readouterr().err


def test_an_arrow_interval_stops_nothing(rows):
    table = pa.table({"user": [1], "item": [2], "x": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})
    assert rows(konomi.load(table)) == [(1, 2, 1)]


@pytest.mark.parametrize("frequency", ["D", "W", "M", "Q", "Y", "h"])
def test_a_period_is_its_start(tmp_path, rows, frequency):
    table = pd.DataFrame({"user": [1], "item": [2], "date": pd.period_range("2024-05-15", periods=1, freq=frequency)})
    table.to_parquet(tmp_path / "log")
    assert (
        rows(konomi.load(tmp_path / "log"))
        == rows(konomi.load(table))
        == [(1, 2, 1, table.date[0].start_time.timestamp())]
    )


@pytest.mark.parametrize("system_1904", [False, True])
def test_a_workbook_keeps_times_of_day_and_refuses_rounded_ids(tmp_path, rows, system_1904):
    def written(user):
        with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"date_1904": system_1904}) as book:
            sheet, when = book.add_worksheet(), pd.Timestamp("1970-01-02 01:00")
            sheet.write_row("B2", ["user", "item", "date", "time"])
            sheet.write_row("B3", [user, 7])
            sheet.write_datetime("D3", when.date(), book.add_format({"num_format": "yyyy-mm-dd"}))
            sheet.write_datetime("E3", when.time(), book.add_format({"num_format": "hh:mm"}))
            sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
        return tmp_path / "log.xlsx"

    assert rows(konomi.load(written("1234567890123456789"))) == [("1234567890123456789", "7", 1, 90_000)]
    with pytest.raises(KonomiError, match=r"row 3.*rounded.*as text"):
        konomi.load(written(1234567890123456789))


KEYS = st.sampled_from(["user", "item", "items", "events", "id", "ts", "rating", "type", "name", "", "^.*$", "*"])
SCALARS = (
    st.none() | st.booleans() | st.integers(-2, 2**70) | st.floats() | st.sampled_from(["a", "1", "a1 a2 a3", "[1]"])
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=6
)
RECORDS = st.builds(
    dict.__or__, st.sampled_from([{}, {"user": 1}, {"user": 1, "item": 1}]), st.dictionaries(KEYS, VALUES, max_size=3)
)


@shared_files
@given(st.lists(RECORDS, min_size=1, max_size=3), st.sampled_from([json.dumps, repr]), st.booleans())
def test_arbitrary_records_give_a_log_or_a_message(saved, found, spell, as_items):
    file = saved("\n".join(map(spell, found)))
    try:
        assert len(konomi.load({"user": [1], "item": [1]}, items=file) if as_items else konomi.load(file)) > 0
    except KonomiError as error:
        assert "log.csv" in str(error)


PIECES = [
    "1",
    "22",
    "a3",
    "user",
    "items",
    "N1-1",
    "N2-0",
    "1:",
    " ",
    " ",
    ",",
    "|",
    "\t",
    "\n",
    "\n",
    "\r",
    "[",
    "]",
    '"',
]


@shared_files
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.sampled_from([None, None, "users", "baskets"]))
def test_arbitrary_lines_give_a_log_or_a_message(read, text, lists):
    try:
        assert len(read(text, lists=lists)) > 0
    except KonomiError as error:
        assert "log.csv" in str(error)
