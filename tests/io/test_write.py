"""Tables out, and the small tables that go with a model."""

import csv
from datetime import datetime

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import konomi
from konomi import KonomiError
from konomi.io.tables import read_ids, read_pairs
from konomi.io.write import write_table

FRAME = pl.DataFrame({"item_id": ["007", "-5", "A-1", "=cmd()"], "name": ["@x", "+1+1", None, "é"], "score": -1.5})


@pytest.mark.parametrize(("suffix", "read"), [(".parquet", pl.read_parquet), (".JSONL", pl.read_ndjson)])
def test_frames_stream_into_one_table(tmp_path, suffix, read):
    write_table(iter([FRAME[:1], FRAME[1:]]), path := tmp_path / f"out{suffix}")
    assert read(path).equals(FRAME)


def test_csv_keeps_formulas_as_text_and_ordinary_ids_as_written(capsys):
    write_table([FRAME[:1].with_columns(why=["a", "b"]), FRAME[1:].with_columns(why=["=a"])], None)
    assert list(csv.reader(capsys.readouterr().out.splitlines())) == [
        ["item_id", "name", "score", "why"],
        ["007", "'@x", "-1.5", "a|b"],
        ["-5", "'+1+1", "-1.5", "'=a"],
        ["A-1", "", "-1.5", "'=a"],
        ["'=cmd()", "é", "-1.5", "'=a"],
    ]


@given(st.lists(st.text("'=-@ \t\r\n\",;.01aeE+\u0301", min_size=1, max_size=5).filter(str.strip), min_size=1))
@example(["NA", "1", "2.0", "NULL", "1.2E+15", "'=a", "'Tis", "Total"])
def test_every_written_id_reads_back_the_same(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("ids") / "out.csv"
    write_table([pl.DataFrame({"user_id": ids, "item_id": ids})], path)
    log = konomi.load(path)
    assert log.item_ids.gather(log.items).to_list() == read_pairs(path)[0]["user_id"].to_list() == read_ids(path) == ids


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.jsonl"])
def test_a_failure_midway_leaves_the_old_file(saved, name):
    def frames():
        yield FRAME
        raise KonomiError("Stopped.")

    path = saved("old", name)
    with pytest.raises(KonomiError, match=r"^Stopped\.$"):
        write_table(frames(), path, force=True)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(KonomiError, match=r"\.csv, \.parquet or \.jsonl"):
        write_table([FRAME], tmp_path / "out.txt")


def test_pairs_keep_every_row_in_order(saved):
    pairs, times = read_pairs(saved("movieId,userId,date\n007,2,2024-01-31\n7,,\n007,2,2024-01-31\n"))
    assert pairs.rows() == [("2", "007", "2024-01-31"), (None, "7", None), ("2", "007", "2024-01-31")]
    assert times.cast(pl.Datetime("us")).to_list() == [day := datetime(2024, 1, 31), None, day]
    assert read_pairs(saved("2\t7\t5\n"))[0].rows() == read_pairs(saved(",0,1\n0,2,7\n"))[0].rows() == [("2", "7")]
    assert read_pairs([(2, 7), (1, 7)])[0].rows() == [(2, 7), (1, 7)]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("007\r\n\r\n 7 \r\n", ["007", "7"]),
        ("POST\n1\n2\n", ["POST", "1", "2"]),
        ("Heat, The\nTop Hat\n", ["Heat, The", "Top Hat"]),
        ("item_id\n1\n2\n", ["1", "2"]),
        ("stock;sku\n5;A\n", ["A"]),
        ("1,Mug\n2,Pen\n", ["1", "2"]),
        (",item_id\n3,28\n7,21\n", ["28", "21"]),
        (",0\n3,28\n7,21\n", ["28", "21"]),
        ("id,stock\n50,3\n100,7\n", ["50", "100"]),
        ("code,stock\nA,3\n", ["A"]),
        ("id,title\n28,Renamed\n", ["28"]),
        ("Book\nPen\n", ["Book", "Pen"]),
        ("Matrix, The\nGodfather, The\n", ["Matrix, The", "Godfather, The"]),
        ("item_id\n", []),
        ("\n", []),
        ("1,2,3", ["1", "2", "3"]),
    ],
)
def test_ids_come_from_lines_or_from_a_table(saved, text, ids):
    assert read_ids(saved(text), is_item=["Book", "Matrix, The"].__contains__) == ids
