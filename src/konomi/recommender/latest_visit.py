"""A visit since training. One event is lost in a long history, so the visit gets places of its own in the list."""

from dataclasses import replace

import numpy as np

from konomi.data.events import Events
from konomi.kernels.topk import Top
from konomi.models import Queries, Training
from konomi.recommender.baskets import PAUSE

PLACES = (2, 6)  # counted from 0
_OUTWEIGHED = 3  # a visit needs them if the rest of the history has this many times its items


def visits(block: Queries, trained_until: int) -> tuple[np.ndarray, Queries]:
    """The queries whose latest visit came after training and is a small part of their history; and those visits."""
    matrix, times, since = block.matrix, block.times, np.maximum(block.now(trained_until) - PAUSE, trained_until)
    assert times is not None
    sizes = matrix.row_sums(times > since[matrix.rows])
    rows = np.flatnonzero(block.changed & (sizes > 0) & (matrix.lengths - sizes >= _OUTWEIGHED * sizes))
    nobody = block.take(np.full(len(rows), -1, np.int32))
    if not len(rows):
        return rows, nobody
    events = block.events.take(rows)
    return rows, nobody.plus(events.where(events.times > since[rows][events.rows]), add=True)


def of_items(train: Training, items: np.ndarray, n_items: int) -> Queries:
    """One query: someone new who has just taken these items together."""
    nobody, size = train.queries.take(np.full(1, -1, np.int32)), len(items)
    values = np.full(size, train.scale[1] if train.kind == "ratings" else 1, np.float32)
    times = None if train.times is None else np.full(size, train.period[1] + PAUSE)
    sessions, types = np.zeros(size, np.int32), np.zeros(size, np.uint8)
    nobody = replace(nobody, matrix=nobody.matrix._replace(width=n_items))
    return nobody.plus(Events(np.array([0, size], np.int32), items, values, times, sessions, types), add=True)


def promote(top: Top, own: np.ndarray, items: np.ndarray) -> None:
    """Move each row's `items` up to `PLACES`, unless they are there or higher. The scores stay with their places."""
    places = np.arange(size := top.columns.shape[1])
    for item, place in zip(items.T, PLACES, strict=True):
        found = top.columns == item[:, None]
        was = np.where(found.any(axis=1), found.argmax(axis=1), size)
        rows = np.flatnonzero((item >= 0) & (was > place) & (own > place))
        if len(rows):
            shifted = places - ((places > place) & (places <= was[rows, None]))
            top.columns[rows] = np.take_along_axis(top.columns[rows], shifted, axis=1)
            top.columns[rows, place] = item[rows]
            own[rows] = np.minimum(own[rows] + (was[rows] >= own[rows]), top.lengths[rows])
