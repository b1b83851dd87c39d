"""The list for someone with no rows but known attributes: what is popular, tilted towards what their like take."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from konomi.data.features import encode
from konomi.data.ids import Lookup
from konomi.data.interactions import Interactions
from konomi.kernels import products
from konomi.kernels.csr import Csr
from konomi.models import Training

_CHART = 1000  # the most popular items; no group's favourites lie below them
_MOST_GROUPS = 2000
_FEWEST_MEMBERS = 5
_MOST_USERS = 50_000  # to choose by
_JUDGED = 2000  # of each half of them
_DOUBTS = (3, 30, 300)  # rows that are added to a group's real and its expected count of an item
_GAINS = 1 / np.log2(np.arange(2, 12))  # of the places in a list of 10


@dataclass(frozen=True, eq=False)
class Strangers:
    """score = popularity x the product, over the user's groups, of the item's lift in that group (naive Bayes)."""

    user_ids: pl.Series
    groups: Csr  # users x groups. A group is a category or tag, or a range of a number.
    items: np.ndarray  # int32
    lifts: np.ndarray  # groups x `items`, as logarithms

    @classmethod
    def of(cls, log: Interactions, train: Training) -> "Strangers | None":
        """None unless such lists would have served users of `train` better than the one list for all."""
        if log.other_users is None or log.user_attributes is None:
            return None
        encoded = encode(pl.concat([log.user_attributes, log.other_users.drop("user_id")], how="diagonal_relaxed"))
        if encoded is None:
            return None
        members = (encoded.matrix[: train.n_users] != 0).sum(axis=0) * ~encoded.numeric
        largest = np.argsort(-members, kind="stable")[:_MOST_GROUPS]
        groups = encoded.matrix[:, largest[members[largest] >= _FEWEST_MEMBERS]]
        items = np.argsort(-train.counts, kind="stable")[:_CHART].astype(np.int32)
        taken = train.read("liked").scipy()[:, items]
        if not groups.shape[1] or (doubt := _best_doubt(groups[: train.n_users], taken)) is None:
            return None
        lifts = _lifts(groups[: train.n_users], taken, doubt)
        return cls(log.other_users["user_id"], Csr.from_scipy(groups[train.n_users :]), items, lifts)

    def charts(self, user_ids: list[Any], popularity: np.ndarray) -> Csr:
        """users x items, with an empty row for anyone who is in no group."""
        groups = self.groups.take(self._rows(user_ids))
        known = groups.lengths > 0
        scores = popularity[self.items] * np.exp(products.times_dense(groups, self.lifts)[known])
        return Csr.of(known * len(self.items), np.tile(self.items, len(scores)), scores.ravel(), len(popularity))

    @cached_property
    def _rows(self) -> Lookup:
        return Lookup(self.user_ids)


def _lifts(groups: Any, taken: Any, doubt: float) -> np.ndarray:
    counts, totals = (groups.T @ taken).toarray(), taken.sum(axis=0)
    expected = counts.sum(axis=1, keepdims=True) * totals / max(totals.sum(), 1)
    return np.log((counts + doubt) / (expected + doubt)).astype(np.float32)


def _best_doubt(groups: Any, taken: Any) -> float | None:
    """Each half of the users is listed for as strangers, from the other half's rows."""
    halves = np.array_split(np.random.default_rng(0).permutation(groups.shape[0])[:_MOST_USERS], 2)

    def gains(doubt: float | None) -> np.ndarray:
        found = []
        for known, judged in (halves, halves[::-1]):
            theirs, judged = taken[known], judged[:_JUDGED]
            tilt = groups[judged] @ (_lifts(groups[known], theirs, doubt or 1) * (doubt is not None))
            best = np.argsort(-theirs.sum(axis=0) * np.exp(tilt), axis=1, kind="stable")[:, : len(_GAINS)]
            wanted = taken[judged].toarray()
            ideal = _GAINS.cumsum()[wanted.sum(axis=1).astype(int).clip(1, len(_GAINS)) - 1]
            found.append(np.take_along_axis(wanted, best, axis=1) @ _GAINS[: best.shape[1]] / ideal)
        return np.concatenate(found)

    plain = gains(None)
    leads = {doubt: gains(doubt) - plain for doubt in _DOUBTS}
    best = max(leads, key=lambda doubt: leads[doubt].mean())
    return best if leads[best].mean() > 2 * leads[best].std() / np.sqrt(len(plain)) else None
