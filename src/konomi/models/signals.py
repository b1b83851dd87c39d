"""What a second stage knows beside its members' scores: features of the item, of the query, and of the two together.

Each is a share, a rate or a time, never a bare count over the log, so that it means the same after a refit.
"""

import numpy as np

from konomi.kernels import candidates as kernels
from konomi.kernels import sequence
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.training import Training

_TRENDS = (0.003, 0.015, 0.08)  # half-lives, as shares of the log's span
_PRIOR_USERS = 5  # an item's rates start from this many users at the overall rate
ITEM = (
    "item's popularity",
    "item's popularity among users' latest",
    *("item's trend",) * len(_TRENDS),
    "item's age",
    "item's share of likes",
    "item's rate of repeats",
    "item's users' history length",
    "item's usual place in a history",
)
QUERY = (
    "history's length",
    "history's baskets",
    "history's share of repeats",
    "last basket's size",
    "time since the last event",
    "time since the basket before",
    "history's popularity",
    "last basket's popularity",
)
PAIR = (
    "times had",
    "amount had",
    "baskets since last had",
    "steps since last had",
    "time since last had",
    "usual time between",
    "how overdue",
    *("faded times had",) * len(kernels.FADES),
    "popularity against the last basket's",
    "usual place against the last basket's",
)


def item_features(train: Training) -> np.ndarray:
    """len(ITEM) x items. A row that the log cannot fill is 0."""
    matrix, counts = train.matrix, train.counts
    out = np.zeros((len(ITEM), train.n_items), np.float32)

    def lift(weights: np.ndarray) -> np.ndarray:
        """The log of an item's mean weight over that of all rows."""
        return np.log((matrix.column_sums(weights) / (weights.mean() or 1) + _PRIOR_USERS) / (counts + _PRIOR_USERS))

    out[0] = np.log((counts + 1) / (counts.mean() + 1))
    if train.times is not None and train.ordered:
        back = sequence.steps_back(matrix.indptr, train.times)
        out[1] = lift(np.exp(-back / 2))
        out[9] = lift(1 - (back + 0.5) / np.repeat(matrix.lengths, matrix.lengths))
        if train.timeline:
            out[2:5] = [lift(train.faded(share * train.days)) for share in _TRENDS]
            first = np.full(train.n_items, train.period[1])
            np.minimum.at(first, train.events.items, train.events.times)  # type: ignore[arg-type]
            # Capped, since an item that is as old as the log grows older with every refit.
            out[5] = np.minimum((train.period[1] - first) / train.day / train.days, 0.5)
    if train.kind == "ratings":
        out[6] = lift(matrix.data >= np.float32(train.liked))
    else:
        events = np.bincount(train.events.items, minlength=train.n_items)
        out[7] = np.log((events * train.n_rows / events.sum() + _PRIOR_USERS) / (counts + _PRIOR_USERS))
    out[8] = lift(np.log(np.repeat(matrix.lengths + 1.0, matrix.lengths)))
    return out


def history_features(block: Queries, candidates: Csr, traits: np.ndarray, end: int | None, day: int) -> np.ndarray:
    """The features in QUERY and then in PAIR, x candidates.

    `traits` are the `item_features`, and `end` is that of the training log if it has a timeline.
    """
    events, matrix, back = block.events, block.matrix, block.baskets_back
    steps, n_events = Csr(events.indptr, events.items, events.values, matrix.width), events.lengths
    ages = np.zeros(len(back))
    if events.times is not None:
        ages = (block.now(np.iinfo(np.int64).min if end is None else end).repeat(n_events) - events.times) / day
    popularity, place = traits[0], traits[-1]
    per_event = np.array([ages, popularity[events.items], place[events.items], back == 0, events.basket_starts])
    last, before, overall = kernels.basket_means(steps, back, per_event)
    of_query = [
        matrix.lengths,
        overall[4] * n_events,
        1 - matrix.lengths / np.maximum(n_events, 1),
        overall[3] * n_events,
        last[0],
        before[0] - last[0],
        overall[1],
        last[1],
        last[2],
    ]
    per_query = np.array(of_query, np.float32).repeat(candidates.lengths, axis=1)
    # Trees cannot subtract, so they are given the differences that matter.
    against = np.array([popularity[candidates.indices], place[candidates.indices]]) - per_query[-2:]
    return np.concatenate([per_query[:-1], kernels.repeat_features(steps, back, ages, candidates), against])
