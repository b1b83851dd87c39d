"""Delimited text as people save it."""

import csv
import gzip
import io
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import konomi
from konomi import KonomiError
from konomi.io import limits

CLEAN = "user,item,rating,timestamp\n1,a7,4.5,1700000000\n2,007,3,1700000100\n2,7,1,1700000200\n"
ROWS = [("1", "a7", 4.5, 1700000000), ("2", "007", 3, 1700000100), ("2", "7", 1, 1700000200)]
BODY = CLEAN.partition("\n")[2]
shared_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def zipped(**files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


FORMS = {
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in [";", "\t", "|", " ", "::", ", ", "   "]},
    **{f"no header {mark!r}": BODY.replace(",", mark) for mark in [",", ";", "\t", "|", " ", "::"]},
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces before quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "stray spaces": each_line(lambda line: " " + line.replace(",", " , ") + " "),
    "empty rows": "\n" + CLEAN.replace("\n2,7", "\n\n  \n,,,\n2,7") + ",,,\n\n",
    "empty columns": each_line(lambda line: f",{line},"),
    "title": "Ratings export, March\nRows: 3\n\n" + CLEAN,
    "title and no header": "Ratings export\n" + BODY,
    "code fence": f"```csv\n{CLEAN}```\n",
    "header as a comment": "# " + CLEAN.replace(",", " "),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal comma": CLEAN.replace(",", ";").replace("4.5", "4,5"),
    "decimal comma and no header": BODY.replace(",", ";").replace("4.5", "4,5"),
    "other order": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "usual names": "Customer ID,StockCode,Stars,InvoiceDate\n" + BODY,
    "japanese names": "ユーザーＩＤ,商品コード,評価,日時\n" + BODY,
    "inch marks": each_line(lambda line: line + (",note" if "user" in line else ',12" wide')),
    "ids as floats": CLEAN.replace("\n1,", "\n1.0,").replace("\n2,", "\n2.0,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(**{"export/log.csv": CLEAN, "README.txt": "About", "__MACOSX/x": ""}),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_usual_form_reads_as_the_clean_file(read, rows, form):
    log = read(FORMS[form])
    assert (log.kind, rows(log), log.left_out) == ("ratings", ROWS, ())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "log.csv is empty"),
        ("user,item,rating\n", "only a header"),
        (bytes(range(256)) * 4, "binary"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (CLEAN.replace("007", "é").encode("cp1252"), "line 3.*--encoding.*cp932.*cp1252"),
        (CLEAN.replace(",3,", ",abc,"), "log.csv, line 3: 'abc' in column rating"),
        (CLEAN.replace(",3,", ",inf,"), "log.csv, line 3: 'inf'"),
        (CLEAN + "Total,,8.5,\n", "log.csv, line 5: 'Total'"),
        (CLEAN + CLEAN, "line 5.*header once more"),
        (CLEAN.replace("4.5", "4,5"), "line 2.*more fields"),
        (CLEAN + BODY * 50 + "1,2,3,4,5,6\n", "line 155.*more fields"),
        (CLEAN.replace("007", '"007'), "line 3.*quote"),
        ('user,item,rating,note\n1,2,3,"two\nlines"\n\n1,3,x,\n', "line 5: 'x'"),
        ("a,b,c\n1,2,3\n", "no user column; found a, b, c. Call it user_id, or name it with --user-column"),
        ("user_id,customer_id,item\n1,2,3\n", "user_id and customer_id could each.*--user-column"),
        ("user,item,rating,quantity\n1,2,3,4\n", "--rating-column"),
        ("user,item,Note\n1,2,3\n1,3,5\n2,3,5\n", "--rating-column Note"),
        ("1,2,3,4,5,6\n" * 3, "no header and 6 columns"),
        ('user,item,count\n1,2,"1,234"\n', "'1,234'.*--decimal"),
        ("user;item;count\n1;2;1.200\n1;3;7\n", "'1.200'.*--decimal"),
        ("user,item\n1,4.90123E+12\n", "line 2.*rounded"),
        ("user,item\n1," + "x" * 2000, "line 2.*limit is 1,000"),
        ("user,item\n,1\n,2\n", "no usable rows.*no user: 2 rows"),
        (gzip.compress(CLEAN.encode())[:-9], "Cannot read log.csv"),
        (zipped(a=CLEAN, b=CLEAN), "holds a, b"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_faulty_file_gets_a_message_that_names_the_cause(read, content, message):
    with pytest.raises(KonomiError, match=message):
        read(content)


def test_options_settle_what_the_file_does_not(read, rows):
    assert rows(read("a,b,c\n1,2,3\n", user_column="B", item_column=1, rating_column="c")) == [("2", "1", 3)]
    assert rows(read("who~what\nann~tea\n", separator="~", header=True, user_column=1, item_column=2))[0][0] == "ann"
    assert rows(read('user,item,count\n1,2,"1,234"\n', decimal="point"))[0][2] == 1234
    assert rows(read("顧客,商品\n山田,緑茶\n".encode("cp932"), encoding="cp932")) == [("山田", "緑茶", 1)]
    assert read(CLEAN, time_column="none").times is None


@pytest.mark.parametrize("spelling", ["1,234.5", "1.234,5", "1 234,5", "1\xa0234,5", "１２３４.５", "1.2345e3"])
def test_numbers_are_read_however_they_are_grouped(read, spelling):
    assert read(f"user;item;count\n1;2;{spelling}\n1;3;7\n").values.tolist() == [1234.5, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user_colum": "a"}, "Did you mean user_column"),
        ({"kind": "rating"}, "Did you mean ratings"),
        ({"encoding": "hex"}, "Unknown --encoding"),
        ({"min_user_rows": -1}, "--min-user-rows must"),
        ({"event_weights": "view"}, "view=1"),
        ({"item_column": "sku"}, "no column sku.*found user, item"),
        ({"name_column": "label"}, "no column label"),
    ],
)
def test_a_mistaken_option_is_named(read, options, message):
    with pytest.raises(KonomiError, match=message):
        read(CLEAN, **options)


def test_a_missing_file_suggests_its_neighbour(saved):
    with pytest.raises(KonomiError, match=r"Did you mean ratings\.csv"):
        konomi.load(saved(CLEAN, "ratings.csv").with_name("rating.csv"))


def test_brackets_in_a_path_are_no_pattern(saved, rows):
    assert rows(konomi.load(saved(CLEAN, "export [1]/log [2].CSV"))) == ROWS


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped(**{"log.csv": data})])
def test_an_archive_that_swells_past_the_limit_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "UNPACKED_FLOOR", 1000)
    with pytest.raises(KonomiError, match="200 times the packed size"):
        read(pack(b"1,1\n" * 500_000))


