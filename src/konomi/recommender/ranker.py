"""From queries to lists: scores, the rules, the fallback. Evaluation, batch output and the server all come here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from konomi.errors import KonomiError
from konomi.kernels import pool, topk
from konomi.kernels.csr import Csr
from konomi.models import Model, Queries, Training
from konomi.models.scorers.base import Scorer, Scores
from konomi.recommender import fallback
from konomi.recommender.rules import NO_RULES, Rules


class Lists(NamedTuple):
    items: np.ndarray  # queries x k, best first, -1 past the end of a short list
    scores: np.ndarray
    own: np.ndarray  # per query: how many came from the model. The rest are the fallback.


@dataclass(frozen=True, eq=False)
class Ranker:
    """What was learned, with what it takes to make lists of it. It knows rows, not ids, and holds no histories."""

    scorer: Scorer
    counts: np.ndarray  # int32 training rows per item
    floor: int  # the least count of an item that is listed
    described: np.ndarray  # bool per item: the model knows it by its attributes or text, and the floor does not hold
    estimates: bool  # the scores are estimated ratings
    repeats: bool  # by default, lists may hold what the user already has
    fetch_popularity: Callable[[], np.ndarray]  # many fits never need the fallback

    @classmethod
    def of(cls, model: Model, train: Training, scorer: Scorer) -> "Ranker":
        return cls(
            scorer,
            train.counts,
            model.floor(train),
            model.described(train),
            model.estimates(train),
            train.repeats,
            lambda: train.derived(fallback.popularity),
        )

    @cached_property
    def eligible(self) -> np.ndarray:
        return (self.counts >= self.floor) | self.described

    @cached_property
    def by_popularity(self) -> np.ndarray:
        return np.argsort(-self.counts, kind="stable").astype(np.int32)

    @cached_property
    def ties(self) -> np.ndarray:
        """Per item: its place in `by_popularity`. Of equal scores, the lower place wins."""
        places = np.empty_like(self.by_popularity)
        places[self.by_popularity] = np.arange(len(places))
        return places

    @cached_property
    def popularity(self) -> np.ndarray:
        """float32 per item: the fallback's scores."""
        return self.fetch_popularity()

    def top(self, block: Queries, k: int, rules: Rules = NO_RULES) -> Lists:
        """The best k eligible items for each query."""
        allowed = self.eligible if rules.allowed is None else rules.allowed & self.eligible
        k, banned = min(k, len(allowed)), self._banned(block, rules)
        top = topk.choose(self._scores(block, k, allowed, banned), k, banned, allowed, self.ties)
        if len(cold := (block.matrix.lengths == 0).nonzero()[0]):
            top.columns[cold], top.scores[cold], top.lengths[cold] = -1, 0, 0
        own = top.lengths.copy()
        if (own < k).any():
            order = self._fallback[allowed[self._fallback]]
            topk.from_order(order, self.popularity[order], banned, np.zeros_like(allowed), top)
        return Lists(top.columns, top.scores, own)

    def lists(
        self,
        queries: Callable[[np.ndarray], Queries],
        rows: np.ndarray,
        k: int,
        rules: Rules = NO_RULES,
        threads: int = 1,
        step: Callable[[int, int], None] = lambda done, total: None,
    ) -> Lists:
        """`top` for any number of queries, which are made from `rows` a block at a time."""
        if len(rows) == 1:  # finding the BLAS libraries takes longer than one list
            return self.top(queries(rows), k, rules)

        def block(ends: tuple[int, int]) -> Lists:
            step(ends[0], len(rows))
            return self.top(queries(rows[slice(*ends)]), k, rules)

        with pool.serial_blas():
            parts = pool.run(block, self.blocks(len(rows)), threads)
        return Lists(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def blocks(self, n_queries: int) -> list[tuple[int, int]]:
        size = min(max(16, 8_000_000 // len(self.counts)), 256) if self.scorer.dense else 512
        return pool.spans(n_queries, size) or [(0, 0)]

    @cached_property
    def _fallback(self) -> np.ndarray:
        return self.by_popularity[np.argsort(-self.popularity[self.by_popularity], kind="stable")]

    def _banned(self, block: Queries, rules: Rules) -> Csr:
        repeats = self.repeats if rules.repeats is None else rules.repeats != "never"
        if block.excluded is None:
            return Csr.empty(len(block)) if repeats else block.matrix
        return block.excluded if repeats else block.matrix.union(block.excluded)

    def _scores(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        """A scorer may be the user's own, and kernels check no bounds."""
        wanted = len(block), len(self.counts)
        scores = self.scorer.score_allowed(block, k, allowed, banned) if len(block) else np.zeros(wanted, np.float32)
        shape = (scores.height, scores.width) if isinstance(scores, Csr) else getattr(scores, "shape", None)
        if not isinstance(scores, Scores) or shape not in (wanted, wanted[1:]):
            raise KonomiError(
                f"{type(self.scorer).__name__}.score gave {type(scores).__name__} of shape {shape}; "
                f"it should give a NumPy array or a Csr of users x items, here {wanted}."
            )
        return scores
