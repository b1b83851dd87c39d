"""A log as it was read: one entry per row, with the users' own ids kept to the side."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from konomi.errors import KonomiError

Kind = Literal["ratings", "events"]


@dataclass(frozen=True)
class LeftOut:
    """Rows of the source that are not in the log. `first` says where to find one, such as `line 624`."""

    reason: str
    rows: int
    first: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Who rated, bought or played what. Make one with `konomi.load`.

    Every row is kept, repeated pairs too: they are merged only after a split.
    """

    kind: Kind
    users: np.ndarray  # int32 per row: a position in user_ids
    items: np.ndarray  # int32 per row: a position in item_ids
    values: np.ndarray  # float32 per row, finite: a rating, or for events a count or weight above 0
    times: np.ndarray | None  # int64 per row: microseconds since 1970, UTC
    user_ids: pl.Series  # distinct, in the order that `ids.index` gives
    item_ids: pl.Series  # likewise; items that only the item table knows are here too
    item_names: pl.Series | None = None  # text or null, one per item id
    # One row per id, with neither ids nor names. Text is a category, a list of text is several, a number is a number.
    item_attributes: pl.DataFrame | None = None
    user_attributes: pl.DataFrame | None = None
    tags: pl.DataFrame | None = None  # user (a position, -1 if not in the log), item, tag, time (as `times`)
    source: str = "a table"
    notes: tuple[str, ...] = ()  # what was taken for what
    left_out: tuple[LeftOut, ...] = ()

    def __len__(self) -> int:
        return len(self.users)

    def __repr__(self) -> str:
        users, items = (np.count_nonzero(np.bincount(side)) for side in (self.users, self.items))
        return f"<{self.source}: {len(self):,} {self.kind}, {users:,} users, {items:,} items>"

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest value."""
        return float(str(self.values.min())), float(str(self.values.max()))  # str: float32's 0.1 stays 0.1

    def liked(self, given: float | None = None) -> float:
        """The lowest value that counts as liked: by default the top quarter of the scale, and every event."""
        if given is not None and not (isinstance(given, int | float | np.number) and math.isfinite(given)):
            raise KonomiError(f"--liked must be a number; got {given!r}.")
        if given is not None:
            return float(given)
        low, high = self.scale
        return low + 0.75 * (high - low) if self.kind == "ratings" else 0.0

    def take(self, rows: np.ndarray) -> Self:
        """The log with only these rows, given as a mask or as positions. Ids keep their positions."""
        times = None if self.times is None else self.times[rows]
        return replace(self, users=self.users[rows], items=self.items[rows], values=self.values[rows], times=times)
