"""A log as it was read: one entry per row, with the users' own ids kept to the side."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl

from konomi.data import extremes
from konomi.data.times import DAY
from konomi.errors import KonomiError

Kind = Literal["ratings", "events"]
ANONYMOUS = "session:"  # starts the id of a session that stands in for an unknown user
_PER_ROW = ("users", "items", "values", "times", "sessions", "event_types")


def usual_liked(low: float, high: float) -> float:
    """Where the top quarter of a scale starts."""
    return low + 0.75 * (high - low)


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
    times: np.ndarray | None  # int64 per row: microseconds since 1970, UTC; or without a `clock`, the order x STEP
    user_ids: pl.Series  # distinct, in the order that `ids.index` gives
    item_ids: pl.Series  # likewise; items that only the item table knows are here too
    item_names: pl.Series | None = None  # text or null, one per item id
    # One row per id, with neither ids nor names. Text is a category, a list of text is several, a number is a number.
    item_attributes: pl.DataFrame | None = None
    user_attributes: pl.DataFrame | None = None
    other_users: pl.DataFrame | None = None  # those who have no rows: user_id as text, and the same attributes
    tags: pl.DataFrame | None = None  # user (a position, -1 if not in the log), item, tag, time (as `times`)
    source: str = "a table"
    notes: tuple[str, ...] = ()  # what was taken for what
    left_out: tuple[LeftOut, ...] = ()
    clock: bool = True  # whether `times` are real times, not just an order
    sessions: np.ndarray | None = None  # int32 per row: a number for its visit or order, or -1
    event_types: np.ndarray | None = None  # uint8 per row: a position in `event_weights`
    # By lower-case name, what each type of event counts for; `values` include it. Below 0 is "seen, not liked".
    event_weights: dict[str, float] = field(default_factory=dict)
    weighted: bool = False  # the user gave those weights, so models must read them
    dismissed: pl.DataFrame | None = None  # user_id and item_id as text: seen and not liked, so never to be listed
    # With a least number of rows per user and per item, the log before that filter: it must not count test rows.
    unfiltered: "Interactions | None" = None
    min_rows: tuple[int, int] = (0, 0)
    stores: dict[str, int] = field(default_factory=dict)  # by event store's id, the last of its entries that was read

    def __len__(self) -> int:
        return len(self.users)

    def __repr__(self) -> str:
        users, items = (np.count_nonzero(np.bincount(side)) for side in (self.users, self.items))
        return f"<{self.source}: {len(self):,} {self.kind}, {users:,} users, {items:,} items>"

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest value; of ratings, leaving out strays."""
        if self.kind == "ratings":
            return extremes.usual_scale(self.users, self.values)
        return float(str(self.values.min())), float(str(self.values.max()))  # str: float32's 0.1 stays 0.1

    @cached_property
    def timeline(self) -> bool:
        """Whether different users' times compare. Positions that start afresh for each user do not."""
        if self.times is None:
            return False
        # A position that was read as a time falls on the first day of 1970.
        if self.clock and abs(self.times.min()) > DAY:
            return True
        return not extremes.start_together(self.users, self.times)

    def liked(self, given: float | None = None) -> float:
        """The lowest value that counts as liked: by default the top quarter of the scale, and every event."""
        if given is not None and not (isinstance(given, int | float | np.number) and math.isfinite(given)):
            raise KonomiError(f"--liked must be a number; got {given!r}.")
        if given is not None:
            return float(given)
        return usual_liked(*self.scale) if self.kind == "ratings" else 0.0

    def take(self, rows: np.ndarray) -> Self:
        """The log with only these rows, given as a mask or as positions. Ids keep their positions."""
        columns = {name: column[rows] for name in _PER_ROW if (column := getattr(self, name)) is not None}
        return replace(self, unfiltered=None, **columns)
