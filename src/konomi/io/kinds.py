"""Ratings or events?"""

import numpy as np

from konomi.data.extremes import usual_scale
from konomi.data.interactions import Kind
from konomi.errors import KonomiError
from konomi.io import names
from konomi.io.options import Reading
from konomi.io.rows import Rows

_MARKERS = (99, 999, 9999, -99, -999, -9999)


def kind_of(rows: Rows, keep: np.ndarray, reading: Reading) -> Kind:
    """The kind of log: as the option says, or the value column's name, or the values of the rows that are kept."""
    if reading.kind == "ratings" and rows.values is None:
        raise KonomiError(f"{rows.name} has no ratings. Name their column with --rating-column.")
    named = names.kind_of(rows.value_column)
    if reading.event_weights and (reading.kind or named) == "ratings":
        raise KonomiError(f"--event-weights is for events, but {rows.name} holds ratings. Add --rating-column none.")
    if reading.kind:
        return "ratings" if reading.kind == "ratings" else "events"
    if rows.values is None or named == "events" or reading.event_weights:
        return "events"
    values, counts = np.unique(rows.values if keep.all() else rows.values[keep], return_counts=True)
    values, counts = values[~np.isnan(values)].astype(float), counts[~np.isnan(values)]
    if len(values) > 2 and 100 * min(counts[0], counts[-1]) < counts.sum():
        values, counts = _without_strays(rows.users[1][keep], rows.values[keep], values, counts, bool(named))
    if len(values) < 2:
        return "ratings" if named else "events"
    low, high, total = values[0], values[-1], counts.sum()
    median = values[np.searchsorted(counts.cumsum(), total / 2)]
    column = f"{rows.name}: " + (f"column {rows.value_column}" if rows.value_column else "the grid")
    either = "Say what it holds with --kind ratings or --kind events"

    for marker, rest in [(high, values[:-1]), (low, values[1:])]:
        far = marker in _MARKERS and len(rest) > 1 and np.abs(rest - marker).min() > 2 * np.ptp(rest)
        if far or (marker == -1 and len(rest) > 2 and rest[0] >= 1):
            raise KonomiError(
                f"{column} holds {marker:g}, apart from all other values. "
                f"If it means not rated, add --unrated {marker:g}; if not, --kind ratings or --kind events."
            )
    commonest = values[counts.argmax()] == 0 and (counts == counts.max()).sum() == 1
    # On a real scale, the lowest step is not many times as common as the next.
    spike = low == 0 and len(values) > 3 and total >= 100 and counts[0] > max(total / 10, 3 * counts[1])
    if spike or (commonest and (not named or (low == 0 and len(values) > 3))):
        raise KonomiError(
            f"{column} holds 0 too often for the end of a scale. If 0 means not rated, add --unrated 0. "
            "If it is a rating, add --kind ratings; if these are counts, --kind events."
        )
    long_tailed = median > 0 and high > 10 * median and counts[values < 0].sum() < total / 10
    if named:
        if not (long_tailed and high > 100):
            return "ratings"
        if len(values) > 21:
            return "events"
        place = rows.place(int(np.nanargmax(rows.values)))
        raise KonomiError(f"{column} holds {high:g} at {place}, far off the scale of the rest. Mend the row. {either}.")
    if _are_steps(values) and not long_tailed:
        if not _fall_off(values, counts):
            return "ratings"
    elif long_tailed:
        return "events"
    elif reading.unrated is not None:
        return "ratings"
    raise KonomiError(f"{column} runs from {low:g} to {high:g}, which could be ratings or counts. {either}.")


def _are_steps(values: np.ndarray) -> bool:
    """Whether distinct values lie on a scale of a few even steps."""
    grids = [(values - values[0]) / step for step in (np.diff(values).min(), 1, 0.5)]
    return any(steps[-1] < 20.5 and np.allclose(steps, steps.round(), atol=0.01) for steps in grids)


def _fall_off(values: np.ndarray, counts: np.ndarray) -> bool:
    """Small counts are evenly spaced too, but unlike ratings they only ever fall off from 1."""
    falling = values[0] == 1 and 2 * counts[0] > counts.sum() and (counts[1:] <= counts[:-1]).all()
    return bool(falling and counts.sum() >= 100 and len(values) > 2)


def _without_strays(
    users: np.ndarray, column: np.ndarray, values: np.ndarray, counts: np.ndarray, named: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values and their counts, less a few strays if the rest are plainly ratings."""
    filled = ~np.isnan(column)
    low, high = usual_scale(users[filled], column[filled])
    usual = (values >= np.float32(low)) & (values <= np.float32(high))
    rest = values[usual], counts[usual]
    plain = len(rest[0]) > 1 and _are_steps(rest[0]) and (named or rest[1].argmax() > 0)
    return rest if plain else (values, counts)
