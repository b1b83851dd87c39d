"""A trained scorer stretched over a catalogue that has new items. `new_items` says how to get one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from konomi.data.events import Events
from konomi.kernels import products, scratch, topk
from konomi.kernels.csr import Csr, runs
from konomi.models.local_ridge import Links
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Scores, at
from konomi.models.scorers.weights import places_in, renumbered, weighed
from konomi.models.text import TextWeights
from konomi.models.training import Input
from konomi.recommender.histories import Feedback

# The nearest items that place a new one, and that stand in for it: most models give an item no score from itself.
_NEAREST = 3
_NEARLY_AS_NEAR = 0.7  # of the nearest item's cosine: one further off is no stand-in
# Models overrate what a user has, so such an item counts as no better than this place among the others. With a fifth
# of a shop's items new, they got a tenth of the places and nDCG@10 rose; without the cap it fell by 5% for `ease`.
_HAD_AT_BEST = 10
_SIMILAR_RANKS = 100
_MANY = 4000  # new items, from which a block of their scores is as large as a dense model's


class Trained(NamedTuple):
    """A model, over the catalogue that it was trained with."""

    scorer: Scorer
    counts: np.ndarray  # training rows per item
    described: np.ndarray  # bool per item: the scorer knows it without any
    estimates: bool  # its scores are estimated ratings
    feedback: Feedback
    by_users: Callable[[np.ndarray], Scores]  # these items x all: how alike they are, if the scorer has no view


@dataclass(frozen=True, eq=False)
class Neighbors:
    """The links of new items, in each form that scoring reads."""

    links: Links
    n_trained: int

    @property
    def n_items(self) -> int:
        return self.links.cosines.height

    @cached_property
    def is_new(self) -> np.ndarray:
        return self.links.cosines.lengths > 0

    @cached_property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.is_new).astype(np.int32)

    @cached_property
    def weights(self) -> Csr:
        """items x new items."""
        return self.links.weights.take(self.rows).transpose()

    @cached_property
    def cosines(self) -> Csr:
        """items x new items."""
        return self.links.cosines.take(self.rows).transpose()

    @cached_property
    def shares(self) -> Csr:
        """new items x items: the weights of a mean over each one's nearest."""
        return _shares(_first(self.links.cosines.take(self.rows), _NEAREST))

    @cached_property
    def averaged(self) -> tuple[np.ndarray, Csr]:
        """The items that `shares` reads, and `shares` with those columns alone."""
        return self._near, self.at_averaged(self.shares)

    def at_averaged(self, matrix: Csr) -> Csr:
        """Only the columns of the items that `shares` reads, renumbered."""
        return renumbered(matrix, self._places, len(self._near))

    @cached_property
    def _near(self) -> np.ndarray:
        return np.unique(self.shares.indices)

    @cached_property
    def _places(self) -> np.ndarray:
        return places_in(self._near)

    @cached_property
    def stand_ins(self) -> Csr:
        """items x items, with weights that sum to 1. A known item stands for itself."""
        near = _first(self.links.cosines, _NEAREST)
        near = _shares(near.where(near.data >= _NEARLY_AS_NEAR * near.data[near.indptr[near.rows]]))
        known = np.arange(self.n_items) < self.n_trained
        itself = Csr.of(known, np.flatnonzero(known), np.ones(self.n_trained), self.n_items)
        return Csr.stack([itself, near]).take(np.arange(self.n_items) + np.where(self.is_new, self.n_items, 0))

    def spread(self, values: np.ndarray, otherwise: float) -> np.ndarray:
        """Values or vectors per trained item, for all items."""
        wide = np.full((self.n_items, *values.shape[1:]), otherwise, np.float32)
        wide[: self.n_trained] = values[: self.n_trained]
        wide[self.rows] = self.shares.scipy() @ wide
        return wide


