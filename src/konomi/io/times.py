"""Times as people write them, to microseconds since 1970. A time with no zone is taken as UTC."""

import re

import polars as pl

from konomi.errors import KonomiError
from konomi.io.cells import Where, extent, filled, refuse, row_number

_UNITS = {"s": 10**6, "ms": 10**3, "us": 1, "excel": 86_400 * 10**6}
_EXCEL_1970 = 25_569
_EARLIEST, _LATEST = -30_610_224_000 * 10**6, 253_402_300_799 * 10**6  # the years 1000 and 9999
_ORDERS = ("dmy", "mdy", "ymd")
_PATTERNS = [
    day + clock
    for day in ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y", "%d-%m-%Y", "%m-%d-%Y")
    for clock in ("", " %H:%M", " %H:%M:%S", "T%H:%M:%S", "T%H:%M:%SZ", " %H:%M:%S%.f", "T%H:%M:%S%.f%#z")
]
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_SPELLING = (
    r"^(?<a>[0-9]{1,4})(?:st|nd|rd|th)?[-/. 年]+(?<b>[0-9]{1,2}|[a-z]{3})[a-z]*[-/., 月]+(?<c>[0-9]{1,4})日?"
    r"(?:(?:t|[ ,]+(?:at )?)(?<hour>[0-9]{1,2})[:時](?<minute>[0-9]{2})分?(?::?(?<second>[0-9]{2}(?:[.,][0-9]+)?)秒?)?"
    r" *(?<half>[ap]m)?)? *(?:z|utc|gmt)? *(?:(?<sign>[+-])(?<zone_hour>[0-9]{1,2}):?(?<zone_minute>[0-9]{2})?)?$"
)
DAY_ZERO = r"(?:1899-12-3\d|1904-01-01) "  # where a workbook puts a time of day, in each of its date systems
_NOT_A_TIME = "is not a time. Mend the row, give a pattern with --time-format, or do without by --time-column none."


def microseconds(column: pl.Series, time_format: str | None = None, where: Where = row_number) -> pl.Series:
    """A column of numbers, text or dates as Int64 microseconds since 1970, null where blank."""
    if time_format and "%" not in str(time_format) and time_format not in (*_UNITS, "ns", *_ORDERS):
        raise KonomiError(
            f"--time-format takes dmy, mdy, ymd, s, ms, us, ns, excel or a pattern like %d/%m/%Y; got {time_format!r}."
        )
    if column.null_count() == len(column):
        return pl.repeat(None, len(column), dtype=pl.Int64, eager=True)
    if column.dtype in (pl.Date, pl.Datetime):
        times = column.dt.epoch("us")
    elif column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise KonomiError(f"{where(0)}: column {column.name} holds {column.dtype}, not times.")
    elif time_format and "%" in time_format:
        text = filled(column.cast(pl.String))
        times = _by_pythons_pattern(text, time_format)
        zones = " %Z reads only UTC and GMT, since other names are ambiguous; write an offset, for %z." * (
            "%Z" in time_format
        )
        refuse(column, times.is_null() & text.is_not_null(), where, f"does not fit --time-format {time_format}.{zones}")
    elif column.dtype.is_numeric():
        times = _counted(column, time_format, where)
    else:
        times = _written(column.cast(pl.String), time_format, where)
    _refuse_outside(column, times, _EARLIEST, _LATEST, where)
    return times


def _refuse_outside(column: pl.Series, values: pl.Series, least: float, most: float, where: Where) -> None:
    low, high = extent(values)
    if low < least or high > most:
        refuse(column, ~values.cast(pl.Float64).is_between(least, most), where, _NOT_A_TIME)


def _by_pythons_pattern(text: pl.Series, pattern: str) -> pl.Series:
    """Polars' patterns are chrono's, in which %f counts nanoseconds and %Z skips any word."""
    if found := re.search(r"%S([,:]?)%f", pattern):
        clock = r"(:\d\d:\d\d)" if ":%S" in pattern else r"(\d{14}|[T ]\d{6})"
        text = text.str.replace(clock + found[1] + r"(\d)", "${1}.${2}")
        pattern = pattern.replace(found[0], "%S.%f")
    if "%Z" in pattern:
        text = text.str.replace("GMT", "UTC", literal=True)
    ours = {".%f": "%.f", "%Z": "UTC", "%z": "%#z", "%%": "%%"}
    return _by_pattern(text, re.sub(r"%%|\.%f|%[Zz]", lambda part: ours[part[0]], pattern))


def _by_pattern(text: pl.Series, pattern: str) -> pl.Series:
    try:
        return text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).dt.epoch("us")
    except pl.exceptions.PolarsError as error:
        raise KonomiError(f"--time-format {pattern} is not a usable pattern: {str(error).splitlines()[0]}") from None


