"""The Bayesian factorisation machine."""

from functools import partial
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from konomi.data.times import DAY
from konomi.kernels import gibbs, pool
from konomi.kernels.csr import group
from konomi.kernels.simd import padded
from konomi.models.base import Epochs, Model, setting
from konomi.models.fm import fold, identity, joined
from konomi.models.scorers.factors import rating_factors, with_biases
from konomi.models.scorers.temporal import TemporalFactors
from konomi.models.training import Context, Features, Training

_FEW_LEVELS = 11
_UNSURE = 0.15  # the variance of a latent estimate, about what the sampler shows on held-out ratings
_LONG_RUN = 300  # sweeps, from which two chains of half as many estimate better than one, and run side by side


class BayesFM(Model):
    """The most accurate at estimating ratings: a factorisation machine fitted by Gibbs sampling, with nothing to tune.

    Features are the user, the item, the day, the user's set of items, the item's set of users (members weighted
    1/sqrt(size)) and any attributes, each group with a prior of its own: Bayesian timeSVD++ (Rendle 2012; Rendle, Zhang
    and Koren 2019). Lists, and days that training never saw, take an average day.
    """

    name = "bayes-fm"
    kinds: ClassVar[tuple[str, ...]] = ("ratings",)
    cost = "heavy"

    factors: int = setting(14, "The length of each feature's vector.", ge=1, le=126)
    epochs: Epochs | None = setting(
        None, "Sweeps of the sampler. By default 400, and fewer past 160,000 rows. From 300, two chains share them."
    )
    samples: int | None = setting(
        None, "States kept, each the mean of a run of sweeps. By default 40, down to 8 on large logs.", ge=1, le=100
    )
    days: bool = setting(True, "Use the day of each rating, if there are times.")
    sets: bool = setting(True, "Use each user's set of items and each item's set of users.")
    side: bool = setting(True, "Use the attributes of users and items, if there are any.")
    link: Literal["probit", "linear"] | None = setting(None, "By default ordered probit on a scale of up to 11 values.")

    def described(self, train: Training) -> np.ndarray:
        return train.has_attributes & self.side

    def unsuited(self, train: Training) -> str | None:
        if self.link == "probit" and not 2 <= len(np.unique(train.matrix.data)) <= 101:
            return "can use link=probit only on a scale of 2 to 101 values"
        return super().unsuited(train)

    def work(self, train: Training) -> float:
        return (
            self._epochs(train)
            * (train.n_rows * (3 + 6 * self.sets) + 200 * (train.n_users + train.n_items))
            * self.factors
        )

    def memory(self, train: Training) -> int:
        chains = self._chains(train)
        per_row = 4 * (self.factors + 8) * (chains * gibbs.depth(self.factors) + 4 * self._samples(train))
        return (70 + 20 * chains) * train.n_rows + per_row * (train.n_users + train.n_items)

    def fit(self, train: Training, context: Context) -> TemporalFactors:
        from konomi.kernels import probit  # it brings SciPy, which a model file's reader can do without

        dated = self.days and train.clock and train.days >= 1 and train.times is not None
        days, day_of = np.unique(train.times // DAY, return_inverse=True) if dated else (np.zeros(0, np.int64), None)  # type: ignore[operator]
        keys = [train.matrix.rows, train.matrix.indices, np.zeros(train.n_rows, np.int32) if day_of is None else day_of]
        features = [*self._features(train), identity(max(len(days), 1))]
        values, levels = np.unique(train.matrix.data, return_inverse=True)
        ordered = self.link == "probit" or (self.link is None and 2 <= len(values) <= _FEW_LEVELS)
        scaled = (train.matrix.data - np.float32(train.mean)) / np.float32(train.unit)
        ratings = _Ratings(features, keys, dated, levels if ordered else None, scaled)

        n_chains = self._chains(train)
        sweeps, threads = self._epochs(train) // n_chains, max(context.threads // n_chains, 1)
        # The first sweeps are dropped, and the rest are averaged in runs short enough for the vectors not to drift.
        dropped = sweeps // 8
        runs = min(self._samples(train) // n_chains, sweeps - dropped)
        run_of = (np.arange(sweeps) - dropped) * runs // (sweeps - dropped)
        states = [np.zeros((each.matrix.height, n_chains * runs, self.factors + 1), np.float32) for each in features]
        rngs = [context.rng, *(np.random.default_rng(context.seed()) for _ in range(n_chains - 1))]
        chains, kept_cuts = [_Chain(ratings, self.factors, rng) for rng in rngs], []

        def advance(run: int, at: int) -> None:
            chains[at].sweep(threads)
            if run >= 0:
                means = [state[:, at * runs + run] for state in states]
                _keep(chains[at].blocks, means, 1 / np.count_nonzero(run_of == run))

        for sweep, run in enumerate(run_of.tolist()):
            pool.run(partial(advance, run), range(n_chains), context.threads)
            kept_cuts += [chain.cuts for chain in chains if run >= 0]
            context.step(sweep + 1, sweeps)
        grid = np.linspace(-8, 8, 321)
        curve = (
            probit.expected(np.mean(kept_cuts, axis=0), values, grid, _UNSURE)
            if ordered
            else train.mean + train.unit * grid
        )
        return _scorer(train, states, days, grid, curve)

    def _chains(self, train: Training) -> int:
        return 2 if self._epochs(train) >= _LONG_RUN and self._samples(train) > 1 else 1

    def _epochs(self, train: Training) -> int:
        return self.epochs or int(np.clip(500 * (1e5 / train.n_rows) ** 0.5, 50, 400))

    def _samples(self, train: Training) -> int:
        return self.samples or int(np.clip(2e5 / (train.n_users + train.n_items), 8, 40))

    def _features(self, train: Training) -> list[Features]:
        sides = []
        for members, attributes in [
            (train.matrix, train.user_features),
            (train.matrix.transpose(), train.item_features),
        ]:
            parts = [identity(members.height)]
            if self.sets:
                weights = np.repeat(np.maximum(members.lengths, 1) ** -0.5, members.lengths)
                parts.append(
                    Features(members.holding(weights), np.zeros(members.width, np.int64), np.zeros(members.width, bool))
                )
            sides.append(joined(parts + ([attributes] if self.side and attributes else [])))
        return sides


class _Ratings(NamedTuple):
    """What all chains read. The lists are for users, items and days."""

    features: list[Features]
    keys: list[np.ndarray]  # per rating: its row among the features
    dated: bool
    levels: np.ndarray | None  # per rating, under the probit link
    scaled: np.ndarray  # per rating: the target under the linear link


class _Chain:
    """One run of the sampler."""

    def __init__(self, ratings: _Ratings, factors: int, rng: np.random.Generator) -> None:
        from konomi.kernels import probit

        features, keys = ratings.features, ratings.keys
        self.ratings, self.factors, self.rng = ratings, factors, rng
        self.blocks = [_block(features[at], keys[at], keys[at - 1], keys[at - 2], factors, rng) for at in range(3)]
        self.blocks[2].folded[:] *= ratings.dated
        self.means = [np.zeros((each.groups.max() + 1, factors + 1)) for each in features]
        self.cuts = np.zeros(0) if ratings.levels is None else probit.first_cuts(ratings.levels)

    def sweep(self, threads: int) -> None:
        from konomi.kernels import probit

        blocks, factors, rng, levels = self.blocks, self.factors, self.rng, self.ratings.levels
        targets, noise = self.ratings.scaled, 1.0
        if levels is not None:
            estimates = gibbs.estimates(blocks[0], blocks[2], blocks[1], factors, threads)
            self.cuts = probit.better_cuts(self.cuts, levels, estimates)
            targets = probit.latents(self.cuts, levels, estimates, rng.random(len(levels), np.float32), threads)
        for at, block in enumerate(blocks[: 2 + self.ratings.dated]):
            gibbs.summarise(block, blocks[at - 1], blocks[at - 2], targets, factors, threads)
            if at == 0 and levels is None:
                squares = block.moments[factors + 1 :: gibbs.depth(factors), factors + 1].sum(dtype=np.float64)
                noise = rng.gamma((1 + len(targets)) / 2, 2 / (1 + squares))
            groups, drawn = self.ratings.features[at].groups, block.parameters[:, : factors + 1]
            self.means[at], precisions = _priors(drawn, groups, self.means[at], len(targets), rng)
            normals = rng.standard_normal((len(block.parameters), factors + 1), np.float32)
            gibbs.draw(block, (groups, self.means[at], precisions), noise, normals, threads)


def _block(
    features: Features, keys: np.ndarray, first: np.ndarray, second: np.ndarray, factors: int, rng: np.random.Generator
) -> gibbs.Block:
    matrix = features.matrix
    vectors = 0.1 * rng.standard_normal((matrix.width, factors), np.float32)
    folded = np.column_stack([*fold(matrix, np.zeros(matrix.width, np.float32), vectors), np.zeros(matrix.height)])
    starts, ratings = group(keys, matrix.height)
    partners = np.column_stack([first[ratings], second[ratings]]).astype(np.int32)
    moments = padded(np.zeros((matrix.height * gibbs.depth(factors), factors + 2), np.float32))
    parameters = padded(np.pad(vectors, [(0, 0), (0, 2)]))
    return gibbs.Block(padded(folded), parameters, matrix.transpose(), starts, ratings, partners, moments)


def _priors(
    parameters: np.ndarray, groups: np.ndarray, means: np.ndarray, n_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A draw of each group's mean and precision, per column, under a normal-gamma prior."""
    sizes = np.bincount(groups)[:, None]
    starts = np.cumsum(sizes) - sizes[:, 0]
    sums, squares = (np.add.reduceat(each, starts, dtype=np.float64) for each in (parameters, parameters**2))
    spread = squares - 2 * means * sums + (sizes + 1) * means**2
    # The spread customarily starts from 1, which would swamp a small group or a small log.
    spread += np.clip(np.minimum(sizes / 3000, n_rows / 1e6), 0.05, 1)
    precisions = rng.gamma((sizes + 2) / 2, 2 / spread)
    return rng.normal(sums / (sizes + 1), ((sizes + 1) * precisions) ** -0.5), precisions


def _keep(blocks: list[gibbs.Block], means: list[np.ndarray], share: float) -> None:
    """Add the sampler's state to a running mean. Shifting or turning all vectors changes no estimate, so the state
    wanders in those ways and would blur the mean: it is first centred, then turned to face the mean.
    """
    factors = means[0].shape[1] - 1
    tables = [block.folded[:, : factors + 1].copy() for block in blocks]
    centres = [
        np.diff(block.starts).astype(np.float32) @ table / len(block.ratings)
        for block, table in zip(blocks, tables, strict=True)
    ]
    whole = np.sum(centres, axis=0)
    for table, centre in zip(tables, centres, strict=True):
        table -= centre
        table[:, -1] += table[:, :-1] @ (whole - centre)[:-1]
    tables[1][:, -1] += whole[-1] + sum(centres[at][:-1] @ centres[at - 1][:-1] for at in range(3))
    left, _, right = np.linalg.svd(
        sum(table[:, :-1].T @ mean[:, :-1] for table, mean in zip(tables, means, strict=True)) + 1e-6 * np.eye(factors)
    )
    for table, mean in zip(tables, means, strict=True):
        table[:, :-1] = table[:, :-1] @ (left @ right).astype(np.float32)
        mean += share * table


def _scorer(
    train: Training, states: list[np.ndarray], days: np.ndarray, grid: np.ndarray, curve: np.ndarray
) -> TemporalFactors:
    """The mean over the kept states, as one set of wider factors, scaled to be near the ratings' own units."""
    low, high = np.interp([-0.5, 0.5], grid, curve)
    slope, centre = max(high - low, 1e-6), (low + high) / 2
    (p, a), (q, b), (d, c) = (
        (state[..., :-1].reshape(len(state), -1) * (slope / state.shape[1]) ** 0.5, slope * state[..., -1].mean(axis=1))
        for state in states
    )
    factors = rating_factors(train, *with_biases(p, q, a, centre + b), p.shape[1])
    day_vectors = np.column_stack([d, c])[: len(days)].astype(np.float32)
    return TemporalFactors(
        factors, days, day_vectors, (centre + slope * grid).astype(np.float32), curve.astype(np.float32)
    )
