"""Queries that arrive after training: someone new, or a known user's fresh events."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from konomi.errors import KonomiError
from konomi.kernels.csr import merge
from konomi.models.training import Training
from konomi.models.queries import Queries
from konomi.recommender.catalog import Catalog, listed

# Oldest first: {item: rating}, or items and (item, rating) pairs.
History = Mapping[Any, float | None] | Iterable[Any]
_SECOND = 1_000_000
_LARGEST_COUNT = 1e12


def extended(
    train: Training, stored: Queries, history: History, catalog: Catalog, latest: int
) -> tuple[Queries, list[Any]]:
    """One user's `stored` history followed by `history`, and the items of that which the model does not know.

    The new entries come a second apart after `latest`, so that models which read the order see it.
    """
    entries = history.items() if isinstance(history, Mapping) else listed(history)
    pairs = [each if isinstance(each, tuple | list) and len(each) == 2 else (each, None) for each in entries]
    values = np.array([_value(train, *pair) for pair in pairs], np.float32)
    rows, skipped = catalog.find([item for item, _ in pairs])
    if not (known := rows >= 0).any():
        return stored, skipped
    columns = np.concatenate([stored.matrix.indices, rows[known]])
    data, times = np.concatenate([stored.matrix.data, values[known]]), stored.times
    if times is not None:
        times = np.concatenate([times, latest + _SECOND * np.arange(1, known.sum() + 1)])
    matrix, times = merge(np.zeros_like(columns), columns, data, times, (1, train.n_items), train.kind == "events")
    return Queries(matrix, times, np.array([-1], np.int32)), skipped


def _value(train: Training, item: Any, value: Any) -> float:
    """An item without a value was liked: the least rating that says so, or one event."""
    rated = train.kind == "ratings"
    if value is None:
        return train.liked if rated else 1.0
    low, high = train.scale if rated else (1 / _LARGEST_COUNT, _LARGEST_COUNT)
    slack = 1e-6 * max(abs(low), abs(high)) * rated  # the scale went through float32
    if not isinstance(value, int | float | np.integer | np.floating) or not low - slack <= value <= high + slack:
        rule = f"a rating from {low:g} to {high:g}" if rated else f"a count above 0 and up to {high:g}"
        raise KonomiError(f"The history gives {value!r} for {item!r}; that should be {rule}.")
    return float(value)