def _counted(column: pl.Series, unit: str | None, where: Where) -> pl.Series:
    """Numbers, whose size tells their unit."""
    values = column if column.dtype.is_integer() else column.cast(pl.Float64).fill_nan(None)
    _refuse_outside(column, values, -9e18, 9e18, where)
    values = values.cast(pl.Int64) if values.dtype.is_integer() else values
    low, high = extent(values)
    if unit not in (*_UNITS, "ns"):
        ordered = unit in _ORDERS
        for pattern, scale in [("%Y%m%d", 1), ("%Y%m%d%H%M", 10**4), ("%Y%m%d%H%M%S", 10**6)]:
            if 1900_00_00 * scale < low <= high < 2100_00_00 * scale:
                times = _by_pattern(values.cast(pl.Int64).cast(pl.String), pattern)
                if times.null_count() == values.null_count():
                    return times
        some = values.drop_nulls().gather_every(len(values) // 1000 + 1).sort()
        usual = some[len(some) // 2] if len(some) else 0
        unit = "s" if usual < 1e11 else "ms" if usual < 1e14 else "us" if usual < 1e17 else "ns"
        if 20_000 < low <= high < 80_000:
            unit = "excel"
        elif ordered and high < 1e8:
            refuse(column, values.is_not_null(), where, "has no marks between its parts. Give a pattern like %d%m%Y.")
        elif usual > 3e8 and (high > 300 * usual or low < usual / 300):
            odd = (values.cast(pl.Float64) > 300.0 * usual) | ((values > 3e8) & (values < usual / 300))
            refuse(column, odd, where, "is in another unit than most times. Give all in one unit.")
    if unit == "ns":
        return values.cast(pl.Int64) // 1000
    scale = _UNITS[str(unit)]
    _refuse_outside(column, values, -_LATEST / scale, _LATEST / scale, where)
    if unit == "excel":  # a day's fraction is good to a millisecond at best
        return ((values.cast(pl.Float64) - _EXCEL_1970) * (scale / 1000)).round().cast(pl.Int64) * 1000
    return values * scale if values.dtype.is_integer() else (values * scale).round().cast(pl.Int64)


def _written(column: pl.Series, time_format: str | None, where: Where) -> pl.Series:
    first = column.drop_nulls().head(100)
    if first.cast(pl.Int64, strict=False).null_count() == 0:
        whole = column.cast(pl.Int64, strict=False)
        if whole.null_count() == column.null_count():
            return _counted(whole, time_format, where)
    elif time_format is None and len(column) > 10_000:
        # A long column nearly always keeps to one common pattern, which is many times quicker than `_spelled`.
        fits = {p.split(" ")[0].split("T")[0]: p for p in reversed(_PATTERNS) if _fits(_by_pattern(first, p), first)}
        readings = [times for p in fits.values() if _fits(times := _by_pattern(column, p), column)]
        if len(readings) == 1:
            return readings[0]
    distinct = column.drop_nulls().unique(maintain_order=True)

    def first_row(position: int) -> str:
        return where((column == distinct[position]).arg_true()[0])

    text = filled(distinct)
    decimals = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if 2 * decimals.count() > text.count():
        refuse(distinct, decimals.is_null() & text.is_not_null(), first_row, _NOT_A_TIME)
        whole = text.cast(pl.Int64, strict=False)
        times = _counted(whole if whole.count() == decimals.count() else decimals, time_format, first_row)
    else:
        times = _spelled(text, time_format, first_row)
    return column.replace_strict(distinct, times, default=None, return_dtype=pl.Int64)


def _fits(times: pl.Series, text: pl.Series) -> bool:
    return times.null_count() == text.null_count() and bool((times > _EARLIEST).all())


def _spelled(text: pl.Series, order: str | None, where: Where) -> pl.Series:
    """Dates in any usual spelling, even mixed. The whole column settles the order of day, month and year.

    dateutil took 14 times the CPU time and settles the order date by date. Polars infers no such format as 7/21/15.
    """
    parts = (
        text.str.to_lowercase()
        .str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+|\([日月火水木金土]\)", "")
        .str.replace(r"^([a-z]{3} +[0-9]+) ([0-9:]+(?: \S+)?) ([0-9]{4})$", "$1 $3 $2")  # as Unix's `date` writes it
        .str.replace(r"^([a-z]{3})[a-z]*[-. ]+([0-9]{1,2})(?:st|nd|rd|th)?", "$2 $1")
        .str.extract_groups(_SPELLING)
        .struct.unnest()
    )
    orders = [order] if order in _ORDERS else _ORDERS
    readings = [parts.select(_instant(one, forced=len(orders) == 1)).to_series() for one in orders]
    best, *others = sorted(readings, key=pl.Series.null_count)
    refuse(text, best.is_null() & text.is_not_null(), where, _NOT_A_TIME)
    for other in others:
        if other.null_count() == best.null_count():
            doubt = "can be read as more than one date. Say which with --time-format dmy, mdy or ymd."
            refuse(text, best != other, where, doubt)
    return best


def _instant(order: str, forced: bool) -> pl.Expr:
    """The time that `_SPELLING`'s groups give in this order, or null if there is no such time."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    named = pl.col("b").replace_strict(_MONTHS, range(1, 13), default=None, return_dtype=pl.Int64)
    digits_a, digits_c = pl.col("a").str.len_chars(), pl.col("c").str.len_chars()
    could_lead = pl.lit(order == "ymd") & (digits_a == 2) & (digits_c <= 2) & (named.is_null() | forced)
    year_first = (digits_a == 4) | could_lead
    month_first = pl.lit(order == "mdy") & named.is_null() & ~year_first
    written = pl.when(year_first).then(number("a")).when(digits_c.is_in([2, 4])).then(number("c"))
    year = written + pl.when(written < 69).then(2000).when(written < 100).then(1900).otherwise(0)
    month = pl.when(month_first).then(number("a")).otherwise(pl.coalesce(named, number("b")))
    day = pl.when(year_first).then(number("c")).when(month_first).then(number("b")).otherwise(number("a"))
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    hour, minute = number("hour").fill_null(0), number("minute").fill_null(0)
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    if order == "ymd":
        valid &= year_first | named.is_not_null()
    of_day = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    zone = number("zone_hour").fill_null(0) * 60 + number("zone_minute").fill_null(0)
    minutes = of_day * 60 + minute - pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    return pl.when(valid).then(date.dt.epoch("us") + minutes * 60_000_000 + (second * 1e6).round().cast(pl.Int64))
