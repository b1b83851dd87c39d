"""Finding the best items of a wide catalogue without scoring them all. Nothing here is saved: it is quick to derive."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from konomi.kernels import products, pruning, scratch, topk
from konomi.kernels.csr import Csr
from konomi.kernels.jit import plain
from konomi.kernels.simd import LANES
from konomi.kernels.topk import Top
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Scores

WIDE = 50_000  # items; up to here, scoring them all takes less than the rest of a request
_SEGMENT = 16_384  # items that are packed for scanning together, when a query first gets that far
_NARROW = 8  # where a filter passes less than one in this many of a segment, only those are multiplied
_ROUNDING = 1e-4  # what float32 sums may be off by, as a share of their terms


def is_wide(n_items: int) -> bool:
    return n_items > WIDE


class VectorIndex:
    """The exact largest dot products with `vectors`, found by going through them from the most unusual on.

    With m their mean and s their spread per coordinate, p·q <= p·m + |p s| |(q - m) / s|. Most items of a long tail
    lie close to m, so few are ever looked at. If all lie equally far off, it costs what a plain scan does.
    """

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = plain(vectors, np.float32)
        sample = self.vectors[:: len(vectors) // _SEGMENT + 1].astype(np.float64)
        self.centre = sample.mean(axis=0).astype(np.float32)
        spread = sample.std(axis=0)
        self.spread = np.maximum(spread, 1e-4 * spread.max() or 1).astype(np.float32)
        lengths = np.empty(len(vectors), np.float32)
        pruning.spreads(self.vectors, self.centre, 1 / self.spread, lengths)
        self.order = topk.descending(lengths)
        self.lengths = lengths[self.order]
        self._packed: dict[int, np.ndarray] = {}

    def best(self, queries: np.ndarray, rows: np.ndarray, k: int, allowed: np.ndarray, banned: Csr) -> Top:
        """The best k for these `rows` of `queries`, and none for the others."""
        queries, rows = plain(queries, np.float32), rows.astype(np.int32)
        terms = queries * self.centre
        offsets = terms.sum(axis=1) + _ROUNDING * np.abs(terms).sum(axis=1)
        reaches = (1 + _ROUNDING) * np.sqrt(np.square(queries * self.spread, dtype=np.float64).sum(axis=1))
        top, ties = Top.empty(len(queries), k), scratch.counting(len(self.vectors))
        bars, dots = np.full(len(queries), topk.LOWEST), np.empty((1, LANES), np.float32)
        for segment in self._segments(allowed):
            n_open = pruning.scan(queries, offsets, reaches, *segment, allowed, banned, ties, rows, bars, dots, top)
            if not len(rows := rows[:n_open]):
                break
        pruning.settle_all(top, ties)
        return top

    def _segments(self, allowed: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        if np.count_nonzero(allowed) > _SEGMENT // _NARROW:
            yield from (self._segment(start, allowed) for start in range(0, len(self.order), _SEGMENT))
        else:  # so few pass that they are all multiplied, as if each were the longest
            items = np.flatnonzero(allowed).astype(np.int32)
            yield pruning.strips(self.vectors[items]), items, np.full(len(items), self.lengths[0])

    def _segment(self, start: int, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its packed vectors, its items and their lengths."""
        items, lengths = self.order[start : start + _SEGMENT], self.lengths[start : start + _SEGMENT]
        # Packing costs several scans, so a segment that is already packed is scanned whole unless very few pass.
        most = len(items) // (_NARROW**2 if start in self._packed else _NARROW)
        if len(passing := topk.leading(items, allowed, most + 1)) <= most:
            return pruning.strips(self.vectors[items[passing]]), items[passing], lengths[passing]
        if start not in self._packed:
            self._packed[start] = pruning.strips(self.vectors[items])
        return self._packed[start], items, lengths


@dataclass(frozen=True, eq=False)
class DotProducts(Scorer):
    """score = a vector for the query · a vector for the item."""

    @property
    @abstractmethod
    def item_vectors(self) -> np.ndarray:
        """items x columns."""

    @abstractmethod
    def user_vectors(self, block: Queries) -> np.ndarray:
        """queries x columns."""

    def is_silent(self, vectors: np.ndarray) -> np.ndarray:
        """Per query: the model has nothing to say."""
        return np.logical_not(vectors.any(axis=1))

    @property
    def selective(self) -> bool:
        return is_wide(len(self.item_vectors))

    @property
    def dense(self) -> bool:
        return not self.selective

    def score(self, block: Queries) -> np.ndarray:
        users = self.user_vectors(block)
        scores = users @ self.item_vectors.T
        scores[self.is_silent(users)] = np.nan
        return scores

    def score_candidates(self, block: Queries, candidates: Csr) -> np.ndarray:
        return products.at_cells(candidates, self.user_vectors(block), self.item_vectors)

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        if not self.selective:
            return self.score(block)
        users = self.user_vectors(block)
        return self._index.best(users, np.flatnonzero(~self.is_silent(users)), k, allowed, banned).sparse(len(allowed))

    def alike(self, items: np.ndarray, others: np.ndarray) -> np.ndarray | None:
        if (vectors := self.vectors()) is None:
            return None
        left, right = (
            each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-30) for each in (vectors[items], vectors[others])
        )
        return left @ right.T

    @cached_property
    def _index(self) -> VectorIndex:
        return VectorIndex(self.item_vectors)
