"""Two stages: members put forward candidates, and trees rank them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from konomi.kernels import candidates as kernels
from konomi.kernels import products, scratch, topk
from konomi.kernels.csr import Csr
from konomi.models import signals
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Shape
from konomi.models.scorers.ensemble import Ensemble, Opinion
from konomi.models.scorers.forest import Forest
from konomi.models.scorers.index import is_wide
from konomi.models.scorers.weights import ItemWeights

RANKED = 100  # candidates per query that the trees see
_PROPOSED = 100  # by each member
_RANK_DAMPING = 20  # a member's vote for its r-th item is its weight / (r + this): reciprocal rank fusion
_CHART_VOTE, _HISTORY_VOTE = 0.25, 1.0  # against 1 for the best member
RECENCIES = (0.3, 1.5, 6.0)  # item weights are also read with the history faded at these speeds


class Shortlist(NamedTuple):
    ranked: Csr  # the candidates for the trees, with their votes
    rest: Csr  # further ones, best first, for a list that needs more
    features: np.ndarray  # features x the entries of `ranked`


@dataclass(frozen=True, eq=False)
class Reranker(Ensemble, tag="Reranker"):
    """A member's score is a feature twice: over its usual best, and against its best among the query's candidates."""

    votes: Annotated[np.ndarray, Shape("members")]  # each one's say in choosing the candidates; with 0 it only scores
    scales: Annotated[np.ndarray, Shape("views")]  # per view, the usual best score
    traits: Annotated[np.ndarray, Shape(f"{len(signals.ITEM)} items")]
    repeats: bool  # it learned with the user's own items among the candidates
    end: float | None  # of the training log, if that has a timeline
    day: int
    splits: Annotated[np.ndarray, Shape("trees 31", "int32")]
    thresholds: Annotated[np.ndarray, Shape("trees 31")]
    masks: Annotated[np.ndarray, Shape("trees 31", "uint32")]
    leaves: Annotated[np.ndarray, Shape("trees 32")]

    def __post_init__(self) -> None:
        if len(self.votes) != len(self.members) or len(self.scales) != len(self.views) or not self.day:
            raise ValueError("the votes and scales do not match the members")
        if self.splits.size and not 0 <= self.splits.min() <= self.splits.max() < len(self.feature_names()):
            raise ValueError("the trees split on features that there are not")

    @property
    def dense(self) -> bool:
        wide = is_wide(self.traits.shape[1])  # where even a member that only scores may fill a block to do so
        return any(member.dense and (vote or wide) for member, vote in zip(self.members, self.votes, strict=True))

    @cached_property
    def views(self) -> list[tuple[int, Scorer]]:
        return views(self.members)

    def feature_names(self, members: list[str] | None = None) -> list[str]:
        """Features that differ only in scale or speed share a name."""
        scored = [members[member] if members else "" for member, _ in self.views for _ in range(2)]
        scored += [members[member] if members else "" for member in self._directions]
        return [*scored, "members' votes", *signals.ITEM, *signals.QUERY, *signals.PAIR]

    def score(self, block: Queries) -> Csr:
        banned = Csr.empty(len(block)) if self.repeats else block.matrix
        return self.score_allowed(block, RANKED, scratch.everything(block.matrix.width), banned)

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Csr:
        """Scores are the exponential of the trees' sum, so they are positive, and about in proportion to the odds."""
        ranked, rest, features = self.shortlist(block, k, allowed, banned)
        sums = Forest(self.splits, self.thresholds, self.masks, self.leaves).predict(features)
        scores = ranked.holding(np.exp(sums.clip(-40, 40)))
        if not len(rest.data):
            return scores
        lowest = np.ones(len(block), np.float32)
        np.minimum.at(lowest, ranked.rows, scores.data)
        places = np.arange(len(rest.data)) - rest.indptr[rest.rows]
        return scores.union(rest.holding(lowest[rest.rows] * RANKED / (RANKED + 1 + places)))

    def shortlist(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Shortlist:
        """The candidates that pass the rules."""
        opinions = {at: Opinion(member, block) for at, member in enumerate(self.members) if self.votes[at]}
        depth = min(max(k, _PROPOSED), len(allowed))
        lists = [each.best(depth, allowed, banned, self._ties).columns for each in opinions.values()]
        topk.follow(self._chart, self.traits[0], allowed, banned, charted := topk.Top.empty(len(block), depth))
        lists.append(charted.columns)
        weights = [*self.votes[list(opinions)], _CHART_VOTE]
        if self.repeats:
            lists.append(topk.choose(_latest_first(block), depth, banned, allowed, self._ties).columns)
            weights.append(_HISTORY_VOTE)
        points = 1 / np.arange(_RANK_DAMPING, _RANK_DAMPING + depth)
        points[_PROPOSED:] *= 1e-6  # so that a longer list starts as a shorter one does
        votes = kernels.vote(np.concatenate(lists, axis=1), np.multiply.outer(weights, points).ravel(), len(allowed))
        top = topk.choose(votes, max(k, RANKED), Csr.empty(len(block)), allowed, self._ties)
        ranked, rest = top.sparse(len(allowed)), Csr.empty(len(block))
        if k > RANKED:
            first = np.arange(len(ranked.data)) - ranked.indptr[ranked.rows] < RANKED
            ranked, rest = ranked.where(first), ranked.where(~first)
        return Shortlist(ranked, rest, self._features(block, ranked, opinions))

    def _features(self, block: Queries, candidates: Csr, opinions: dict[int, Opinion]) -> np.ndarray:
        values = np.empty((len(self.views), len(candidates.data)), np.float32)
        for view, (member, scorer) in enumerate(self.views):
            if scorer is self.members[member] and member in opinions:
                values[view] = opinions[member].at(candidates)
            else:
                values[view] = scorer.score_candidates(block, candidates)
        columns = [kernels.relative(values, self.scales, candidates)]
        if self._directions:
            events = block.events
            last = Csr(events.indptr, events.items, events.values, candidates.width).where(block.baskets_back == 0)
            last = last.holding(1 / last.lengths[last.rows])
            columns += [
                products.at_cells(candidates, products.times_dense(last, each), each)[None]
                for each in self._directions.values()
            ]
        end = None if self.end is None else int(self.end)
        of_pairs = signals.history_features(block, candidates, self.traits, end, self.day)
        return np.concatenate([*columns, candidates.data.round(4)[None], self.traits[:, candidates.indices], of_pairs])

    @cached_property
    def _directions(self) -> dict[int, np.ndarray]:
        """By member that has item vectors, those at length 1: the cosine with the last basket is one more feature."""
        found = {at: vectors for at, member in enumerate(self.members) if (vectors := member.vectors()) is not None}
        return {at: each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-20) for at, each in found.items()}

    @cached_property
    def _chart(self) -> np.ndarray:
        """The items, by their popularity of late."""
        return topk.descending(self.traits[0] + self.traits[3 if self.end is not None else 1])

    @cached_property
    def _ties(self) -> np.ndarray:
        places = np.zeros(self.traits.shape[1], np.int32)
        places[self._chart] = np.arange(len(self._chart))
        return places


def views(members: tuple[Scorer, ...]) -> list[tuple[int, Scorer]]:
    """Each member by its place, and after one that sums item weights over the history, its other RECENCIES."""
    found = []
    for place, member in enumerate(members):
        found.append((place, member))
        if isinstance(member, ItemWeights) and member.quick_at_candidates:
            apart = [each for each in RECENCIES if not 0.6 < each / (member.recency or np.inf) < 1.7]
            found += [(place, replace(member, recency=each)) for each in apart]
    return found


def _latest_first(block: Queries) -> Csr:
    """The user's own items, by their count faded over the baskets since."""
    events = block.events
    return events._replace(values=np.float32(0.8) ** np.minimum(block.baskets_back, 200)).merged(
        block.matrix.width, add=True
    )[0]
