"""The quick way through regular text: whole numbers are parsed as such, and never held as text.

That alone would turn the id 007 into 7. So the bytes are counted: any other spelling of a number is longer than its
plain one, and if the table accounts for every byte of the text, then nothing was lost.

Reading every column as text instead took a third more CPU time for a whole load of 10M rows.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

_WHOLE = re.compile(r"0|[1-9][0-9]{0,17}|")
_BLOCK = 1 << 20


def parse(data: bytes, types: list[Any], above: int, **options: Any) -> pl.DataFrame:
    """Polars' reading of the text below the first `above` lines."""
    if data.startswith(b"x"):  # Polars would take `x^` for the mark of packed data
        data, above = b"\n" + data, above + 1
    schema = {str(number): dtype for number, dtype in enumerate(types)}
    return pl.read_csv(
        data,
        has_header=False,
        schema=schema,
        skip_lines=above,
        missing_columns="insert",
        raise_if_empty=False,
        **options,
    )


def carriage_returns(data: bytes) -> int | None:
    """How many there are, or None if one has no line feed after it."""
    if b"\r" not in data:
        return 0
    found = 0
    for block in _blocks(data):
        returns = block[:_BLOCK] == 13
        if (returns[: len(block) - 1] & (block[1:] != 10)).any():
            return None
        found += int(np.count_nonzero(returns))
    return found


def _blocks(data: bytes) -> Iterator[np.ndarray]:
    """Blocks that stay in the cache, each with the first byte of the next."""
    whole = np.frombuffer(data, np.uint8)
    return (whole[start : start + _BLOCK + 1] for start in range(0, len(whole), _BLOCK))


def read_regular(data: bytes, first: list[list[str]], separator: str, above: int, returns: int) -> pl.DataFrame | None:
    """Unquoted text whose `first` rows lie below `above` lines, or None if it is not regular throughout."""
    first = [row for row in first if row]
    step = len(separator)  # `::` is read as `:` with an empty column between any two
    if not first or not separator.isascii() or len(set(separator)) > 1:
        return None
    if len(first[0]) > 100 or any(len(row) != len(first[0]) or not row[-1] for row in first):
        return None
    types = [pl.Int64 if all(map(_WHOLE.fullmatch, cells)) else pl.String for cells in zip(*first, strict=True)]
    spaced = [dtype for dtype in types for _ in range(step)][: (len(types) - 1) * step + 1]
    try:
        wanted = list(range(0, len(spaced), step))
        body = parse(data, spaced, above, separator=separator[0], quote_char=None, columns=wanted)
    except pl.exceptions.PolarsError:
        return None
    start = 0
    for _ in range(above):
        start = data.find(b"\n", start) + 1
    tail = data[-64:]
    tail = tail[len(tail.rstrip(b"\r\n")) :]
    body = body[: body.height - max(tail.count(b"\n") - 1, 0)]
    if body.to_series(-1).has_nulls():  # a short row could make up for a long one
        return None
    between = (
        body.height * (step * (body.width - 1) + 1) - 1 + returns - data.count(b"\r", 0, start) - tail.count(b"\r")
    )
    return body if _plain_bytes(body) + between == len(data) - start - len(tail) else None


def _plain_bytes(body: pl.DataFrame) -> int:
    """The bytes that the cells take when plainly written."""
    whole = body.select(pl.col(pl.Int64))
    lows, highs = whole.min().fill_null(0), whole.max().fill_null(0)
    parts = []
    for name in body.columns:
        if name in lows and lows[name][0] >= 0:
            least, most = len(str(lows[name][0])), len(str(highs[name][0]))
            parts.append(pl.col(name).count().cast(pl.Int64) * least)
            parts += [(pl.col(name) >= 10**digits).sum() for digits in range(least, most)]
        else:
            parts.append(pl.col(name).cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
    return sum(body.lazy().select(part.alias(str(number)) for number, part in enumerate(parts)).collect().row(0))
