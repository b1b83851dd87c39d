"""Delimited text, with any usual separator, line end and quoting."""

import codecs
import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from konomi.errors import KonomiError
from konomi.io import limits, names
from konomi.io.options import Reading
from konomi.io.sources.base import HEAD_ROWS, Table
from konomi.io.sources.csv_fast import carriage_returns, parse, read_regular
from konomi.io.sources.header import find_start, text_table

_UNIT = "\x1f"  # stands in for a separator of several bytes
_SEPARATORS = ["::", "\t", ";", "|", ","]  # the rarer in text, the earlier
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_LINE_END = re.compile(rb"\r\n?|\n")


def utf8(name: str, data: bytes, encoding: str | None) -> bytes:
    """The text of a file as UTF-8 with no byte-order mark."""
    if encoding is None and data[:4096].count(0) > len(data[:4096]) // 10:
        raise KonomiError(
            f"{name} is a binary file, and not Parquet, a workbook, SQLite, gzip or zip. "
            "If it is UTF-16 text, add --encoding utf-16."
        )
    if encoding is not None or not data.isascii():
        try:
            data = data.decode(encoding or "utf-8").encode()
        except UnicodeError as error:
            start = getattr(error, "start", 0)
            line = 1 + (data.count(b"\n", 0, start) or data.count(b"\r", 0, start))
            raise KonomiError(
                f"{name}, line {line}: this is not {encoding or 'UTF-8'} text. Unless the file is binary, "
                "name its encoding with --encoding, such as cp932 (Japanese) or cp1252 (Western)."
            ) from None
    return data.removeprefix(codecs.BOM_UTF8)


def spelled_separator(reading: Reading) -> str | None:
    return reading.separator and _SPELLED.get(reading.separator, reading.separator)


def read_delimited(name: str, data: bytes, reading: Reading, *, lone_column: bool = False) -> Table:
    """The table in UTF-8 text. With `lone_column`, whole lines are its one column unless they are plainly a table."""
    if not data or data.isspace():
        if lone_column:
            return Table(name, pl.LazyFrame())
        raise KonomiError(f"{name} is empty.")
    separator, skipped = spelled_separator(reading), 0
    if told := re.match(rb'"?sep=([ -~\t])"?[,;\t]*(\r\n?|\n)', data):
        separator, skipped, data = separator or told[1].decode(), 1, data[told.end() :]
    end = _LINE_END.search(data, 1 << 17)
    sample = data[: end.end() if end else None].decode()
    separator = str(separator or _separator(sample, lone_column))
    several = len(separator.encode()) > 1 or separator in '"\r\n'
    mark, quoted = _UNIT if several else separator, not several and b'"' in data
    head, ends = _head(sample.replace(separator, mark), mark, quoted)
    if not any(cell.strip() for row in head for cell in row):
        raise KonomiError(f"{name} has no table in its first lines: they are empty, or hold a field far too long.")
    limits.check_shape(name, columns=max(map(len, head)))
    start, has_header = find_start(head, reading)
    if has_header and mark == " " and head[start][0] in ("#", "%"):  # a header written as a comment
        del head[start][0]
    above = ends[start + has_header]
    widths = [len(row) for row in head[start:] if row]
    width = widths[0] if has_header else Counter(widths).most_common(1)[0][0]
    if max(widths) > 100:  # short rows are padded, so a small file can make a vast table
        limits.check_bytes(f"The table of {name}", 16 * max(widths) * (data.count(b"\n") or data.count(b"\r")))
    returns = carriage_returns(data)
    # Polars misreads these without a word: a lone CR, a space before a quote, columns lined up by spaces.
    odd = returns is None or (quoted and re.search(rf'(?m)(^|{re.escape(mark)}) +"[^"]', sample))
    odd = odd or (mark == " " and (data.startswith(b" ") or b"  " in data or b"\n " in data))
    body = None if odd or quoted else read_regular(data, head[start + has_header :], separator, above, returns or 0)
    if body is None:
        data = data.replace(separator.encode(), mark.encode()) if several else data
        rows_below = _Body(name, mark, above, skipped + above, max(widths))
        body = rows_below.read(data, quoted, bool(odd))
        if quoted and _swallows_rows(data, mark, body):
            body = rows_below.read(data, quoted := False, bool(odd))

    def place(row: int) -> str:
        breaks = sum(column.str.count_matches("\n").sum() for column in body.head(row)) if quoted else 0
        return f"line {skipped + above + row + int(breaks) + 1}"

    for extra in body[:, width:]:
        if len(rows := (extra.cast(pl.String).str.strip_chars() != "").arg_true()):
            raise _too_long(name, place(rows[0]))
    return text_table(name, body, head[: start + has_header], has_header, place)


