"""Scores as a sum, over the history, of item-to-item weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np

from konomi.data.events import Events
from konomi.kernels import candidates as few
from konomi.kernels import products, scratch, sequence, topk
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Scores, Shape, at
from konomi.models.scorers.index import is_wide
from konomi.models.training import Input, read


@dataclass(frozen=True, eq=False)
class ItemWeights(Scorer):
    """score = x W, with x the history as `input` reads it, each item times exp(-steps back / recency)."""

    input: Input
    liked: float
    recency: float | None

    quick_at_candidates: ClassVar[bool] = False  # `score_candidates` does without the other items

    def spread(self, history: Csr) -> Scores:
        raise NotImplementedError

    def history(self, block: Queries) -> Csr:
        """x for each query, with items ascending."""
        return weighed(block, self.input, self.liked, self.recency)

    def score(self, block: Queries) -> Scores:
        return self.spread(self.history(block))

    def similar(self, items: np.ndarray) -> Scores:
        return self.spread(Csr.of(np.ones(len(items), np.int32), items, np.ones(len(items)), 0))

    def alike(self, items: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self.between(items, others)

    def contributions(self, one: Queries, items: np.ndarray) -> np.ndarray:
        history, values = self.history(one).row(0)
        parts = np.zeros((len(items), len(one.matrix.indices)), np.float32)
        parts[:, np.searchsorted(one.matrix.indices, history)] = (self.between(history, items) * values[:, None]).T
        return parts

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """W at these rows and columns."""
        return at(self.similar(sources), np.arange(len(sources))[:, None], targets)


@dataclass(frozen=True, eq=False)
class SparseWeights(ItemWeights, tag="SparseWeights"):
    weights: Annotated[Csr, Shape("items items")]
    every_event: bool = False  # x sums over the events as they happened, not over each item's latest

    quick_at_candidates = True

    @property
    def dense(self) -> bool:
        return False

    def score_candidates(self, block: Queries, candidates: Csr) -> np.ndarray:
        return few.product(self.history(block), self.weights, candidates)

    def history(self, block: Queries) -> Csr:
        if self.every_event:
            return weighed_events(block, self.input, self.liked, self.recency)
        return super().history(block)

    def spread(self, history: Csr) -> Csr:
        return products.times_sparse(history, self.weights)


@dataclass(frozen=True, eq=False)
class DenseWeights(ItemWeights, tag="DenseWeights"):
    """Weights among some of the items. It has nothing to say of the others."""

    weights: Annotated[np.ndarray, Shape("covered covered")]
    covered: Annotated[np.ndarray, Shape("covered", "int32", into="items")]  # ascending
    n_items: int

    quick_at_candidates = True

    @property
    def selective(self) -> bool:
        return is_wide(self.n_items) and self.n_items > 3 * len(self.covered)

    @property
    def dense(self) -> bool:
        return not self.selective

    def score_candidates(self, block: Queries, candidates: Csr) -> np.ndarray:
        if len(self.covered) == self.n_items:
            return few.dense_product(self.history(block), self.weights, candidates)
        places = self._places.take(candidates.indices, mode="clip")
        among = candidates._replace(indices=np.maximum(places, 0))
        return few.dense_product(self._narrowed(self.history(block)), self.weights, among) * (places >= 0)

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        if not self.selective:
            return self.score(block)
        scores, ties = self._among_covered(self._narrowed(self.history(block))), scratch.counting(len(self.covered))
        top = topk.choose(scores, min(k, len(self.covered)), self._narrowed(banned), allowed[self.covered], ties)
        best = top.sparse(self.n_items)
        return best._replace(indices=self.covered[best.indices])

    def spread(self, history: Csr) -> Scores:
        whole = len(self.covered) == self.n_items
        history = history if whole else self._narrowed(history)
        scores = self._among_covered(history)
        if whole:
            return scores
        if self.n_items <= 3 * len(self.covered):
            wide = np.full((len(scores), self.n_items), np.nan, np.float32)
            wide[:, self.covered] = scores
            return wide
        reached = history.lengths > 0
        columns = np.tile(self.covered, reached.sum())
        return Csr.of(reached * len(self.covered), columns, scores[reached].ravel(), self.n_items)

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        rows, columns = self._places.take(sources, mode="clip"), self._places.take(targets, mode="clip")
        return self.weights[rows[:, None], columns] * (rows >= 0)[:, None] * (columns >= 0)

    def _among_covered(self, history: Csr) -> np.ndarray:
        scores = products.times_dense(history, self.weights)
        # All 0 says nothing, as for a history of items that nobody else had. A few columns rule most rows out.
        if len(blank := np.flatnonzero(~scores[:, :16].any(axis=1))):
            scores[blank[~scores[blank].any(axis=1)]] = np.nan
        return scores

    def _narrowed(self, matrix: Csr) -> Csr:
        return renumbered(matrix, self._places, len(self.covered))

    @cached_property
    def _places(self) -> np.ndarray:
        return places_in(self.covered)


def weighed(block: Queries, input: Input, liked: float, recency: float | None) -> Csr:
    """The histories as a linear model reads them."""
    if (key := ("items", input, liked, recency)) not in block.readings:
        block.readings[key] = _faded(block, "items", input, liked, recency)
    return block.readings[key]


def weighed_events(block: Queries, input: Input, liked: float, recency: float | None) -> Csr:
    """`weighed`, summed over the events: in A, B, A, C the item A is both one step back and three."""
    events, width = block.events, block.matrix.width
    if len(events.items) == len(block.matrix.indices):  # nothing came twice
        return weighed(block, input, liked, recency)
    if (key := ("events", input, liked, recency)) not in block.readings:
        faded = _faded(block, "events", input, liked, recency)
        block.readings[key] = Events(faded.indptr, faded.indices, faded.data).merged(width, add=True)[0]
    return block.readings[key]


def _faded(block: Queries, over: Literal["items", "events"], input: Input, liked: float, recency: float | None) -> Csr:
    rows, times = block.matrix, block.times
    if over == "events":
        events = block.events
        rows, times = Csr(events.indptr, events.items, events.values, rows.width), events.times
    if recency is None or times is None:
        return read(rows, input, liked)
    if (key := ("steps", over, input, liked)) not in block.readings:
        history = read(rows, input, liked)
        times = times[rows.data >= np.float32(liked)] if input == "liked" else times
        block.readings[key] = history, sequence.steps_back(history.indptr, times)
    history, steps = block.readings[key]
    return sequence.faded(history, steps, recency)


def narrowed(matrix: Csr, covered: np.ndarray) -> Csr:
    """Only these columns, renumbered."""
    return renumbered(matrix, places_in(covered), len(covered))


def renumbered(matrix: Csr, table: np.ndarray, width: int) -> Csr:
    """Only the columns that a `table` from `places_in` has, at their places."""
    places = table.take(matrix.indices, mode="clip")
    return Csr(matrix.indptr, places, matrix.data, width).where(places >= 0)


def places_in(covered: np.ndarray) -> np.ndarray:
    """Per item, its place among `covered` or -1. The last entry stands for all higher items."""
    table = np.full(covered.max(initial=0) + 2, -1, np.int32)
    table[covered] = np.arange(len(covered))
    return table
