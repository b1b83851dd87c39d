"""What `sasrec` trains on: histories laid end to end and cut into windows, so that none is padded."""

from typing import NamedTuple

import numpy as np

from konomi.kernels import pool
from konomi.kernels.csr import Csr
from konomi.models.scorers.transformer import Transformer, ranges, steps_of
from konomi.models.torch import HELD_OUT
from konomi.models.training import Input, Training, read

_FEWEST_HELD_OUT = 400  # with fewer, noise would decide when to stop
_HELD_OUT_SHARE = 0.04  # of the steps that there are to learn from, at most


class Batch(NamedTuple):
    histories: np.ndarray  # windows x length: a number that the steps of one history share within a window
    inputs: Csr  # steps x items
    targets: Csr  # steps x items: the step after each, with its items' weights in the loss
    negatives: np.ndarray  # items, ascending
    offsets: np.ndarray  # per negative: minus the log of its chance to be among them
    skipped: np.ndarray  # flat cells of steps x negatives that are no wrong answer


class HeldOut(NamedTuple):
    """Users whose last step is not trained on, and an item of that step each."""

    users: np.ndarray
    items: np.ndarray


class Sequences:
    """A log as steps, each being all that a user did at one time."""

    def __init__(self, train: Training, input: Input, negatives: int) -> None:
        self.train, self.draws = train, negatives
        self.indptr, steps = steps_of(train.events, train.n_items, add=train.kind == "events")
        weights = steps.data >= np.float32(train.liked) if input == "liked" else read(steps, input, train.liked).data
        # By the root of its size, a basket counts for more than one event and cannot drown the rest.
        self.steps = steps.holding(weights / (weights.mean() or 1) / np.sqrt(steps.lengths[steps.rows]))
        self.items = np.flatnonzero(train.counts)
        shares = np.sqrt(train.counts[self.items])  # on validation rows, better than even draws or draws by count
        shares /= shares.sum()
        self.cumulative, self.chances = np.cumsum(shares)[:-1], 1 - (1 - shares) ** negatives

    def hold_out(self, rng: np.random.Generator) -> HeldOut | None:
        """None where the log is too small to spare enough."""
        users = np.flatnonzero(np.diff(self.indptr) > 1)
        last = self.steps.take(self.indptr[users + 1] - 1)
        last = last.where(last.data > 0)
        size = min(HELD_OUT, int(_HELD_OUT_SHARE * (self.steps.height - self.train.n_users)))
        chosen = np.sort(rng.permutation(np.flatnonzero(last.lengths))[:size])
        if len(chosen) < _FEWEST_HELD_OUT:
            return None
        return HeldOut(users[chosen], last.indices[last.indptr[chosen] + rng.integers(last.lengths[chosen])])

    def ndcg(self, scorer: Transformer, held_out: HeldOut, threads: int) -> float:
        """The mean nDCG of the held-out items, with no cut-off: every user then has a say."""

        def gains(ends: tuple[int, int]) -> float:
            users, items = (each[slice(*ends)] for each in held_out)
            scores = scorer.outputs(self.steps, self.indptr[users], self.indptr[users + 1] - 1) @ scorer.items.T
            right = scores[np.arange(len(users)), items]
            if not self.train.repeats:
                seen = self.train.matrix.take(users)
                scores[seen.rows, seen.indices] = -np.inf
            ahead = np.array([np.count_nonzero(row > score) for row, score in zip(scores, right, strict=True)])
            return float((1 / np.log2(ahead + 2)).sum())

        blocks = pool.spans(len(held_out.users), int(np.clip(4_000_000 // self.train.n_items, 16, 256)))
        return sum(pool.run(gains, blocks, threads)) / len(held_out.users)

    def windows(self, length: int, held_out: HeldOut | None, rng: np.random.Generator) -> np.ndarray:
        """One epoch, as windows x length of the steps that have another to predict, with the users in a random order.

        A history that a cut falls in starts afresh there, and the cuts differ in every epoch. The last window is filled
        from the first.
        """
        lengths = np.maximum(np.diff(self.indptr) - 1, 0)
        if held_out is not None:
            lengths[held_out.users] -= 1
        users = rng.permutation(len(lengths))
        stream = np.roll(ranges(self.indptr[users], lengths[users]), rng.integers(length))
        length = min(length, len(stream))
        return rng.permutation(np.resize(stream, (-(-len(stream) // length), length)))

    def batch(self, windows: np.ndarray, rng: np.random.Generator) -> Batch:
        # Users' last steps are in no window, so a jump in the step numbers is where another history starts.
        opens = np.ones(windows.shape, bool)
        opens[:, 1:] = windows[:, 1:] != windows[:, :-1] + 1
        histories = np.cumsum(opens)
        inputs, targets = self.steps.take(windows.ravel()), self.steps.take(windows.ravel() + 1)
        negatives, offsets = self._negatives(rng)
        steps, columns = _among(targets, negatives)
        skipped = steps * len(negatives) + columns
        if not self.train.repeats:  # no list will hold what the user has, so nothing is gained by scoring it low
            steps, columns = _among(inputs, negatives)
            remaining = np.searchsorted(histories, histories[steps], "right") - steps
            skipped = np.append(skipped, ranges(steps, remaining) * len(negatives) + np.repeat(columns, remaining))
        return Batch(histories.reshape(windows.shape), inputs, targets, negatives, offsets, skipped)

    def _negatives(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if len(self.items) <= self.draws:
            return self.items, np.zeros(len(self.items))
        drawn = np.unique(np.searchsorted(self.cumulative, np.sort(rng.random(self.draws))))
        return self.items[drawn], -np.log(self.chances[drawn])


def _among(steps: Csr, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells of steps x negatives where the step holds that item."""
    columns = np.searchsorted(negatives[:-1], steps.indices)
    found = negatives[columns] == steps.indices
    return steps.rows[found].astype(np.int64), columns[found]
