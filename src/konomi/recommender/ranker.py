"""The list contract. Evaluation, batch output and the server all rank through here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from konomi import text
from konomi.errors import KonomiError
from konomi.kernels import pool, topk
from konomi.kernels.csr import Csr, group
from konomi.models.base import Model
from konomi.models.bias import biases
from konomi.models.scorers.base import Scorer, Scores
from konomi.models.scorers.votes import residuals
from konomi.models.training import Context, Training
from konomi.models.queries import Queries


class Lists(NamedTuple):
    items: np.ndarray  # users x k, best first, -1 past the end of a short list
    scores: np.ndarray
    own: np.ndarray  # per user: how many came from the model. The rest are the fallback.


@dataclass(frozen=True, eq=False)
class Ranker:
    """A scorer with what it takes to turn scores into lists and estimates. It knows rows, not ids."""

    scorer: Scorer
    train: Training
    counts: np.ndarray  # int32 training rows per item: the fallback
    floor: int
    described: np.ndarray  # bool per item: the model knows it by its attributes
    estimates: bool

    @cached_property
    def eligible(self) -> np.ndarray:
        return (self.counts >= self.floor) | self.described

    @cached_property
    def by_popularity(self) -> np.ndarray:
        return np.argsort(-self.counts, kind="stable").astype(np.int32)

    @cached_property
    def ties(self) -> np.ndarray:
        return np.argsort(self.by_popularity).astype(np.int32)

    @cached_property
    def histories(self) -> Queries:
        return self.train.histories

    def top(self, block: Queries, k: int, allowed: np.ndarray | None = None, repeats: bool | None = None) -> Lists:
        """The best k eligible items for each history. `allowed` marks those that pass the filters."""
        allowed = self.eligible if allowed is None else allowed & self.eligible
        k = min(k, len(allowed))
        banned = Csr.empty(len(block.users)) if (self.train.repeats if repeats is None else repeats) else block.matrix
        top = topk.choose(self._scores(block), k, banned, allowed, self.ties)
        if len(cold := (block.matrix.lengths == 0).nonzero()[0]):
            top.columns[cold], top.scores[cold], top.lengths[cold] = -1, 0, 0
        own = top.lengths.copy()
        if (own < k).any():
            order = self.by_popularity[allowed[self.by_popularity]]
            topk.from_order(order, self.counts[order].astype(np.float32), banned, np.zeros_like(allowed), top)
        return Lists(top.columns, top.scores, own)

    def lists(
        self,
        users: np.ndarray,
        k: int,
        threads: int,
        allowed: np.ndarray | None = None,
        repeats: bool | None = None,
        step: Callable[[int, int], None] = lambda done, total: None,
    ) -> Lists:
        """`top` for any number of training users, a block at a time. User -1 gets the fallback."""

        def block(ends: tuple[int, int]) -> Lists:
            step(ends[0], len(users))
            return self.top(self.histories.take(users[slice(*ends)]), k, allowed, repeats)

        if len(users) == 1:  # finding the BLAS libraries takes longer than one list
            return block((0, 1))
        with pool.serial_blas():
            parts = pool.run(block, self.blocks(len(users)), threads)
        return Lists(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def blocks(self, n_users: int) -> list[tuple[int, int]]:
        size = min(max(16, 8_000_000 // len(self.counts)), 256) if self.scorer.dense else 512
        return pool.spans(n_users, size) or [(0, 0)]

    def ratings(self, users: np.ndarray, items: np.ndarray, times: np.ndarray | None, threads: int) -> np.ndarray:
        """Estimates within the scale. Where the user or the item is unknown (-1), the `bias` model answers."""
        out = np.empty(len(users), np.float32)
        known = (users >= 0) & (items >= 0) & ((self.counts > 0) | self.described)[items]
        if not known.all():
            user_biases, baseline = self._biases
            out[:] = user_biases[users] + baseline[items]
        starts, order = group(users, self.train.n_users, np.flatnonzero(known).astype(np.int32))
        asked = np.flatnonzero(np.diff(starts)).astype(np.int32)

        def block(ends: tuple[int, int]) -> None:
            mine = asked[slice(*ends)]
            at = order[starts[mine[0]] : starts[mine[-1] + 1]]
            pairs = Csr.of(starts[mine + 1] - starts[mine], items[at], np.zeros(len(at)), len(self.counts))
            out[at] = self.scorer.estimate(self.histories.take(mine), pairs, None if times is None else times[at])

        with pool.serial_blas():
            pool.run(block, self.blocks(len(asked)) if len(asked) else [], threads)
        return out.clip(*self.train.scale)

    def _scores(self, block: Queries) -> Scores:
        """A scorer may be the user's own, and kernels check no bounds."""
        wanted = len(block.users), len(self.counts)
        scores = self.scorer.score(block) if len(block.users) else np.zeros(wanted, np.float32)
        shape = (scores.height, scores.width) if isinstance(scores, Csr) else getattr(scores, "shape", None)
        if not isinstance(scores, Scores) or shape not in (wanted, wanted[1:]):
            raise KonomiError(
                f"{type(self.scorer).__name__}.score gave {type(scores).__name__} of shape {shape}; "
                f"it should give a NumPy array or a Csr of users x items, here {wanted}."
            )
        return scores

    @cached_property
    def _biases(self) -> tuple[np.ndarray, np.ndarray]:
        """With a last entry for whoever is unknown."""
        baseline = biases(self.train)[1]
        return np.append(residuals(self.train.matrix, baseline)[1], 0), np.append(baseline, self.train.mean)


def fit(model: Model, train: Training, context: Context, free_memory: Callable[[], int]) -> Ranker:
    """Train `model`. A `KonomiError` from here continues a sentence that starts with the model's name."""
    if reason := model.unsuited(train):
        raise KonomiError(reason)
    if (needed := model.memory(train)) > 50e6 and needed > (free := free_memory()):
        smaller = [key for key in ("max_items", "factors", "k") if key in type(model).model_fields]
        way_out = f"lower its {smaller[0]}, or leave" if smaller else "leave"
        raise KonomiError(
            f"needs about {text.size(needed)} of memory and {text.size(free)} is free; "
            f"{way_out} out rare users and items, or choose a lighter model"
        )
    with pool.serial_blas():
        scorer = model.fit(train, context)
    if not isinstance(scorer, Scorer):
        raise KonomiError(f"returned {type(scorer).__name__} from fit; return a Scorer, such as Chart or Factors")
    return ranker(model, train, scorer)


def ranker(model: Model, train: Training, scorer: Scorer) -> Ranker:
    described = np.zeros(train.n_items, bool)
    if train.item_features and model.describes(train):
        described = train.item_features.matrix.lengths > 0
    bare = replace(train, user_features=None, item_features=None)
    return Ranker(scorer, bare, train.counts, model.floor(train), described, model.estimates(train))
