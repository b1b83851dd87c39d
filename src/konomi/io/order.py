"""Logs that have an order and no clock."""

import numpy as np

from konomi.data.interactions import Interactions
from konomi.data.times import STEP
from konomi.io.columns import in_file_order
from konomi.io.options import Reading
from konomi.io.rows import Rows

# A log's notes are all that it remembers of its source, and its test set must be ordered by the same column.
_ORDERED_BY = "There is no clock: rows are in the order of "
_FILE_ORDER = "the file"


def put_in_order(rows: Rows, reading: Reading, like: Interactions | None = None) -> None:
    """Number the rows where the file's order is theirs, and say what orders them."""
    if in_file_order(reading):
        start = 0 if like is None or like.times is None else int(like.times.max())  # test rows come after
        rows.times, rows.clock = start + STEP * np.arange(1, len(rows) + 1, dtype=np.int64), False
        rows.notes.append(f"{_ORDERED_BY}{_FILE_ORDER}.")
    elif "order" in rows.columns:
        rows.notes.append(f"{_ORDERED_BY}column {rows.columns['order']}.")


def order_column_of(log: Interactions) -> str | None:
    """The `order_column` that would read another file as this log was read."""
    told = [note.removeprefix(_ORDERED_BY)[:-1] for note in log.notes if note.startswith(_ORDERED_BY)]
    if log.clock or not told:
        return None
    return "row" if told[-1] == _FILE_ORDER else told[-1].removeprefix("column ")
