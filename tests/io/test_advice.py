"""Each question about a reading is answered with its own advice, and the right log comes out."""

import json
import re
import shlex

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import konomi
from konomi import KonomiError
from konomi.cli import app

N = 600
RNG = np.random.default_rng(0)
LOG = pl.DataFrame({"user": np.arange(N) % 50 + 1, "item": RNG.integers(101, 141, N)})
STARS = pl.Series(RNG.choice([1, 2, 3, 3, 4, 4, 4, 5, 5], N))
ROW, USER, ITEM = pl.int_range(N), pl.col("user"), pl.col("item")
EVENTS, RATINGS = ("events", N, 50, 40), ("ratings", N, 50, 40)


def csv(*columns, header=True, **named):
    return LOG.select(*columns, **named).write_csv(include_header=header)


def mostly(value, otherwise, every=3):
    return pl.when(ROW % every > 0).then(pl.lit(value)).otherwise(otherwise)


def half(value, otherwise):
    return pl.when(ROW >= N // 2).then(pl.lit(value)).otherwise(otherwise.cast(pl.String))


# The file; words of the message; the options to add, which the message must offer; kind, rows, users and items.
CASES = {
    "constant ratings": (csv(USER, ITEM, rating=1), "every rating", "--rating-column none", EVENTS),
    "zeros for unrated": (
        csv(USER, ITEM, rating=pl.when(ROW < 200).then(0).otherwise(STARS)),
        "holds 0",
        "--unrated 0",
        ("ratings", 400, 50, 40),
    ),
    "a marker for unrated": (
        csv(USER, ITEM, rating=pl.when(ROW < 200).then(99).otherwise(STARS)),
        "holds 99",
        "--unrated 99",
        ("ratings", 400, 50, 40),
    ),
    "a category as ratings": (
        csv(USER, ITEM, x=ITEM % 5 + 1, header=False),
        "describes the item",
        "--rating-column none",
        EVENTS,
    ),
    "ids as counts": (csv(USER, ITEM, x=ROW * 977 + 10**6, header=False), "like ids", "--rating-column none", EVENTS),
    "a word among categories": (
        csv(USER, ITEM, x=pl.when(ROW == 500).then(pl.lit("S")).otherwise(pl.lit("0")), header=False),
        "'S'",
        "--rating-column none",
        EVENTS,
    ),
    "a category after a time": (
        csv(USER, pl.lit("2024-01-31"), ITEM, x=ROW % 7, header=False),
        "usual order",
        "--rating-column none",
        EVENTS,
    ),
    "ratings as items": (
        csv(USER, STARS, ITEM, header=False),
        "look like ratings",
        "--item-column=3 --user-column=1 --rating-column=2",
        RATINGS,
    ),
    "row numbers as items": (csv(USER, item_id=ROW, thing=ITEM), "item of its own", "--item-column=thing", EVENTS),
    "a stand-in item": (
        csv(USER, item=half("(other)", ITEM)),
        "50% of the rows",
        "--blank 'item=(other)'",
        ("events", 300, 50, 40),
    ),
    "a real bestseller": (csv(USER, item=half("101", ITEM)), "far more than any", "--blank none", EVENTS),
    "a stand-in user": (
        csv(ITEM, user=half("0", USER)),
        "'0' in column user",
        "--blank user=0",
        ("events", 300, 50, 40),
    ),
    "a fuller user column": (
        csv(ITEM, user_id=mostly(None, USER), user_pseudo_id=USER),
        "67% of rows",
        "--user-column user_pseudo_id",
        EVENTS,
    ),
    "sessions for absent users": (
        csv(ITEM, user_id=half(None, USER), session_id=USER),
        "50% of rows",
        "--session-column session_id",
        ("events", N, 100, 40),
    ),
    "a fuller item column": (
        csv(USER, sku=mostly(None, ITEM), product_name=ITEM),
        "is fuller",
        "--item-column product_name",
        EVENTS,
    ),
    "too many columns": (
        csv(USER, ITEM, a=ITEM * 9999, b=pl.lit("pv"), c=ROW, header=False),
        "5 columns",
        "--user-column=1 --item-column=2",
        EVENTS,
    ),
    "two user columns": (csv(ITEM, user_id=USER, member_id=ROW), "could each be", "--user-column=user_id", EVENTS),
    "no user column": (csv(ITEM, who=USER), "no user column", "--user-column=who", EVENTS),
    "ratings under another name": (csv(USER, ITEM, note=STARS), "may hold ratings", "--rating-column note", RATINGS),
    "ratings or counts": (csv(USER, ITEM, value=STARS + ROW / 1000), "could be ratings", "--kind ratings", RATINGS),
    "a word for no rating": (
        csv(USER, ITEM, rating=half("unrated", pl.lit(STARS))),
        "not a number",
        "--blank=unrated",
        ("ratings", 300, 50, 40),
    ),
    "a doubtful date": (csv(USER, ITEM, date=pl.lit("01/02/2024")), "more than one date", "--time-format dmy", EVENTS),
    "no date": (csv(USER, ITEM, date=pl.lit("soon")), "not a time", "--time-column none", EVENTS),
    "a doubtful number": (csv(USER, ITEM, plays=pl.lit("1,200")), "two ways", "--decimal point", EVENTS),
    "too many kinds": (csv(USER, ITEM, event=ROW), "600 kinds", "--event-column none", EVENTS),
    "another encoding": (csv(USER, ITEM).encode("utf-16"), "binary", "--encoding utf-16", EVENTS),
    "another separator": (csv(USER, ITEM).replace(",", "~"), "one column", "--separator=~", EVENTS),
    "lines of baskets": (
        "".join(" ".join(map(str, range(1, 2 + n % 6))) + "\n" for n in range(12)),
        "a list on each",
        "--lists baskets",
        ("events", 42, 12, 6),
    ),
}


def inspected(*words):
    result = CliRunner().invoke(app, ["inspect", *map(str, words), "--json"], catch_exceptions=False)
    summary = json.loads(result.stdout)
    return summary["kind"], summary["rows"], summary["users"], summary["items"]


@pytest.mark.parametrize("case", CASES)
def test_following_the_advice_gives_the_right_reading(saved, case):
    content, cause, advice, expected = CASES[case]
    with pytest.raises(KonomiError, match=cause) as caught:
        konomi.load(file := saved(content))
    # With `=`, the user fills in the value.
    offered = advice.partition("=")[0] if re.match(r"[\w-]+=", advice) else advice
    assert offered in str(caught.value)
    assert inspected(file, *shlex.split(advice)) == expected


@pytest.mark.parametrize("case", ["constant ratings", "a category as ratings", "ids as counts"])
def test_a_doubted_column_can_be_used_all_the_same(saved, case):
    with pytest.raises(KonomiError) as caught:
        konomi.load(file := saved(CASES[case][0]))
    assert inspected(file, *shlex.split(str(caught.value).partition("all the same, ")[2]), "--kind", "events") == EVENTS


def test_files_that_need_a_join_get_their_query(saved):
    lines, orders = saved(csv(ITEM, order_id=USER + 900), "shop/order-lines.csv"), LOG.select(USER, order_id=USER + 900)
    files = [lines, saved(orders.unique().write_csv(), "shop/orders.csv")]
    for data in ([lines.parent], files):
        with pytest.raises(KonomiError, match="Join them with") as caught:
            konomi.load(data)
        assert inspected(*data, *shlex.split(str(caught.value).partition("Join them with")[2])) == EVENTS


def test_an_item_table_about_another_column_says_which(saved):
    log = saved(csv(USER, asin=ITEM + 1000 * (ROW % 3), parent_asin=ITEM))
    items = saved(LOG.select(parent_asin=ITEM, price=1).unique().write_csv(), "meta.csv")
    with pytest.raises(KonomiError, match="Add --item-column parent_asin"):
        konomi.load(log, items=items)
    assert inspected(log, "--items", items, "--item-column", "parent_asin") == EVENTS


def test_a_question_about_one_user_does_not_name_them(read):
    with pytest.raises(KonomiError, match=r"one user.*line 302") as caught:
        read(csv(ITEM, user=half("ann@x.example", USER)))
    assert "ann" not in str(caught.value)


def test_names_in_a_headerless_file_are_no_kinds_of_event(read):
    log = read(csv(USER, ITEM, name=pl.format("band {}", ITEM), plays=ROW**2 % 997 // (ROW % 40 + 1) + 1, header=False))
    assert (log.event_types, log.item_names[0]) == (None, "band 101")