def test_rows_past_the_limit_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 2)
    with pytest.raises(KonomiError, match="3 rows; the limit is 2"):
        read(CLEAN)


IDS = st.text('abé日0 ,;|"\n', max_size=5).map(lambda middle: f"x{middle}y")


@shared_files
@given(
    st.lists(st.tuples(IDS, IDS, st.integers(2, 10).map(lambda n: n / 2)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_what_is_written_in_any_dialect_reads_back(read, rows, records, separator, end, quoting, encoding, pack):
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerows([("user", "item", "rating"), *records])
    assert rows(read(pack(text.getvalue().encode(encoding)))) == records


PIECES = [b"user", b"item", b"rating", b"date", b"event", b"title", b"1", b"2.5", b"-3", b"2024-01-02", b"NA", b"x^"]
PIECES += [b",", b",", b";", b"::", b" ", b"\t", b'"', b"\n", b"\n", b"\r", b"\0", b"\xff", b'{"', b"PAR1", b"PK\3\4"]


@settings(shared_files, max_examples=300)
@given(
    st.sampled_from([b"", b"user,item,rating,date\n", b"1,2,3\n"]),
    st.binary(max_size=60) | st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join),
    st.sampled_from([None, None, "users"]),
)
def test_arbitrary_bytes_give_a_log_or_a_message(read, start, rest, wide):
    try:
        log = read(start + rest, wide=wide)
    except KonomiError as error:
        assert "log.csv" in str(error)
    else:
        assert len(log) > 0 and log.users.min() >= 0 and log.items.max() < len(log.item_ids)


@shared_files
@given(
    st.lists(st.sampled_from(["7", "007", "+7", "-7", "0", "-0", "1:2", "9" * 19, "", "70"]), max_size=3),
    st.sampled_from([",", "::"]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(0, 2),
)
def test_ids_far_below_plain_numbers_stay_as_written(read, rows, late, separator, end, trailing):
    items = ["5"] * 150 + late
    log = read(end.join(separator.join(["1", item, "3"]) for item in items) + end * trailing)
    assert [row[1] for row in rows(log)] == [item for item in items if item]


def test_a_small_file_that_would_make_a_vast_table_is_refused(read):
    with pytest.raises(KonomiError, match=r"The table of log\.csv holds more than"):
        read("user,item" + ",x" * 2000 + "\n1,2" * 2_000_000)
