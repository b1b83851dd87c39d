"""A weighted sum of other models."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import SerializeAsAny, model_validator

from konomi.kernels import candidates, mixing, products, scratch, topk
from konomi.kernels.csr import Csr
from konomi.models.base import Model, setting
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Scores, Shape
from konomi.models.scorers.ensemble import Ensemble, Opinion
from konomi.models.scorers.index import is_wide
from konomi.models.training import Context, Input, Training

POOL = 40
_CANDIDATES = 25
TRAITS = 5
_PROPOSED, _CHARTED = 100, 400  # on a wide catalogue: the candidates from each member, and from the traits alone
_LONGEST = 3  # the most by which a history's log length is taken to differ from the typical


class Blend(Model):
    """The tuned models together, weighed by what predicted the validation rows.

    With enough validation queries on a question with an order, boosted trees rank the members' candidates; a spec
    with members and no weights learns whichever does better. What follows is the blend with weights.

    For ranking, each member's scores are divided by the mean of its 40 best for that user, giving z, at least -4. The
    blend is a weighted sum of every z and its square root, and of the item's log popularity, three trends and share of
    likes. Each weight has a second part that grows with the log of the history's length. For ratings, it is a weighted
    mean.
    """

    cost = "heavy"

    members: tuple[SerializeAsAny[Model], ...] = setting(
        (), "Specs, as [a|b]. A bare `blend` learns these and the weights."
    )
    weights: tuple[float, ...] = setting((), "One per member for ratings; for ranking, four per member and ten more.")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if any(isinstance(member, Blend) for member in self.members):
            raise ValueError("a blend cannot be a member of another")
        if len(self.weights) not in (0, len(self.members), 4 * len(self.members) + 2 * TRAITS):
            raise ValueError("it takes one weight per member for ratings, or for ranking four per member and ten more")
        return self

    @classmethod
    def unweighted(cls, members: tuple[Model, ...], for_ratings: bool) -> "Blend":
        """With weights of 0, to be learned."""
        return cls(members=members, weights=(0,) * (len(members) if for_ratings else 4 * len(members) + 2 * TRAITS))

    def weighted(self, weights: np.ndarray) -> "Blend":
        """With these weights, and without the members whose weights are all 0."""
        each = 1 if len(weights) == len(self.members) else 4
        own = weights[: each * len(self.members)].reshape(-1, each)
        kept = (np.count_nonzero(own, axis=1) > 0) | (not own.any())
        members = tuple(member for member, keep in zip(self.members, kept, strict=True) if keep)
        return self.with_settings(members=members, weights=(*own[kept].ravel().tolist(), *weights[own.size :].tolist()))

    @property
    def learned(self) -> bool:
        """Whether it knows how to combine its members. If not, tuning finds out."""
        return bool(self.weights)

    @property
    def for_ratings(self) -> bool:
        """A spec says so by having one weight per member."""
        return len(self.weights) == len(self.members)

    def reads(self, train: Training) -> Input:
        return "ratings" if self.for_ratings else train.usual_input

    def unsuited(self, train: Training) -> str | None:
        for member in self.members:
            if reason := member.unsuited(train):
                return f"has a member, {member.name}, that {reason}"
            if self.estimates(train) and not member.estimates(train):
                return f"is a mean of estimated ratings, which its member {member.name} does not give"
        return None if self.members and self.learned else "has no members or weights; give the bare name to learn them"

    def described(self, train: Training) -> np.ndarray:
        return np.any([member.described(train) for member in self.members], axis=0)

    def memory(self, train: Training) -> int:
        sizes = [member.memory(train) for member in self.members] or [0]
        return max(sizes) + (sum(sizes) - max(sizes)) // 3  # the others are done with their scratch space by then

    def work(self, train: Training) -> float:
        return sum(member.work(train) for member in self.members)

    def fit(self, train: Training, context: Context) -> Ensemble:
        scorers, weights = self.fit_members(train, context), np.array(self.weights, np.float32)
        if self.for_ratings:
            return Average(scorers, weights)
        centres = np.array([(train.mean - train.unit) * each.estimates(train) for each in self.members], np.float32)
        return Mixture(scorers, weights, centres, _traits(train), float(np.log(train.matrix.lengths).mean()))

    def fit_members(self, train: Training, context: Context) -> tuple[Scorer, ...]:
        def member(at: int) -> Scorer:
            def step(done: int, total: int, scorer: object = None) -> None:
                context.step(at * total + done, len(self.members) * total)

            # Each starts from the same random state as it would alone, so that a fit made before can stand in.
            own = replace(context, step=step, rng=copy.deepcopy(context.rng))
            return context.fitted(self.members[at]) or self.members[at].fit(train, own)

        return tuple(map(member, range(len(self.members))))


@dataclass(frozen=True, eq=False)
class Average(Ensemble, tag="Average"):
    weights: Annotated[np.ndarray, Shape("weights")]

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.members):
            raise ValueError("the weights do not match the members")

    def score(self, block: Queries) -> np.ndarray:
        total = np.zeros((len(block), block.matrix.width), np.float32)
        for member, weight in zip(self.members, self.weights, strict=True):
            total += weight * member.score(block)
        return total

    def estimate(self, block: Queries, pairs: Csr, times: np.ndarray | None) -> np.ndarray:
        return self.weights @ np.array([member.estimate(block, pairs, times) for member in self.members])


@dataclass(frozen=True, eq=False)
class Mixture(Ensemble, tag="Mixture"):
    """Weights come in pairs: a constant, and a slope on the history's log length less `typical`."""

    weights: Annotated[np.ndarray, Shape("weights")]  # for each member's z and its root, then for each trait
    centres: Annotated[np.ndarray, Shape("centres")]  # per member: estimated ratings are measured from a poor one
    traits: Annotated[np.ndarray, Shape("traits items")]
    typical: float

    def __post_init__(self) -> None:
        if len(self.weights) != 4 * len(self.members) + 2 * len(self.traits) or len(self.centres) != len(self.members):
            raise ValueError("the weights do not match the members")

    @property
    def selective(self) -> bool:
        return is_wide(self.traits.shape[1])

    @property
    def dense(self) -> bool:
        return not self.selective or any(member.dense for member in self.members)

    def score(self, block: Queries) -> np.ndarray:
        weights = self._weights(block)
        total = weights[:, 2 * len(self.members) :] @ self.traits
        for opinion, mine in self._weighed_opinions(block, weights):
            scores = opinion.scores
            mixing.add(total, scores, _scales(_unseen(scores, block.matrix), scores), mine)
        return total

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        """On a wide catalogue, `score` for each member's best and for the best by the traits alone."""
        if not self.selective:
            return self.score(block)
        weights, depth, width = self._weights(block), max(k, _PROPOSED), len(allowed)
        lists, parts = [self._charted(block, max(k, _CHARTED), allowed, banned)], []
        for opinion, mine in self._weighed_opinions(block, weights):
            proposed, scales = _proposals(opinion, depth, allowed, banned)
            lists.append(proposed)
            parts.append((opinion, mine, scales))
        proposed = np.hstack(lists)
        return self._mixed(candidates.vote(proposed, np.ones(proposed.shape[1]), width), weights, parts)

    def score_candidates(self, block: Queries, candidates: Csr) -> np.ndarray:
        if not self.selective:
            return super().score_candidates(block, candidates)
        weights, everything = self._weights(block), scratch.everything(self.traits.shape[1])
        parts = [
            (opinion, mine, _proposals(opinion, POOL, everything, block.matrix)[1])
            for opinion, mine in self._weighed_opinions(block, weights)
        ]
        return self._mixed(candidates, weights, parts).data

    def examples(
        self, block: Queries, extra: np.ndarray, eligible: np.ndarray, repeats: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Candidates as (row, item) pairs, and for each what the weights multiply.

        They are `extra` (rows x some), each member's and each trend's best, and with `repeats` the history too.
        """
        history = block.matrix
        opinions = [Opinion(each, block, centre) for each, centre in zip(self.members, self.centres, strict=True)]
        tops, scales = zip(*(_proposals(each, POOL, eligible, history) for each in opinions), strict=True)
        charts = [_unseen(trait, history).columns for trait in self.traits[:-1] if trait.any()]
        pool = np.hstack([extra, *(each[:, :_CANDIDATES] for each in (*tops, *charts))])
        keys = (np.arange(len(pool))[:, None] * history.width + pool)[pool >= 0]
        seen = history.rows.astype(np.int64) * history.width + history.indices
        rows, items = np.divmod(np.union1d(keys, seen) if repeats else np.setdiff1d(keys, seen), history.width)
        cells = Csr.of(np.bincount(rows, minlength=len(block)), items, np.zeros(len(items)), history.width)
        terms = [
            term
            for each, scale in zip(opinions, scales, strict=True)
            for term in mixing.terms(each.at(cells) * scale[rows])
        ]
        features = np.column_stack([*terms, *self.traits[:, items]])[..., None] * self._lengths(block)[rows, None]
        return rows, items, features.reshape(len(rows), len(self.weights))

    def _weighed_opinions(self, block: Queries, weights: np.ndarray) -> Iterator[tuple[Opinion, np.ndarray]]:
        """Those that count, each with its two columns of `weights`. One at a time, since their scores may be large."""
        for place, (member, centre) in enumerate(zip(self.members, self.centres, strict=True)):
            if self.weights[4 * place : 4 * place + 4].any():
                yield Opinion(member, block, centre), weights[:, 2 * place : 2 * place + 2]

    def _mixed(self, cells: Csr, weights: np.ndarray, parts: list[tuple[Opinion, np.ndarray, np.ndarray]]) -> Csr:
        """`parts` holds each opinion with its weights and its scales."""
        total = products.at_cells(cells, weights[:, 2 * len(self.members) :], self._traits_by_item)
        for opinion, mine, scales in parts:
            mixing.add_at_cells(total, cells.holding(opinion.at(cells)), scales, mine)
        return cells.holding(total)

    def _charted(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> np.ndarray:
        """Each query's best k by the traits alone, as they are weighed for histories of about its length."""
        excess, columns = np.rint(self._lengths(block)[:, 1]), np.empty((len(block), k), np.int32)
        for each in set(excess.tolist()):
            if each not in self._charts:
                weights = self.weights.reshape(-1, 2)[2 * len(self.members) :] @ np.array([1, each], np.float32)
                self._charts[each] = topk.descending((weights[:, None] * self.traits).sum(axis=0))
            rows = np.flatnonzero(excess == each)
            top = topk.Top.empty(len(rows), k)
            topk.follow(self._charts[each], self.traits[0], allowed, banned.take(rows), top)
            columns[rows] = top.columns
        return columns

    @cached_property
    def _charts(self) -> dict[float, np.ndarray]:
        """By whole excess of length, the items in order. Each is made when first needed."""
        return {}

    @cached_property
    def _traits_by_item(self) -> np.ndarray:
        return np.ascontiguousarray(self.traits.T)

    def _weights(self, block: Queries) -> np.ndarray:
        """queries x terms."""
        constants, slopes = self.weights.reshape(-1, 2).T
        return constants + self._lengths(block)[:, 1:] * slopes

    def _lengths(self, block: Queries) -> np.ndarray:
        excess = np.log(np.maximum(block.matrix.lengths, 1)) - self.typical
        return np.column_stack([np.ones(len(excess)), excess.clip(-_LONGEST, _LONGEST)]).astype(np.float32)


def _unseen(scores: Scores, seen: Csr) -> topk.Top:
    return topk.choose(scores, POOL, seen, scratch.everything(seen.width), scratch.counting(seen.width))


def _scales(unseen: topk.Top, scores: Scores | None) -> np.ndarray:
    """1 / the mean size of each user's POOL best unseen scores."""
    mean = np.abs(unseen.scores[:, :POOL]).sum(axis=1) / unseen.lengths.clip(1, POOL)
    if isinstance(scores, Csr) and not unseen.lengths.all():  # one that only scores what the user has
        own = scores.row_sums(np.abs(scores.data)) / np.maximum(scores.lengths, 1)
        mean = np.where(unseen.lengths > 0, mean, own)
    return np.divide(1, mean, out=np.zeros(len(mean), np.float32), where=mean > 1e-20)


def _proposals(opinion: Opinion, k: int, allowed: np.ndarray, banned: Csr) -> tuple[np.ndarray, np.ndarray]:
    """A member's best k that may be listed, and its `_scales`, which no rule changes."""
    seen, ties = opinion.block.matrix, scratch.counting(len(allowed))
    top = opinion.best(k, scratch.everything(len(allowed)), seen, ties)
    scales = _scales(top, None if opinion.member.selective else opinion.scores)
    if banned is not seen or not allowed[top.columns[top.columns >= 0]].all():
        top = opinion.best(k, allowed, banned, ties)
    return top.columns, scales


def _traits(train: Training) -> np.ndarray:
    """The logs of popularity, of the count that fades over 0.3%, 1% and 6% of the span, and of the share of likes."""
    matrix, liked = train.matrix, train.matrix.data >= np.float32(train.liked)
    traits = np.zeros((TRAITS, train.n_items), np.float32)
    trends = [
        matrix.column_sums(train.faded(share * train.days))
        for share in (0.003, 0.01, 0.06)
        if train.timeline and train.days
    ]
    for row, counts in enumerate([train.counts, *trends]):
        traits[row] = np.log(counts / counts.mean() + 0.1) / 4
    if liked.any():
        traits[-1] = np.log((matrix.column_sums(liked) / liked.mean() + 5) / (train.counts + 5)) / 2
    return traits
