"""Logs that were read apart, as one."""

from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError


def concat(log: Interactions, others: list[Interactions]) -> Interactions:
    """The rows of `log` and then of the others, over one set of ids. Names, attributes and tags are those of `log`."""
    parts = [log, *others]
    user_ids, user_moves = _united([part.user_ids for part in parts])
    item_ids, item_moves = _united([part.item_ids for part in parts])
    for other in others:
        if log.times is not None and other.times is not None and log.clock != other.clock:
            raise KonomiError(f"Only one of {log.source} and {other.source} has real times. Give both the same column.")

    # A part with no times comes after all of the first.
    times = log.times
    if times is not None:
        later = [np.full(len(part), times.max() + 1) if part.times is None else part.times for part in others]
        times = np.concatenate([times, *later])
    tags = log.tags
    if tags is not None:
        users = np.append(user_moves[0], np.int32(-1))[tags["user"].to_numpy()]
        tags = tags.with_columns(user=users, item=item_moves[0][tags["item"].to_numpy()])
    user_rows, item_rows = (
        pl.Series(ids.positions(mine, all_ids)).replace(-1, None)
        for mine, all_ids in [(log.user_ids, user_ids), (log.item_ids, item_ids)]
    )
    weights = log.event_weights | {name: weight for part in parts[::-1] for name, weight in part.event_weights.items()}
    return replace(
        log,
        users=np.concatenate([move[part.users] for move, part in zip(user_moves, parts, strict=True)]),
        items=np.concatenate([move[part.items] for move, part in zip(item_moves, parts, strict=True)]),
        values=np.concatenate([part.values for part in parts]),
        times=times,
        sessions=None if log.sessions is None else _sessions(parts),
        event_types=None if log.event_types is None else np.concatenate([_types(part, weights) for part in parts]),
        event_weights=weights,
        user_ids=user_ids,
        item_ids=item_ids,
        item_names=_names(parts, item_moves, len(item_ids)),
        item_attributes=None if log.item_attributes is None else _gathered(log.item_attributes, item_rows),
        user_attributes=None if log.user_attributes is None else _gathered(log.user_attributes, user_rows),
        tags=tags,
        unfiltered=None,
    )


def _united(sides: list[pl.Series]) -> tuple[pl.Series, list[np.ndarray]]:
    """The ids of all sides, and for each side where its own stand among them."""
    united, moved = ids.index(reduce(ids.appended, sides))
    return united, np.split(moved, np.cumsum([len(side) for side in sides])[:-1])


def _gathered(table: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    return table.select(pl.all().gather(rows))


def _names(parts: list[Interactions], moves: list[np.ndarray], n_items: int) -> pl.Series | None:
    """An item that only a later part has keeps its name from there, since that is all that describes it."""
    if parts[0].item_names is None:
        return None
    names = pl.Series("name", [None] * n_items, pl.String)
    for part, move in list(zip(parts, moves, strict=True))[::-1]:
        if part.item_names is not None:
            names = pl.Series("name", [None] * n_items, pl.String).scatter(move, part.item_names).fill_null(names)
    return names


def _sessions(parts: list[Interactions]) -> np.ndarray:
    columns, first = [], 0
    for part in parts:
        own = np.full(len(part), -1, np.int32) if part.sessions is None else part.sessions
        columns.append(np.where(own < 0, own, own + first))
        first += int(own.max()) + 1
    return np.concatenate(columns)


def _types(part: Interactions, weights: dict[str, float]) -> np.ndarray:
    if part.event_types is None:
        return np.zeros(len(part), np.uint8)
    return np.array([list(weights).index(name) for name in part.event_weights], np.uint8)[part.event_types]
