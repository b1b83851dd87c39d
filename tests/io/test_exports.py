"""Files in the shapes that shops, sites and data frames export."""

from datetime import UTC, datetime

import pandas as pd
import pytest

import konomi
from konomi import KonomiError
from konomi.io.load import load_test

APRIL = datetime(2009, 4, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("username,anime_id,my_score,my_status\na,10,9,2\n", [("a", "10", 9)]),
        ("user,item,liked\n1,10,yes\n1,11,no\n2,10,t\n", [("1", "10", 1), ("1", "11", 0), ("2", "10", 1)]),
        ("user,item,score\n1,10,NULL\n1,11,NULL\n2,10,NULL\n2,12,1\n3,12,5\n", [("2", "12", 1), ("3", "12", 5)]),
        ("userID\tartistID\tday\tmonth\tyear\n2\t52\t1\t4\t2009\n", [("2", "52", 1, APRIL)]),
        ("0,1,2,3\n196,242,3,1238544000\n", [("196", "242", 3, APRIL)]),
        (",0,1\n0,196,242\n1,186,302\n", [("196", "242", 1), ("186", "302", 1)]),
        ("0,1,2\n0,3,4\n1,1,3\n", [("0", "1", 2), ("0", "3", 4), ("1", "1", 3)]),
        ("u1,mug,view\nu3,book,like\n", [("u1", "mug", 1), ("u3", "book", 1)]),
        ("u1\t2009-04-01T00:00:00Z\tMuse\n", [("u1", "Muse", 1, APRIL)]),
        ('{"reviewerID":"A","asin":"B","reviewTime":"04 1, 2009","unixReviewTime":1238544000}', [("A", "B", 1, APRIL)]),
        ("Kundennummer;Artikelnummer;Bestelldatum;Uhrzeit\n1;A;01.01.1970;00:01\n", [("1", "A", 1, 60)]),
        ("user_id,book_id,date_added\n1,2,Tue Mar 31 17:00:00 -0700 2009\n", [("1", "2", 1, APRIL)]),
    ],
)
def test_an_export_reads_as_it_was_meant(read, rows, text, expected):
    assert rows(read(text)) == expected


@pytest.mark.parametrize("separator", ",\t")
def test_two_stray_quotes_swallow_no_rows(read, separator):
    log = read('user,track,plays\na,"Heroes,3\nb,Help,4\nc,Blue 12",5\nd,Yes,1\n'.replace(",", separator))
    assert log.item_ids.gather(log.items).to_list() == ['"Heroes', "Help", 'Blue 12"', "Yes"]


def lines(header, row):
    return header + "".join(row.format(n=n, line=n % 2 + 1) for n in range(40))


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("user,item,taste_rating,price\n1,1,4,9\n1,2,4,8\n2,1,2,9\n", "--rating-column taste_rating"),
        (lines("Email,Item #,Item Name\n", "u{n},{line},Mug {n}\n"), "--item-column"),
        ("0,1,2\n5,3,4\n", "--no-header or --header"),
    ],
)
def test_an_export_with_two_readings_names_the_option(read, text, option):
    with pytest.raises(KonomiError, match=option):
        read(text)


def test_the_titles_of_reviews_do_not_name_items(read):
    assert read(lines("user_id,asin,title\n", "u{n},B{line},Opinion {n}\n")).item_names is None


def test_a_sum_by_user_and_item_keeps_its_counts(rows):
    table = pd.DataFrame({"user": [1, 1, 2], "item": [5, 5, 6], "quantity": [2, 3, 1]})
    assert rows(konomi.load(table.groupby(["user", "item"]).quantity.sum())) == [(1, 5, 5), (2, 6, 1)]


def test_test_ratings_far_off_the_scale_are_refused(saved):
    with pytest.raises(KonomiError, match=r"run from 4 to 99.*--unrated"):
        load_test(saved("user,item,rating\n1,1,4\n1,2,99\n"), konomi.generate(40, 30, 450))


@pytest.mark.parametrize(
    "table",
    [
        "id,book_id,title\n1,2767052,A\n2,3,B\n3,41865,C\n",
        "id,title,stock\n1,A,3\n2,B,1\n3,C,2\n",
    ],
)
def test_an_item_table_joins_on_the_column_that_covers_the_log(read, saved, table):
    assert read("user_id,book_id\n1,1\n1,2\n2,3\n", items=saved(table, "items.csv")).item_names.to_list() == list("ABC")


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("kinds", ["['Drama', \"Children's\"]", "[]"]),
        ("kinds", ['{Drama,"Children\'s"}', "{}"]),
        ("genre", ["Drama, Children's", ""]),
    ],
)
def test_lists_in_cells_are_several_categories(read, column, cells):
    found = read("user,item\n1,1\n1,2\n", items={"item": [1, 2], column: cells}).item_attributes[column].to_list()
    assert found[0] == ["Drama", "Children's"] and not found[1]


def test_a_word_among_a_few_sizes_is_kept(read):
    sizes = ["42"] * 19 + ["XL"]
    assert read("user,item\n1,1\n", items={"item": range(20), "size": sizes}).item_attributes["size"].to_list() == sizes
