"""How to find a table in rows of text: where it starts, and whether its first row holds names."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.options import Reading
from konomi.io.sources.base import NUMERIC, Table, distinct_names, is_numeric

_ADDRESS_OR_HASH = re.compile(r"[^@\s]+@[^@\s]+\.\w+|[0-9a-fA-F-]{16,}")


def find_start(head: list[list[str]], reading: Reading) -> tuple[int, bool]:
    """The row at which the table starts, past any titles, and whether that row holds the names of the columns."""
    filled = [[cell for cell in row if cell.strip()] for row in head]
    usual = Counter(len(row) for row in reversed(filled) if row).most_common(1)[0][0]
    asked = {names.key(name) for name in (reading.user_column, reading.item_column) if not str(name or 0).isdigit()}
    wordy = [bool(row) and not any(map(is_numeric, row)) for row in filled]
    if reading.header is not False and not reading.wide:
        # Only rows above the first full row of data can be the header; the one with the most known names is.
        end = next((n for n, row in enumerate(filled) if len(row) >= max(usual, 3) and not wordy[n]), len(head))
        scores = [names.known(row) + 2 * len(asked & set(map(names.key, row))) for row in filled[: min(end + 1, 30)]]
        best = scores.index(max(scores))
        above = [row for row in filled[:best] if len(row) >= len(filled[best])]
        # Where every row is words, one of them may hold a book and a view by chance.
        sides = [names.candidates(side, filled[best]) for side in ("user", "item")]
        chance = above and all(wordy[n] for n, row in enumerate(filled) if row) and not (all(sides) or asked)
        chance = chance or _is_like_the_rest(head[best], head[best + 1 :])
        if scores[best] >= 2 and not chance and (len(above) < 2 or usual <= 2 or wordy[best]):
            return best, True
        if _has_pandas_header(head, reading):
            return 0, True
    # A title is words alone, or a single cell. A short row of data is data, to be counted later.
    titles = [len(row) < min(usual, 2) or (wordy[n] and len(row) < usual - 1) for n, row in enumerate(filled)]
    titles = [title and not (filled[n] and NUMERIC.fullmatch(filled[n][0])) for n, title in enumerate(titles)]
    start = titles.index(False)
    if reading.header is not None:
        return start, reading.header
    first, rest = head[start], head[start + 1 :]
    if reading.wide:
        corner = first[0].strip()
        labelled = not corner and all(row[0].strip() for row in rest if any(row))
        words = any(not is_numeric(cell) for cell in cells.filled(pl.Series(first[1:], dtype=pl.String)).drop_nulls())
        return start, labelled or words or names.known([corner]) > 0 or _heads_numbers(0, first, rest)
    if not wordy[start] or _is_like_the_rest(first, rest):
        return start, False
    named = names.known(first) > 0 or any(names.key(cell) in asked for cell in first)
    return start, named or any(_heads_numbers(column, first, rest) for column in range(len(first)))


def _is_like_the_rest(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a row is data, though a cell such as `like` or `student` could name a column."""
    if names.name_ids(first):
        return False
    for column, cell in enumerate(first):
        below = [row[column].strip() for row in rest if len(row) > column and row != first]
        shapes = [re.sub(r"\d+", "0", text[:200]) for text in [cell.strip(), *below]]
        if shapes[0] and (shapes[0] in shapes[1:] or _ADDRESS_OR_HASH.fullmatch(cell.strip()[:200])):
            return True
    return False


def _has_pandas_header(head: list[list[str]], reading: Reading) -> bool:
    """Whether the first row is a blank above row numbers and then a name or two, or counts the columns."""
    first, below = head[0], [row[0] for row in head[1:] if row]
    if first[:1] == [""]:
        labelled = names.are_numbers(first[1:]) or (len(first) == 2 and names.known(first) > 0)
        return labelled and all(map(str.isdecimal, below))
    if not names.are_numbers(first) or len(first) < 3 or ("0" in below and len(first) == 3):
        return False
    if len(first) == 3 and reading.header is None:
        raise KonomiError(
            "A first row of 0, 1, 2 could be data or the columns' numbers. Say which with --no-header or --header."
        )
    return True


def _heads_numbers(column: int, first: list[str], rest: list[list[str]]) -> bool:
    """Whether a word stands above numbers."""
    below = [row[column] for row in rest if len(row) > column and row[column].strip()]
    word = first[column].strip() and not is_numeric(first[column])
    return bool(word) and 2 * sum(map(is_numeric, below)) > len(below)


def text_table(
    name: str, body: pl.DataFrame, top: list[list[str]], has_header: bool, place: Callable[[int], str]
) -> Table:
    """The table below the rows `top`, without its empty rows and unnamed empty columns."""
    above, header = (top[:-1], top[-1]) if has_header else (top, [])
    labels = [*(cell.strip() for cell in header), *[""] * body.width][: body.width]
    titles = distinct_names(labels) if header else [str(number + 1) for number in range(body.width)]
    named = zip(body, labels, titles, strict=True)
    body = pl.DataFrame([column.alias(title) for column, label, title in named if label or not _is_empty(column)])
    table = Table(
        name, body.lazy(), place, has_header, text=True, titles=sum(bool("".join(row).strip()) for row in above)
    )
    if (blank := _blank(body)).any():
        rows, body = np.flatnonzero(~blank), body.filter(~blank)
        table = replace(table, frame=body.lazy(), place=lambda row: place(int(rows[row])))
    if body.height > 1 and body.width > 1:
        column = next(column for column in body if not _blank(column[-1:].to_frame())[0])
        if re.match(cells.TOTAL, str(column[-1]).strip()) and (column == column[-1]).sum() == 1:
            raise KonomiError(f"{table.where(body.height - 1)}: {column[-1]!r} starts a row of totals. Remove the row.")
    return table


def _is_empty(column: pl.Series) -> bool:
    plainly_filled = any(cell is not None and str(cell).strip() for cell in column.head(10).to_list())
    return not plainly_filled and bool(_blank(column.to_frame()).all())


def _blank(frame: pl.DataFrame) -> np.ndarray:
    """Which rows hold nothing but spaces."""
    blank = np.ones(frame.height, bool)
    for column in frame:
        # A quick first sieve: only what starts with a space sorts before `!`.
        blank &= ((column < "!").fill_null(True) if column.dtype == pl.String else column.is_null()).to_numpy()
        if not blank.any():
            return blank
    for column in frame:
        rows = np.flatnonzero(blank)
        blank[rows] = cells.trimmed(column.gather(rows).cast(pl.String)).is_null().to_numpy()
    return blank