@dataclass(frozen=True, eq=False)
class WithNewItems(Scorer):
    """Ridge weights put a query's new items in order, and the trained scorer says how high they go.

    Each new item is valued at the mean score of its nearest known ones, and those values are dealt out again in the
    ridge's order. Estimated ratings are not dealt out, nor is a list that is the same for everyone.
    """

    trained: Trained
    new: Neighbors
    input: Input
    recency: float | None

    @property
    def personal(self) -> bool:
        return self.trained.scorer.personal

    @property
    def dense(self) -> bool:
        return self.trained.scorer.dense or len(self.new.rows) > _MANY

    def score(self, block: Queries) -> Scores:
        known = self.known(block)
        return self._widened(known, self.trained.scorer.score(known))

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        known, width, k = self.known(block), self.new.n_trained, max(k, _HAD_AT_BEST)
        return self._widened(
            known, self.trained.scorer.score_allowed(known, k, allowed[:width], _within(banned, width))
        )

    def estimate(self, block: Queries, pairs: Csr, times: np.ndarray | None) -> np.ndarray:
        is_new = (pairs.indices >= self.new.n_trained) | self.new.is_new[pairs.indices]
        old = pairs.where(~is_new)._replace(width=self.new.n_trained)
        ratings = np.zeros(len(is_new), np.float32)
        ratings[~is_new] = self.trained.scorer.estimate(
            self.known(block), old, None if times is None else times[~is_new]
        )
        if is_new.any():
            ratings[is_new] = self.score_candidates(block, pairs.where(is_new))
        return ratings

    def vectors(self) -> np.ndarray | None:
        found = self.trained.scorer.vectors()
        return None if found is None else self.new.spread(found, 0)

    def similar(self, items: np.ndarray) -> Scores:
        """A new item's row holds cosines of descriptions. A known item's row is the model's, with new items put in."""
        is_new = self.new.is_new[items]
        is_known = ~is_new & (items < self.new.n_trained)
        parts, source = [self._like_new(items[is_new])], np.full(len(items), -1)
        source[is_new] = np.arange(is_new.sum())
        if is_known.any():
            parts.append(_sparse(self._like_known(items[is_known])))
            source[is_known] = is_new.sum() + np.arange(is_known.sum())
        return Csr.stack(parts).take(source)

    def contributions(self, one: Queries, items: np.ndarray) -> np.ndarray | None:
        if self._has_new(items) or self._has_new(one.matrix.indices):
            return None
        return self.trained.scorer.contributions(self.known(one), items)

    def known(self, block: Queries) -> Queries:
        """The queries as the trained scorer can read them, with stand-ins in place of each new item."""
        width = self.new.n_trained
        excluded = None if block.excluded is None else _within(block.excluded, width)
        if not self._has_new(block.matrix.indices):
            if block.matrix.width == width:
                return block
            return replace(block, matrix=block.matrix._replace(width=width), excluded=excluded)
        events = self._stood_in(block)
        matrix, times = events.merged(width, self._adds)
        changed = block.changed | (block.matrix.row_sums(self.new.is_new[block.matrix.indices]) > 0)
        return replace(
            block, matrix=matrix, times=times, changed=changed, fetch_events=lambda: events, excluded=excluded
        )

    @property
    def _adds(self) -> bool:
        """Whether repeated events are summed, as counts are."""
        return self.trained.feedback.kind == "events"

    def _has_new(self, items: np.ndarray) -> bool:
        return bool(((items >= self.new.n_trained) | self.new.is_new[items]).any())

    def _stood_in(self, block: Queries) -> Events:
        events, stand_ins = block.events, self.new.stand_ins
        starts, entries = runs(stand_ins.indptr, events.items)
        source = np.repeat(np.arange(len(events.items)), np.diff(starts))
        # The nearest comes last, where models of sequences look hardest.
        backwards = (starts[:-1] + starts[1:] - 1)[source] - np.arange(len(source))
        items, weights = stand_ins.indices[entries][backwards], stand_ins.data[entries][backwards]
        columns = [None if column is None else column[source] for column in events[1:]]
        stood = Events(starts[events.indptr], *columns)._replace(items=items)  # type: ignore[arg-type]
        if self._adds:
            return stood._replace(values=stood.values * weights)
        # A user's own rating of an item is not overruled by their rating of one like it.
        return stood.where((items == events.items[source]) | (block.matrix.find(stood.rows, items) < 0))

    def _widened(self, known: Queries, scores: Scores) -> Scores:
        if not isinstance(scores, Csr) and scores.ndim == 1:
            return self.new.spread(scores, np.nan)
        return self._joined(scores, self._new_scores(known, scores))

    def _new_scores(self, known: Queries, scores: Scores) -> Scores:
        """queries x new items."""
        if self.trained.estimates or not self.personal:
            return self._means(known, scores, Csr.empty(len(known)))
        history = weighed(known, self.input, self.trained.feedback.liked, self.recency)
        ridge = products.times_sparse(history, self.new.weights)
        if isinstance(self.trained.scorer, TextWeights):  # its own scores are these very ones
            return ridge.where(ridge.data != 0)
        ridge, n_new = ridge.where(ridge.data > 0), ridge.width
        most = int(ridge.lengths.max(initial=0))
        if not most:
            return ridge
        order = topk.choose(ridge, most, Csr.empty(len(known)), scratch.everything(n_new), scratch.counting(n_new))
        values = np.ascontiguousarray(self._means(known, scores, known.matrix))
        values.sort(axis=1)
        # Equal values would lose the order, so each falls by a little more than float32 can tell.
        step = np.float32(3e-7) * np.maximum(-values[:, :1], values[:, -1:]).clip(1e-20)
        dealt = values[:, ::-1][:, :most] - step * np.arange(most, dtype=np.float32)
        return order._replace(scores=dealt).sparse(n_new)

    def _means(self, known: Queries, scores: Scores, had: Csr) -> np.ndarray:
        """queries x new items. Where the model has nothing to say, an item counts as 0 or as its worst."""
        items, shares = self.new.averaged
        if isinstance(scores, Csr) and self.trained.scorer.selective:  # these scores are only its best
            columns = np.tile(items, len(known))
            cells = Csr.of(np.full(len(known), len(items)), columns, np.zeros(len(columns)), scores.width)
            found = self.trained.scorer.score_candidates(known, cells).reshape(len(known), len(items))
        elif isinstance(scores, Csr):
            cells = self.new.at_averaged(scores)
            found = np.full((scores.height, len(items)), np.nan, np.float32)
            found[cells.rows, cells.indices] = cells.data
        else:
            found = scores.take(items, axis=1)
        if len((had_near := self.new.at_averaged(had)).data):
            width = self.new.n_trained
            best = topk.choose(scores, _HAD_AT_BEST, had, scratch.everything(width), scratch.counting(width))
            caps, cells_had = best.scores[np.arange(had.height), best.lengths - 1], (had_near.rows, had_near.indices)
            found[cells_had] = np.fmin(found[cells_had], caps[had_near.rows])
        if (missing := ~np.isfinite(found)).any():
            found = np.where(missing, _lowest(scores)[:, None], found)
        return products.times_dense(shares, found.T).T

    def _joined(self, scores: Scores, new: Scores) -> Scores:
        """The trained scorer's scores, with these for the new items."""
        if isinstance(scores, Csr):
            added = _sparse(new)
            added = Csr(added.indptr, self.new.rows[added.indices], added.data, self.new.n_items)
            both = [scores.where(~self.new.is_new[scores.indices])._replace(width=self.new.n_items), added]
            paired = Csr.stack(both).take(np.arange(2 * scores.height).reshape(2, -1).T.ravel())
            return paired._replace(indptr=paired.indptr[::2].copy())
        wide = np.full((len(scores), self.new.n_items), np.nan, np.float32)
        wide[:, : self.new.n_trained] = scores
        if isinstance(new, Csr):
            wide[:, self.new.rows] = np.nan
            wide[new.rows, self.new.rows[new.indices]] = new.data
        else:
            wide[:, self.new.rows] = new
        return wide

    def _like_new(self, items: np.ndarray) -> Csr:
        """Two new items are as alike as the lesser of their cosines with a known item that is near both."""
        near, among = self.new.links.cosines.take(items), np.zeros((len(items), len(self.new.rows)), np.float32)
        closest = _first(near, _NEAREST)
        others = self.new.cosines.take(closest.indices)
        through = np.minimum(others.data, closest.data[others.rows])
        np.maximum.at(among, (closest.rows[others.rows], others.indices), through)
        return _sparse(self._joined(near, np.where(among > 0, among, np.nan)))

    def _like_known(self, items: np.ndarray) -> Scores:
        """A new item with a cosine of 0.8 ranks 3rd among the model's own, with 0.5 6th, and with 0.3 17th."""
        scores = self.trained.scorer.similar(items)
        if scores is None:
            scores = _within(_sparse(self.trained.by_users(items)), self.new.n_trained)
        everything = np.arange(self.new.n_trained)
        new = np.full((len(items), len(self.new.rows)), np.nan, np.float32)
        for row, item in enumerate(items):
            places, cosines = self.new.cosines.row(item)
            if len(places):
                own = np.delete(at(scores, np.array(row), everything), item)
                best = np.append(-np.sort(-own[own > 0])[:_SIMILAR_RANKS], 0)
                new[row, places] = np.interp(1.5 / cosines**2 - 1, np.arange(len(best)), best) + 1e-6 * cosines
        return self._joined(scores, new)


def _first(matrix: Csr, most: int) -> Csr:
    return matrix.where(np.arange(len(matrix.data)) - matrix.indptr[matrix.rows] < most)


def _shares(cosines: Csr) -> Csr:
    return cosines.holding(cosines.data**2 / cosines.row_sums(cosines.data**2)[cosines.rows])


def _within(matrix: Csr, width: int) -> Csr:
    return (matrix if matrix.width <= width else matrix.where(matrix.indices < width))._replace(width=width)


def _sparse(scores: Scores) -> Csr:
    if isinstance(scores, Csr):
        return scores
    said = ~np.isnan(scores)
    return Csr.of(said.sum(axis=1), said.nonzero()[1], scores[said], scores.shape[1])


def _lowest(scores: Scores) -> np.ndarray:
    """Per row: its lowest score, or 0 if that is lower."""
    if not isinstance(scores, Csr):
        return scores.min(axis=1, initial=0, where=np.isfinite(scores))
    lowest, negative = np.zeros(scores.height, np.float32), scores.where((scores.data < 0) & np.isfinite(scores.data))
    np.minimum.at(lowest, negative.rows, negative.data)
    return lowest
