"""Tables that are saved as folders."""

import polars as pl
import pytest

import konomi
from konomi import KonomiError


@pytest.fixture
def part(tmp_path):
    def save(name, **columns):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(columns).write_parquet(path)

    return save


def test_only_folders_below_the_named_one_are_columns(tmp_path, part, rows):
    for item in ("007", "7", "a%2Fb"):
        part(f"date=2024-05-01/log/item_id={item}/0.parquet", user_id=[1], date=["1970-01-02"])
    log = konomi.load(tmp_path / "date=2024-05-01" / "log")
    assert rows(log) == [(1, item, 1, 86400) for item in ("007", "7", "a/b")]


def test_parts_need_no_extension_and_may_gain_columns(tmp_path, part, rows):
    part("part-0.parquet", user=[1], item=[1])
    part("part-1", item=["x", None], user=[2, 3], note=["new", ""])
    log = konomi.load(tmp_path)
    assert (rows(log), log.left_out[0].first) == ([(1, "1", 1), (2, "x", 1)], "part-1, row 2")


def test_a_folder_of_csv_parts_is_one_log(saved, rows):
    saved("user,item\n1,007\n", "out/part-00000-3fa8c1d2e4.csv"), saved("", "out/_SUCCESS")
    folder = saved("user,item\n2,7\n", "out/part-00001-3fa8c1d2e4.csv").parent
    assert rows(konomi.load(folder)) == [("1", "007", 1), ("2", "7", 1)]


def test_unlike_tables_are_not_parts(tmp_path, part):
    part("orders.parquet", user=[1], item=[1])
    part("products.parquet", item=[1], title=["Mug"])
    with pytest.raises(KonomiError, match=r"orders\.parquet, products\.parquet"):
        konomi.load(tmp_path)


def test_a_delta_table_is_read_without_its_deleted_rows(tmp_path, rows):
    deltalake = pytest.importorskip("deltalake")
    table = pl.DataFrame({"user": ["gone", "here"], "item": ["007", "7"]})
    table.write_delta(tmp_path, delta_write_options={"partition_by": ["item"]})
    deltalake.DeltaTable(tmp_path).delete("user = 'gone'")
    assert rows(konomi.load(tmp_path)) == [("here", "7", 1)]
