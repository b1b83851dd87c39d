"""Scores from a trained causal transformer, in plain arrays."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from konomi.data.events import Events
from konomi.kernels import products
from konomi.kernels.attention import attend
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Shape
from konomi.models.scorers.index import DotProducts

EPSILON = 1e-6  # added to the variance in layer normalisation


def step_starts(events: Events) -> np.ndarray:
    """The first event of each step, and then the number of events. A step is all that a user did at one time."""
    opens = np.ones(len(events.items) + 1, bool)
    if events.times is not None:
        opens[1:-1] = events.times[1:] != events.times[:-1]
        opens[events.indptr] = True
    return np.flatnonzero(opens).astype(np.int32)


def steps_of(events: Events, n_items: int, add: bool) -> tuple[np.ndarray, Csr]:
    """Where each user's steps start, and steps x items. Items ascend, so the order of a step's rows is forgotten."""
    starts = step_starts(events)
    steps = Events(starts, events.items, events.values).merged(n_items, add)[0]
    return np.searchsorted(starts, events.indptr).astype(np.int32), steps


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The runs of whole numbers with these starts and lengths, end to end."""
    return np.repeat(starts + lengths - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True, eq=False)
class Transformer(DotProducts, tag="Transformer"):
    """score = h·e_i, where h is the network's output at the history's last step. `SASRec` gives the formula."""

    items: Annotated[np.ndarray, Shape("items factors")]
    # Per block: queries, keys, values, attention's output, and the two feed-forward layers.
    weights: Annotated[np.ndarray, Shape("blocks 6 factors factors")]
    hidden_bias: Annotated[np.ndarray, Shape("blocks factors")]
    distance_bias: Annotated[np.ndarray, Shape("blocks heads length")]  # added to attention's logits, by steps back
    gain: Annotated[np.ndarray, Shape("factors")]
    shift: Annotated[np.ndarray, Shape("factors")]

    def __post_init__(self) -> None:
        if not self.distance_bias.size or not self.gain.size or len(self.gain) % self.distance_bias.shape[1]:
            raise ValueError("a transformer needs a block, a step, and heads that share its factors equally")

    @property
    def item_vectors(self) -> np.ndarray:
        return self.items

    def vectors(self) -> np.ndarray:
        return self.items

    def user_vectors(self, block: Queries) -> np.ndarray:
        """queries x factors: h, or zeros for an empty history."""
        indptr, steps = steps_of(block.events, len(self.items), add=False)
        vectors, some = np.zeros((len(block), len(self.gain)), np.float32), indptr[1:] > indptr[:-1]
        if some.any():
            vectors[some] = self.outputs(steps, indptr[:-1][some], indptr[1:][some])
        return vectors

    def outputs(self, steps: Csr, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """h for each history, which is the rows of `steps` from its start up to its stop, and not empty."""
        lengths = np.minimum(stops - starts, self.distance_bias.shape[2])
        ends, steps = np.cumsum(lengths), steps.take(ranges(stops - lengths, lengths))
        x = _normalised(products.times_dense(steps.holding(1), self.items))
        for block, (query, key, value, output, first, second) in enumerate(self.weights):
            normal = _normalised(x) if block else x
            if block == len(self.weights) - 1:  # nothing reads the last block's earlier steps
                since, at = ends - lengths, ends - 1
            else:
                since, at = np.repeat(ends - lengths, lengths), np.arange(len(x))
            mixed = attend(normal[at] @ query, normal @ key, normal @ value, since, at, self.distance_bias[block])
            x = x[at] + mixed @ output
            x += np.maximum(_normalised(x) @ first + self.hidden_bias[block], 0) @ second
        return _normalised(x) * self.gain + self.shift


def _normalised(x: np.ndarray) -> np.ndarray:
    centred = x - x.sum(axis=1, keepdims=True) / x.shape[1]
    centred /= np.sqrt(np.vecdot(centred, centred) / x.shape[1] + EPSILON)[:, None]
    return centred
