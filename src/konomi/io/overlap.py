"""Events that were sent to the store and are rows of a log too, as a shop's purchases are of its orders."""

import numpy as np

from konomi.data.times import DAY
from konomi.io.events import UNNAMED, is_purchase, is_return

# A log may be in local time, which is up to 14 hours from UTC, and an event takes a while to arrive.
SLACK = 15 * DAY // 24
PURCHASE, RETURN = "purchase", "return"


def common_kind(kind: str | None) -> str:
    """One name for each kind of event, however a source spells it. A row that names none is a purchase."""
    name = UNNAMED if kind is None else kind.lower()
    if name == UNNAMED or is_purchase(name):
        return PURCHASE
    return RETURN if is_return(name) else name


def among_rows(keys: np.ndarray, times: np.ndarray, row_keys: np.ndarray, row_times: np.ndarray | None) -> np.ndarray:
    """Per event: a row has the same key, and a time within `SLACK`. A row at midnight stands for its whole day.

    A row answers for one event at most, so real repeats stay. Each event takes the earliest row that fits, which
    matches as many as can be. If the rows have no times, their keys alone decide.
    """
    if row_times is None:
        times, row_times = np.zeros(len(keys), np.int64), np.zeros(len(row_keys), np.int64)
    rows = np.flatnonzero(np.isin(row_keys, keys))
    rows = rows[np.lexsort((row_times[rows], row_keys[rows]))]
    row_keys, row_times = row_keys[rows], row_times[rows]
    opens, closes = (row_times - SLACK).tolist(), (row_times + SLACK + np.where(row_times % DAY, 0, DAY)).tolist()

    order = np.lexsort((times, keys))
    firsts, ends = (row_keys.searchsorted(keys[order], side).tolist() for side in ("left", "right"))
    found, row = np.zeros(len(keys), bool), 0
    for event, time, first, end in zip(order.tolist(), times[order].tolist(), firsts, ends, strict=True):
        row = max(row, first)
        while row < end and closes[row] < time:
            row += 1
        if row < end and opens[row] <= time:
            found[event] = True
            row += 1
    return found
