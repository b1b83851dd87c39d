"""A weighted sum of other models."""

import copy
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import SerializeAsAny, model_validator

from konomi.kernels import mixing, topk
from konomi.kernels.csr import Csr
from konomi.models.base import Model, setting
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Scores, Shape, at
from konomi.models.scorers.ensemble import Ensemble
from konomi.models.training import Context, Input, Training

POOL = 40
_CANDIDATES = 25
TRAITS = 5


class Blend(Model):
    """The tuned models together, weighed by what predicted the validation rows.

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

    def score(self, block: Queries) -> np.ndarray:
        weights = self._lengths(block) @ self.weights.reshape(-1, 2).T
        total = weights[:, 2 * len(self.members) :] @ self.traits
        for place in range(len(self.members)):
            if (mine := weights[:, 2 * place : 2 * place + 2]).any():
                scores = self._scores(place, block)
                mixing.add(total, scores, _best(scores, block.matrix)[1], mine)
        return total

    def examples(
        self, block: Queries, extra: np.ndarray, eligible: np.ndarray, repeats: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Candidates as (row, item) pairs, and for each what the weights multiply.

        They are `extra` (rows x some), each member's and each trend's best, and with `repeats` the history too.
        """
        history, scores = block.matrix, [self._scores(place, block) for place in range(len(self.members))]
        tops, scales = zip(*(_best(each, history) for each in scores), strict=True)
        if not eligible.all():
            tops = tuple(_best(each, history, eligible)[0] for each in scores)
        charts = [_best(trait, history)[0] for trait in self.traits[:-1] if trait.any()]
        pool = np.hstack([extra, *(each[:, :_CANDIDATES] for each in (*tops, *charts))])
        keys = (np.arange(len(pool))[:, None] * history.width + pool)[pool >= 0]
        seen = history.rows.astype(np.int64) * history.width + history.indices
        rows, items = np.divmod(np.union1d(keys, seen) if repeats else np.setdiff1d(keys, seen), history.width)
        terms = []
        for each, scale in zip(scores, scales, strict=True):
            z = at(each, rows, items) * scale[rows]
            terms += [z.clip(mixing.LOWEST), np.sqrt(z.clip(0))]
        features = np.column_stack([*terms, *self.traits[:, items]])[..., None] * self._lengths(block)[rows, None]
        return rows, items, features.reshape(len(rows), len(self.weights))

    def _scores(self, place: int, block: Queries) -> Scores:
        scores = self.members[place].score(block)
        return scores - self.centres[place] if self.centres[place] else scores

    def _lengths(self, block: Queries) -> np.ndarray:
        excess = np.log(np.maximum(block.matrix.lengths, 1)) - self.typical
        return np.column_stack([np.ones(len(excess)), excess.clip(-3, 3)]).astype(np.float32)


def _best(scores: Scores, seen: Csr, among: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each user's best unseen items, and 1 / the mean size of their scores."""
    among = np.ones(seen.width, bool) if among is None else among
    top = topk.choose(scores, POOL, seen, among, np.arange(seen.width, dtype=np.int32))
    mean = np.abs(top.scores).sum(axis=1) / np.maximum(top.lengths, 1)
    if isinstance(scores, Csr):  # one that only scores what the user has
        mean = np.where(top.lengths > 0, mean, scores.row_sums(np.abs(scores.data)) / np.maximum(scores.lengths, 1))
    return top.columns, np.divide(1, mean, out=np.zeros(len(mean), np.float32), where=mean > 1e-20)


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
