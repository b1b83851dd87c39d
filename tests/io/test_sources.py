"""Formats other than delimited text, tables in memory, and tables of attributes."""

import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xlsxwriter

import konomi
from konomi import KonomiError

DAY = 86400
TABLE = pl.DataFrame(
    {"userId": [196, 7], "sku": ["007", "7"], "rating": [4.5, 1], "date": [datetime(1970, 1, 2), datetime(1970, 1, 3)]}
)
ROWS = [(196, "007", 4.5, DAY), (7, "7", 1, 2 * DAY)]
LOG = "user,item,rating\n1,10,5\n2,20,3\n2,30,4\n"


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.clone,
        pl.DataFrame.lazy,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_pandas,
        pl.DataFrame.to_dicts,
        pl.DataFrame.rows,
        lambda table: table.to_pandas().set_index("userId"),
        lambda table: table.to_pandas().astype({"userId": float, "sku": "category", "rating": "Float64"}),
        lambda table: table.with_columns(pl.col("date").dt.convert_time_zone("Asia/Tokyo")).to_pandas(),
    ],
)
def test_tables_in_memory_keep_their_ids(rows, convert):
    assert rows(konomi.load(convert(TABLE))) == ROWS


def test_pandas_tables_load_without_pyarrow():
    script = """if True:
        import sys; sys.modules["pyarrow"] = None
        import konomi, pandas as pd
        table = pd.DataFrame({"user": [1, None], "item": ["a", "b"], "date": pd.to_datetime(["2024-01-02"] * 2)})
        log = konomi.load(table)
        assert (log.user_ids.to_list(), log.item_ids.to_list(), len(log.times)) == ([1], ["a"], 1)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_matrices_give_ids_by_position_or_label(rows):
    matrix = scipy.sparse.csr_array(np.array([[0, 5], [3, 4]]))
    assert rows(konomi.load(matrix)) == [(0, 1, 5), (1, 0, 3), (1, 1, 4)]
    assert rows(konomi.load(matrix, wide="items"))[0] == (1, 0, 5)
    pivot = pd.DataFrame({10: [None, 3], 20: [5, 4]}, index=[7, 4])
    assert rows(konomi.load(pivot, wide="users")) == [(7, 20, 5), (4, 10, 3), (4, 20, 4)]


def test_what_is_no_table_is_refused():
    with pytest.raises(KonomiError, match="Cannot read a set"):
        konomi.load({1})


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_ndjson, pl.DataFrame.write_json])
def test_the_content_tells_the_format(tmp_path, rows, write):
    write(TABLE, tmp_path / "log [1]")
    assert rows(konomi.load(tmp_path / "log [1]")) == ROWS


def test_a_folder_of_parquet_parts_is_one_log(tmp_path, rows):
    TABLE.write_parquet(tmp_path, partition_by="rating")
    (tmp_path / "_SUCCESS").touch()
    assert sorted(rows(konomi.load(tmp_path))) == sorted(ROWS)


def test_a_folder_of_unlike_files_asks_which(saved):
    saved(LOG, "plays.csv")
    with pytest.raises(KonomiError, match=r"games\.csv, plays\.csv.*--items"):
        konomi.load(saved("id,name\n10,Go\n", "games.csv").parent)


def test_a_workbook_is_read_past_notes_and_titles(tmp_path, rows):
    with xlsxwriter.Workbook(path := tmp_path / "shop.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "Exported on Monday")
        book.add_worksheet("Orders").write("B1", "Orders this year")
        TABLE.vstack(TABLE[:1].with_columns(sku=None)).write_excel(book, "Orders", position="B3")
        pl.DataFrame({"sku": ["007"], "name": ["Mug"]}).write_excel(book, "Products")
    log = konomi.load(path, items=path)
    assert rows(log) == [(str(user), *rest) for user, *rest in ROWS]
    assert (log.left_out[0].first, log.item_names.to_list()) == ("row 6", ["Mug", None])
    with pytest.raises(KonomiError, match="Did you mean Orders"):
        konomi.load(path, sheet="Order")


def test_a_stray_cell_in_a_far_corner_is_refused(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "shop.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "user")
        sheet.write("XFD1048576", "x")
    with pytest.raises(KonomiError, match="XFD1048576"):
        konomi.load(path)


def test_an_item_table_gives_names_and_typed_attributes(read, saved):
    table = """Title;id;genres;price;shelf;brand_id;launched
Tea (1999);20;a|b;1.234,5;01;5;2020-01-01
Mug (2004);10;b;n/a;12;6;
Pen (2010);5;;2,5;03;6;2021-01-01
Again;10;c;1;1;1;
"""
    log = read(LOG, items=saved(table, "items.csv"))
    assert (log.item_ids.to_list(), log.items.tolist()) == (["5", "10", "20", "30"], [1, 2, 3])
    assert log.item_names.to_list() == ["Pen (2010)", "Mug (2004)", "Tea (1999)", None]
    assert log.item_attributes.to_dict(as_series=False) == {
        "genres": [None, ["b"], ["a", "b"], None],
        "price": [2.5, None, 1234.5, None],
        "shelf": ["03", "12", "01", None],
        "brand_id": ["6", "6", "5", None],
        "launched": [date(2021, 1, 1), None, date(2020, 1, 1), None],
        "year": [2010, 2004, 1999, None],
    }
    assert "1 row passed over for repeating an id; 1 item of the log not described" in log.notes[-1]


def test_integer_and_text_ids_match_across_tables(read, saved):
    items, users = saved("20,Tea\n5,Pen\n", "items.csv"), pl.DataFrame({"user": [2, 9], "age": [30, 40]})
    log = konomi.load(pl.DataFrame({"user": [1], "item": [20]}), items=items)
    assert (log.item_ids.to_list(), log.item_names.to_list()) == ([5, 20], ["Pen", "Tea"])
    assert read(LOG, users=users).user_attributes["age"].to_list() == [None, 30]
    assert read(LOG, users=users).other_users.rows() == [("9", 40)]


def test_a_table_about_other_items_is_refused(read, saved):
    with pytest.raises(KonomiError, match="none of the log's items: its column sku has A, the log has 10, 20, 30"):
        read(LOG, items=saved("sku,name\nA,Mug\n", "items.csv"))
