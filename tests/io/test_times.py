from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from konomi import KonomiError
from konomi.io.times import microseconds

EVENING = datetime(2015, 7, 21, 18, 30, tzinfo=UTC)
SECONDS = int(EVENING.timestamp())
MIDNIGHT = SECONDS - 18 * 3600 - 1800


def seconds(values, time_format=None):
    return (microseconds(pl.Series("when", values), time_format) / 1e6).to_list()


@pytest.mark.parametrize(
    "value",
    [
        *(SECONDS * unit for unit in (1, 10**3, 10**6, 10**9)),
        *(str(SECONDS), f" {SECONDS}.0", float(SECONDS), 42206.7708333333, "42206,7708333333", 20150721183000),
        *("2015-07-21 18:30", "2015-07-21T18:30:00Z", "2015-07-22T03:30:00+09:00", "2015-07-21 13:30:00.000 -0500"),
        *("2015-07-21 18:30:00 UTC", "21-07-2015 18:30", "7/21/2015 6:30 PM", "21.07.2015 18:30:00", "7/21/15 18:30"),
        *("Tue, 21 Jul 2015 18:30:00 GMT", "July 21, 2015 at 6:30pm", "2015年7月21日 18時30分", "2015/7/21 18:30"),
        *(EVENING, EVENING.replace(tzinfo=None)),
    ],
    ids=ascii,
)
def test_every_usual_spelling_is_the_same_instant(value):
    assert seconds([value, None]) == [SECONDS, None]


@pytest.mark.parametrize("value", [date(2015, 7, 21), 20150721, "21-Jul-15", "21st July 2015", 42206], ids=ascii)
def test_a_date_alone_is_its_midnight(value):
    assert seconds([value]) == [MIDNIGHT]


def test_the_whole_column_settles_day_or_month_first():
    assert seconds(["01/07/2015", "21/07/2015"]) == seconds(["07/01/2015", "07/21/2015"])
    assert seconds(["01/07/2015"], "dmy") == seconds(["01/07/2015"], "%d/%m/%Y") == [MIDNIGHT - 20 * 86400]


@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%Y-%m-%dT%H:%M:%S%z"])
def test_a_long_column_reads_as_a_short_one(pattern):
    times = [datetime(2015, 1, 2, tzinfo=UTC) + timedelta(minutes=3 * step) for step in range(10_100)]
    assert seconds([time.strftime(pattern) for time in times]) == [time.timestamp() for time in times]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2015-07-21", "01/02/2024"], "row 2: '01/02/2024'.*--time-format"),
        (["01/02/2024"] * 10_100, "row 1.*--time-format"),
        (["21/07/2015", "07/22/2015"], "row 2.*not a time"),
        (["2015-07-21", "2015-07-21", "2015-02-30"], "row 3: '2015-02-30'"),
        (["2015-07-21", "soon"], "'soon' in column when is not a time"),
        ([SECONDS * 1000, SECONDS], "row 2.*another unit"),
        ([1e300], "not a time"),
    ],
    ids=range(7),
)
def test_a_doubtful_time_is_refused(values, message):
    with pytest.raises(KonomiError, match=message):
        seconds(values)


def test_date_and_time_of_day_in_two_columns_are_joined(read):
    assert read("user,item,Date,Time\n1,2,21/07/2015,18:30\n").times.tolist() == [SECONDS * 10**6]


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("2015-07-21 18:30:00.123456", "%Y-%m-%d %H:%M:%S.%f"),
        ("2015-07-21 18:30:00,12", "%Y-%m-%d %H:%M:%S,%f"),
        ("2015-07-21 18:30 GMT", "%Y-%m-%d %H:%M %Z"),
        ("2015-07-21 18:30+05:30", "%Y-%m-%d %H:%M%z"),
        ("21/Jul/2015:18:30:00Z", "%d/%b/%Y:%H:%M:%S%z"),
    ],
)
def test_a_pattern_means_what_it_does_in_python(text, pattern):
    time = datetime.strptime(text, pattern)
    assert seconds([text], pattern) == [time.replace(tzinfo=time.tzinfo or UTC).timestamp()]


def test_a_zones_name_is_not_passed_over():
    with pytest.raises(KonomiError, match="only UTC and GMT"):
        seconds(["2015-07-21 18:30 JST"], "%Y-%m-%d %H:%M %Z")


def test_the_one_time_in_another_unit_is_blamed():
    with pytest.raises(KonomiError, match=r"row 3.*another unit"):
        seconds([SECONDS, SECONDS, SECONDS * 1000, 0])
