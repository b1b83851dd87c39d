"""Which rows are held out."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from konomi.data.interactions import Interactions
from konomi.errors import KonomiError, unknown
from konomi.kernels import noise, sequence
from konomi.kernels.csr import group

_FORMS = {
    "time": "time:0.1 (a share of the rows, between 0 and 1) or time:2024-06-01",
    "last": "last:20 or last:10,share=0.2",
    "random": "random:0.2, with a share between 0 and 1",
    "folds": "folds:5, with 2 to 100 folds",
    "auto": "auto",
}


@dataclass(frozen=True)
class Split:
    kind: str
    share: float | None = None
    count: int = 0
    date: datetime | None = None

    @classmethod
    def parse(cls, spec: str) -> "Split":
        kind, _, rest = (part.strip() for part in str(spec).partition(":"))
        if kind not in _FORMS:
            raise unknown("split", kind, _FORMS)
        try:
            if kind == "time" and re.match(r"\d{4}-", rest):
                date = datetime.fromisoformat(rest)
                return cls(kind, date=date if date.tzinfo else date.replace(tzinfo=UTC))
            if kind in ("time", "random") and 0 < float(rest) < 1:
                return cls(kind, float(rest))
            if kind == "folds" and 2 <= int(rest) <= 100:
                return cls(kind, count=int(rest))
            last = re.fullmatch(r"([1-9]\d{0,8})(?:\s*,\s*share\s*=(.+))?", rest)
            if kind == "last" and last and (not last[2] or 0 < float(last[2]) < 1):
                return cls(kind, float(last[2]) if last[2] else None, int(last[1]))
            if kind == "auto" and not rest:
                return cls(kind)
        except ValueError:
            pass
        raise KonomiError(f"Cannot read the split {spec!r}. Write it as {_FORMS[kind]}.")

    def __str__(self) -> str:
        date = self.date and self.date.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
        share = f",share={self.share}" if self.count and self.share else ""
        return f"{self.kind}:{date or self.count or self.share}{share}".removesuffix(":None")

    @property
    def folds(self) -> int:
        return self.count if self.kind == "folds" else 1

    @property
    def question(self) -> str:
        """What a result under this split means."""
        if self.kind == "time":
            return "one cut for everybody, which measures later visits"
        if self.kind == "last":
            return "each user's latest rows, which often means the current visit"
        return "rows at random, which measures filling in gaps"

    def apply(
        self, log: Interactions, seed: int, fold: int = 0, repeats: bool = False
    ) -> tuple[Interactions, Interactions]:
        """The training rows and the test rows."""
        held = self._held(log, seed, fold, repeats)
        if held.all() or not held.any():
            raise KonomiError(
                f"The split {self} leaves no {'training' if held.any() else 'test'} rows. {self._advice(log)}"
            )
        train, test = log.take(~held), log.take(held)
        if self.kind == "time" and log.tags is not None and test.times is not None:
            train = replace(train, tags=log.tags.filter(pl.col("time") < test.times.min()))
        return train, test

    def _held(self, log: Interactions, seed: int, fold: int, repeats: bool) -> np.ndarray:
        if self.kind in ("random", "folds"):
            # Whole pairs go to one side, unless having an item again is what is to be measured.
            draws = noise.uniform(seed, log.users, np.arange(len(log)) if repeats else log.items)
            low, high = (0, self.share) if self.share else (fold / self.count, (fold + 1) / self.count)
            ordered = np.append(np.sort(draws), 1)
            return (draws >= ordered[round(low * len(log))]) & (draws < ordered[round(high * len(log))])
        if log.times is None:
            raise KonomiError(
                f"The split {self} needs times, and this log has none. Give --time-column, or use random:0.2."
            )
        if self.date:
            return log.times >= round(self.date.timestamp() * 1e6)
        if self.kind == "time":
            assert self.share
            place = min(round((1 - self.share) * len(log)), len(log) - 1)
            cut = np.partition(log.times, place)[place]
            return log.times >= cut if cut > log.times.min() else log.times > cut
        return self._latest(log, log.times, seed)

    def _latest(self, log: Interactions, times: np.ndarray, seed: int) -> np.ndarray:
        starts, order = by_user_and_time(log, seed)
        sizes = np.diff(starts)
        most = (
            np.floor(self.share * sizes + 1e-9).astype(int)
            if self.share
            else np.where(sizes > self.count, sizes - 1, 0)
        )
        cuts = starts[1:] - np.minimum(self.count, most)
        if log.kind == "events":  # a basket is tested whole if it fits, and is otherwise left whole in training
            clock = times[order]
            edges = np.union1d(np.flatnonzero(clock[1:] != clock[:-1]) + 1, starts)
            before, after = edges[np.searchsorted(edges, cuts, "right") - 1], edges[np.searchsorted(edges, cuts)]
            cuts = np.where(starts[1:] - before <= most, before, after)
        held = np.empty(len(log), bool)
        held[order] = np.arange(len(log)) >= np.repeat(cuts, sizes)
        return held

    def _advice(self, log: Interactions) -> str:
        if self.kind == "time" and log.times is not None:
            first, last = (np.datetime64(int(end), "us").astype("M8[s]") for end in (log.times.min(), log.times.max()))
            return f"The log runs from {first} to {last}; cut between those, or use random:0.2."
        if self.kind == "last":
            return f"The longest history has {np.bincount(log.users).max():,} rows; hold out fewer, or use random:0.2."
        return f"The log has only {len(log):,} rows."


def by_user_and_time(log: Interactions, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each user's rows start, and all rows by user, then time. Equal times are ordered by `seed` alone."""
    draws = (noise.uniform(seed, log.users, log.items) * 2**62).astype(np.int64)
    starts, order = group(log.users, len(log.user_ids))
    for key in [draws] if log.times is None else [draws, log.times]:
        order = order[sequence.sort_rows(starts, key[order])]
    return starts, order
