"""Which rows are held out."""

import re
import zlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from konomi.data.interactions import Interactions
from konomi.errors import KonomiError, unknown
from konomi.kernels import noise, sequence
from konomi.recommender.prepare import has_texts

_FORMS = {
    "time": "time:0.1 (a share of the rows, between 0 and 1) or time:2024-06-01",
    "last": "last:20 or last:10,share=0.2",
    "leave-one-out": "leave-one-out",
    "last-basket": "last-basket",
    "new-items": "new-items:0.2, with a share of the items between 0 and 1",
    "random": "random:0.2, with a share between 0 and 1",
    "folds": "folds:5, with 2 to 100 folds",
    "auto": "auto",
}
_QUESTIONS = {
    "time": "one cut for everybody, which measures later visits",
    "last": "each user's latest rows, which often means the current visit",
    "leave-one-out": "each user's last row, which measures the next item",
    "last-basket": "each user's last basket, whole, which measures the next basket",
    "new-items": "all rows of some items, which measures items that nobody has had yet",
    "random": "rows at random, which measures filling in gaps",
    "folds": "rows at random, which measures filling in gaps",
}
NO_ORDER = (
    "needs the rows' order, and this log has no times that give one. "
    "Give --time-column or --order-column (row, if the file is in order)"
)
_IN_ORDER = ("time", "last", "leave-one-out", "last-basket")