def _swallows_rows(data: bytes, separator: str, body: pl.DataFrame) -> bool:
    """Whether two stray quotes have made one field of the rows between them, in a file that quotes nothing."""
    if b'"' in data[: data.find(b"\n")] or not any(column.str.contains("\n", literal=True).any() for column in body):
        return False
    return {line.count(separator.encode()) for line in data.splitlines() if line} == {body.width - 1} != {0}


def _reader(text: io.TextIOBase, separator: str, quoted: bool, strict: bool = False) -> Any:
    return csv.reader(
        text, delimiter=separator, quotechar='"' if quoted else None, skipinitialspace=True, strict=strict
    )


def _head(sample: str, separator: str, quoted: bool) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines above each."""
    reader = _reader(io.StringIO(sample, newline=""), separator, quoted)
    rows, ends = [], [0]
    with suppress(csv.Error):  # reading the body will say what is wrong, and where
        for row in islice(reader, HEAD_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _separator(sample: str, lone_column: bool) -> str:
    """The separator that uncovers a header, or failing that divides the most rows alike."""

    def merit(separator: str) -> tuple[bool, float]:
        head = _head(sample.replace(separator, _UNIT), _UNIT, separator != "::")[0]
        rows = [row for row in head if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        named = any(names.known(row[:100]) > 1 and 2 * widths[len(row)] >= widths.total() for row in rows[:30])
        return named, max(widths.values(), default=0) / max(len(rows), 1)

    merits = {separator: merit(separator) for separator in _SEPARATORS if separator in sample}
    best = max(merits, key=merits.__getitem__, default=",")
    named, share = merits.get(best, (False, 0))
    if lone_column:
        return best if named or share == 1 else "\x1e"
    return " " if not named and share < 0.5 and merit(" ")[1] > max(share, 0.5) else best


@dataclass(frozen=True)
class _Body:
    """The rows below the header, read by Polars where it can and through the csv module where it cannot."""

    name: str
    separator: str
    above: int  # lines of the data to skip
    lines_above: int  # those, and a `sep=` line that is already gone
    width: int

    def read(self, data: bytes, quoted: bool, odd: bool) -> pl.DataFrame:
        types = [pl.String] * self.width
        if not odd:
            with suppress(pl.exceptions.PolarsError):
                return parse(data, types, self.above, separator=self.separator, quote_char='"' if quoted else None)
        return parse(self._rewritten(data, quoted), types, 0)

    def _rewritten(self, data: bytes, quoted: bool) -> bytes:
        """The rows as regular CSV."""
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        list(islice(lines, self.above))
        reader, regular, done = _reader(lines, self.separator, quoted, strict=True), io.StringIO(), 0
        writer = csv.writer(regular)
        try:
            for row in reader:
                if any(row[self.width :]):
                    raise _too_long(self.name, f"line {self.lines_above + done + 1}")
                writer.writerow(row[: self.width])
                done = reader.line_num
        except csv.Error:
            if quoted and self.separator not in ",;":  # tabs and bars are often written with no quoting at all
                return self._rewritten(data, False)
            raise KonomiError(
                f"{self.name}, line {self.lines_above + done + 1}: a quote does not close at the end of its field, "
                'or the field is far too long. Write a quote within quotes as "".'
            ) from None
        return regular.getvalue().encode()


def _too_long(name: str, place: str) -> KonomiError:
    return KonomiError(
        f"{name}, {place}: this row has more fields than the table has columns. "
        "Put quotes around a field that holds the separator, or name the separator with --separator. "
        "If each line is a user and their items, add --lists users."
    )
