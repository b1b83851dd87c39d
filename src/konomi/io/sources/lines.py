"""Text whose lines are not the rows of a table: a list of items on each line, or rows under a heading."""

import re
from collections import Counter
from dataclasses import replace

import polars as pl

from konomi.errors import KonomiError
from konomi.io import names
from konomi.io.options import Reading
from konomi.io.sources.base import HEAD_ROWS, Table, is_numeric
from konomi.io.sources.delimited import read_delimited, spelled_separator

_HEADING = re.compile(rb"\s*\d+:[ \t]*\r?\n")


def read_lines(name: str, data: bytes, reading: Reading) -> Table | None:
    """The table in such text, or None if it is any other text."""
    if reading.wide:
        return None
    if _HEADING.match(data) and not reading.lists:
        return _under_headings(name, data, reading)
    sample = [line for line in data[: 1 << 20].decode(errors="ignore").splitlines()[:HEAD_ROWS] if line.strip()]
    separator = spelled_separator(reading) or next(
        (mark for mark in ",;|" if any(mark in line for line in sample)), " "
    )
    head = _split(pl.Series(sample, dtype=pl.String), separator).to_list()
    has_header = bool(head) and (_is_header(head[0]) if reading.header is None else reading.header)
    if not reading.lists and (reading.item_column or (has_header and names.known(head[0][2:]))):
        return None
    if not reading.lists and not (_is_ragged(head[has_header:], separator) and not any('"' in line for line in sample)):
        return None
    lines = _numbered(data)[has_header:]
    fields = _split(lines["text"], separator)
    firsts = fields.list.first().str.strip_suffix(":")
    if reading.lists == "baskets":
        frame = pl.DataFrame({"line": lines["line"], "items": fields})
    elif reading.lists == "users" or firsts.is_unique().all():
        frame = pl.DataFrame({"user": firsts, "items": fields.list.slice(1)})
    elif len({len(row) for row in head}) < 5:
        return None
    else:
        raise KonomiError(
            f"{name} has a list on each line. If a line is a user and then their items, add --lists users. "
            "If it is items alone, add --lists baskets."
        )
    roles = {"item": "items"} | ({"session": "line"} if reading.lists == "baskets" else {"user": "user"})
    note = f"{name}: each line is {'a basket of' if reading.lists == 'baskets' else 'a user and then their'} items."
    return Table(name, frame.lazy(), lambda row: f"line {lines['line'][row]}", text=True, roles=roles, notes=(note,))


def _numbered(data: bytes) -> pl.DataFrame:
    """The lines that are not blank."""
    text = pl.Series("text", re.split(r"\r\n?|\n", data.decode()), pl.String).str.strip_chars()
    return text.to_frame().with_row_index("line", 1).filter(pl.col("text") != "")


def _split(lines: pl.Series, separator: str) -> pl.Series:
    if separator == " ":
        return lines.str.extract_all(r"\S+")
    return lines.str.strip_chars(f"{separator} \t").str.split(separator).list.eval(pl.element().str.strip_chars())


def _is_header(first: list[str]) -> bool:
    """`user items`, or `user item1 item2`."""
    return names.name_ids(first) or bool(names.candidates("user", first[:1]))


def _is_ragged(rows: list[list[str]], separator: str) -> bool:
    """Whether rows come in many widths, and their cells are alike, as the fields of a table's row are not."""
    widths = Counter(map(len, rows))
    if len(widths) < 3 or max(widths.values()) > 0.7 * len(rows):
        return False
    items = [cell for row in rows for cell in row[1:]]
    # Between spaces only codes will do, since a column of titles is ragged too.
    plain = r"(?=\D*\d)[\w-]+" if separator == " " else r"[^\t;|:]+"
    if not all(
        re.fullmatch(plain, cell[:200]) for cell in [*items, *(row[0].rstrip(":") for row in rows if separator != " ")]
    ):
        return False
    digits = [len(cell) for cell in items if is_numeric(cell)]
    if not digits:
        return True
    times_and_ratings = max(digits) >= 9 and min(digits) <= 2
    return all(map(str.isdecimal, items)) and not times_and_ratings


def _under_headings(name: str, data: bytes, reading: Reading) -> Table:
    """The Netflix Prize's form: a line such as `17:` names the item of the rows below it."""
    lines = _numbered(data).with_columns(heading=pl.col("text").str.extract(r"^(\d+):$"))
    rows = lines.with_columns(item=pl.col("heading").forward_fill()).filter(pl.col("heading").is_null())
    # Headings become empty lines, so that a message about a row gives its true line.
    table = read_delimited(name, re.sub(rb"(?m)^[ \t]*\d+:[ \t]*(?=\r?$)", b"", data), replace(reading, header=False))
    if table.height != rows.height:
        raise KonomiError(f"{name} has headings such as 1:, but not every line below them is a row. Remove those.")
    first, *rest = table.collect()
    frame = pl.DataFrame(column.alias(str(number)) for number, column in enumerate([first, rows["item"], *rest], 1))
    return replace(table, frame=frame.lazy(), titles=0, notes=(f"{name}: column 2 is the heading above each row.",))
