"""The list for someone of whom nothing is known: what is popular, over whichever span predicts best."""

import numpy as np

from konomi.models.training import Training

_HALF_LIVES = (0.1, 0.03, 0.01, 0.003)  # as shares of the log's span
_HELD_OUT = 0.05  # of the rows, the latest
_ENOUGH_STRANGERS = 100
_MOST_ROWS = 1_000_000  # a sample this large tells the charts apart as well as all rows would
_GAINS = 1 / np.log2(np.arange(2, 22))  # of the places in a list of 20


def popularity(train: Training) -> np.ndarray:
    """Per item: its users, each faded by the time since, if that would have served the log's latest visitors better."""
    half_life = _best_half_life(train) if train.timeline and train.ordered else None
    return (train.counts if half_life is None else train.matrix.column_sums(train.faded(half_life))).astype(np.float32)


def _best_half_life(train: Training) -> float | None:
    assert train.times is not None
    sample = slice(None, None, train.n_rows // _MOST_ROWS + 1)
    users, items, times = train.matrix.rows[sample], train.matrix.indices[sample], train.times[sample]
    cut = min(np.quantile(times, 1 - _HELD_OUT), train.period[1])
    early = times < cut
    later = ~early & (train.matrix.data[sample] >= np.float32(train.liked))
    strangers = later & (np.bincount(users[early], minlength=train.n_users) == 0)[users]
    judged = strangers if len(np.unique(users[strangers])) >= _ENOUGH_STRANGERS else later
    _, visitors, rows = np.unique(users[judged], return_inverse=True, return_counts=True)
    if len(rows) < 2:
        return None

    def gains(half_life: float) -> np.ndarray:
        """Per visitor: how well a chart of the earlier rows lists their items."""
        chart = np.bincount(items[early], np.exp2((times[early] - cut) / (half_life * train.day)), train.n_items)
        worth = np.zeros(train.n_items)
        worth[np.argsort(-chart, kind="stable")[: len(_GAINS)]] = _GAINS[: train.n_items]
        return np.bincount(visitors, worth[items[judged]]) / rows

    all_time = gains(np.inf)
    leads = {share * train.days: gains(share * train.days) - all_time for share in _HALF_LIVES}
    best = max(leads, key=lambda half_life: leads[half_life].mean())
    return best if leads[best].mean() > leads[best].std() / np.sqrt(len(rows)) else None