@dataclass(frozen=True)
class Split:
    """A question: which rows are held out, and how they are put to a model."""

    kind: str
    share: float | None = None
    count: int = 0
    date: datetime | None = None
    replay: bool = False  # each test event is a query, from all that its user did before it

    @classmethod
    def parse(cls, spec: str, replay: bool = False) -> "Split":
        kind, _, rest = (part.strip() for part in str(spec).partition(":"))
        if kind not in _FORMS:
            raise unknown("split", kind, _FORMS)
        try:
            split = cls._of(kind, rest)
        except ValueError:
            raise KonomiError(f"Cannot read the split {spec!r}. Write it as {_FORMS[kind]}.") from None
        if replay and kind not in (*_IN_ORDER, "auto"):
            raise KonomiError(f"--replay goes through test events in order, and {split} has none. Use time:0.1.")
        return replace(split, replay=replay)

    @classmethod
    def _of(cls, kind: str, rest: str) -> "Split":
        if kind == "time" and re.match(r"\d{4}-", rest):
            date = datetime.fromisoformat(rest)
            return cls(kind, date=date if date.tzinfo else date.replace(tzinfo=UTC))
        if kind in ("time", "random", "new-items") and 0 < float(rest) < 1:
            return cls(kind, float(rest))
        if kind == "folds" and 2 <= int(rest) <= 100:
            return cls(kind, count=int(rest))
        last = re.fullmatch(r"([1-9]\d{0,8})(?:\s*,\s*share\s*=(.+))?", rest)
        if kind == "last" and last and (not last[2] or 0 < float(last[2]) < 1):
            return cls(kind, float(last[2]) if last[2] else None, int(last[1]))
        if kind in ("auto", "leave-one-out", "last-basket") and not rest:
            return cls(kind)
        raise ValueError(rest)

    def __str__(self) -> str:
        date = self.date and self.date.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
        share = f",share={self.share}" if self.count and self.share else ""
        return f"{self.kind}:{date or self.count or self.share}{share}".removesuffix(":None")

    @property
    def folds(self) -> int:
        return self.count if self.kind == "folds" else 1

    @property
    def in_order(self) -> bool:
        """Whether a user's test rows come after their training rows."""
        return self.kind in _IN_ORDER

    @property
    def question(self) -> str:
        """What a result under this split means."""
        if self.replay:
            return "each test event is predicted from all that its user did before it, which measures the next click"
        return _QUESTIONS[self.kind]

    def apply(
        self, log: Interactions, seed: int, fold: int = 0, repeats: bool = False
    ) -> tuple[Interactions, Interactions]:
        """The training rows and the test rows."""
        held = self.held(log, seed, fold, repeats)
        if held.all() or not held.any():
            raise KonomiError(
                f"The split {self} leaves no {'training' if held.any() else 'test'} rows. {self._advice(log)}"
            )
        train, test = log.take(~held), log.take(held)
        if self.kind == "time" and log.tags is not None and test.times is not None:
            train = replace(train, tags=log.tags.filter(pl.col("time") < test.times.min()))
        return train, test

    def held(self, log: Interactions, seed: int, fold: int = 0, repeats: bool = False) -> np.ndarray:
        """Per row: it is a test row."""
        if self.kind in ("random", "folds"):
            # Whole pairs go to one side, unless having an item again is what is to be measured.
            draws = noise.uniform(seed, log.users, np.arange(len(log)) if repeats else log.items)
            low, high = (0, self.share) if self.share else (fold / self.count, (fold + 1) / self.count)
            ordered = np.append(np.sort(draws), 1)
            return (draws >= ordered[round(low * len(log))]) & (draws < ordered[round(high * len(log))])
        if self.kind == "new-items":
            return self._new_items(log, seed)[log.items]
        if log.times is None:
            raise KonomiError(f"The split {self} {NO_ORDER}, or use random:0.2.")
        if self.kind == "time":
            return self._after_the_cut(log, log.times)
        if self.kind == "last":
            starts, order = _shuffled_ties(log, log.times, seed)
            cuts = self._before_the_latest(log, starts, order)
        else:
            starts, order = sequence.by_user_and_time(log.users, len(log.user_ids), log.times)
            if self.kind == "last-basket":
                return _last_baskets(log, log.times, starts, order)
            cuts = starts[1:] - (np.diff(starts) > 1)
        held = np.empty(len(log), bool)
        held[order] = np.arange(len(log)) >= np.repeat(cuts, np.diff(starts))
        return held

    def _after_the_cut(self, log: Interactions, times: np.ndarray) -> np.ndarray:
        if not log.timeline and times.min() < times.max():
            raise KonomiError(
                f"The split {self} needs an order that all users share, and this log numbers each user's rows afresh. "
                "Use leave-one-out or last-basket."
            )
        if self.date:
            if not log.clock:
                raise KonomiError(f"The split {self} needs real times, and this log has only an order. Use time:0.1.")
            return times >= round(self.date.timestamp() * 1e6)
        assert self.share
        place = min(round((1 - self.share) * len(log)), len(log) - 1)
        cut = np.partition(times, place)[place]
        return times >= cut if cut > times.min() else times > cut

    def _before_the_latest(self, log: Interactions, starts: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Per user, where in `order` their test rows start."""
        assert log.times is not None
        sizes = np.diff(starts)
        if self.share:
            most = np.floor(self.share * sizes + 1e-9).astype(int)
        else:
            most = np.where(sizes > self.count, sizes - 1, 0)
        cuts = starts[1:] - np.minimum(self.count, most)
        if log.kind != "events":
            return cuts
        # A basket is tested whole if it fits, and is otherwise left whole in training.
        clock = log.times[order]
        edges = np.union1d(np.flatnonzero(clock[1:] != clock[:-1]) + 1, starts)
        before, after = edges[np.searchsorted(edges, cuts, "right") - 1], edges[np.searchsorted(edges, cuts)]
        return np.where(starts[1:] - before <= most, before, after)

    def _new_items(self, log: Interactions, seed: int) -> np.ndarray:
        """Per item: it is held out. The draw follows its id, so another cut of the same log gets the same items."""
        if log.item_attributes is None and not has_texts(log):
            raise KonomiError(
                f"The split {self} needs something to know a new item by, and this log has no item names, descriptions "
                "or attributes. Give a table of them with --items, or --name-column."
            )
        assert self.share
        present = np.flatnonzero(np.bincount(log.items))
        keys = np.array([zlib.crc32(each.encode()) for each in log.item_ids.gather(present).cast(pl.String)])
        held = np.zeros(len(log.item_ids), bool)
        order = np.argsort(noise.uniform(seed, np.zeros_like(keys), keys), kind="stable")
        held[present[order[: round(self.share * len(present))]]] = True
        return held

    def _advice(self, log: Interactions) -> str:
        if self.kind == "time" and log.times is not None and log.clock:
            first, last = (np.datetime64(int(end), "us").astype("M8[s]") for end in (log.times.min(), log.times.max()))
            return f"The log runs from {first} to {last}; cut between those, or use random:0.2."
        if self.kind == "last-basket":
            return "No user has two baskets. Check --session-column and the times, or use leave-one-out."
        if self.kind in ("last", "leave-one-out"):
            return f"The longest history has {np.bincount(log.users).max():,} rows; hold out fewer, or use random:0.2."
        return f"The log has only {len(log):,} rows."


def _shuffled_ties(log: Interactions, times: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each user's rows start, and all rows by user, then time. Equal times are ordered by `seed` alone."""
    draws = (noise.uniform(seed, log.users, log.items) * 2**62).astype(np.int64)
    starts, order = sequence.by_user_and_time(log.users, len(log.user_ids), draws)
    return starts, order[sequence.sort_rows(starts, times[order])]


def _last_baskets(log: Interactions, times: np.ndarray, starts: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Per row: it shares the session, or else the time, of its user's last row; and that user has other rows."""
    last = order[starts[1:] - 1][log.users]
    held = times == times[last]
    if log.sessions is not None:
        held = (log.sessions == log.sessions[last]) & (held | (log.sessions >= 0))
    sizes = np.bincount(log.users[held], minlength=len(log.user_ids))
    if sizes.max() == 1:
        raise KonomiError(
            "The split last-basket needs baskets, and no user's last rows share a time or a session. "
            "Name the column of orders with --session-column, or use leave-one-out."
        )
    return held & (sizes < np.diff(starts))[log.users]
