"""What is usual in a log, so that no scale, "now" or cost follows one stray row or one user."""

import numpy as np

_FEWEST_USERS = 20  # with fewer, nobody can be called unusual
_SAMPLE_ROWS = 200_000
_CRAWLER_ROWS = 1000  # a shorter history costs little, however it compares
_CRAWLER_FACTOR = 10  # in the public logs, the busiest user has at most about 8 times the rows of the busiest 0.5%


def usual_scale(users: np.ndarray, ratings: np.ndarray) -> tuple[float, float]:
    """The lowest and highest rating, leaving out those that only a user in 500 reaches.

    A rare lowest step is common on real scales (0 of 10, half a star), so there is more slack below than above.
    """
    low, high = _usual_range(users, ratings, 500, (0.15, 0.05))
    if low == high:  # one value is no scale
        low, high = ratings.min(), ratings.max()
    return float(str(low)), float(str(high))  # str: float32's 0.1 stays 0.1


def usual_count(users: np.ndarray, counts: np.ndarray) -> float:
    """The largest count, leaving out those that only a user in 500 reaches."""
    return float(_usual_range(users, counts, 500, (0, 0))[1])


def usual_times(users: np.ndarray, times: np.ndarray) -> tuple[int, int]:
    """When the log starts and ends, leaving out times that only a user in 200 reaches."""
    first, last = _usual_range(users, times, 200, (0.02, 0.02))
    return int(first), int(last)


def stray_times(users: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Per row: its time is further from the usual ones than half their span, so is probably a mistake."""
    first, last = usual_times(users, times)
    reach = (last - first) // 2
    return (times < first - reach) | (times > last + reach)


def start_together(users: np.ndarray, times: np.ndarray) -> bool:
    """Whether half of the users or more have the same first time, as where each history is numbered from 1."""
    firsts = np.full(users.max() + 1, times.max())
    np.minimum.at(firsts, users, times)
    firsts = firsts[np.bincount(users) > 0]
    return bool(2 * np.unique(firsts, return_counts=True)[1].max() >= len(firsts))


def crawlers(users: np.ndarray) -> np.ndarray:
    """The users with so many more rows than even the busiest others that they would decide the cost and the split."""
    rows = np.zeros(users.max() + 1, np.int64)
    np.add.at(rows, users, 1)  # bincount would first widen a copy of the column
    busiest = np.sort(rows[rows > 0])[::-1]
    if len(busiest) < _FEWEST_USERS:
        return np.zeros(0, np.int64)
    return np.flatnonzero(rows > max(_CRAWLER_ROWS, _CRAWLER_FACTOR * busiest[max(3, len(busiest) // 200)]))


def frequent(users: np.ndarray, items: np.ndarray, min_rows: tuple[int, int]) -> np.ndarray:
    """Per row: its user and its item each have at least `min_rows` rows, counting only the rows that are kept."""
    keep, before = np.ones(len(users), bool), -1
    while (kept := int(np.count_nonzero(keep))) not in (before, 0):  # losing a rare item can make a user rare
        for codes, least in zip((users, items), min_rows, strict=True):
            keep &= (np.bincount(codes[keep], minlength=codes.max() + 1) >= least)[codes]
        before = kept
    return keep


def _usual_range(users: np.ndarray, values: np.ndarray, one_in: int, slack: tuple[float, float]) -> tuple:
    """The range of the values, without the most extreme of every `one_in` users at each end (three at least).

    Their values still count if they are within `slack` of that range: a share of its length, below and above.
    """
    least, most = values.min(), values.max()
    if least == most:
        return least, most
    n_users = int(users.max()) + 1
    if len(values) > 4 * _SAMPLE_ROWS:
        # A sample's usual range lies within that of all rows. So if it reaches both ends, nothing is unusual.
        sample = slice(None, None, len(values) // _SAMPLE_ROWS)
        reached = _bounds(*_ends(users[sample], values[sample]), max(3, n_users // one_in), slack)
        if reached is not None and reached[0] <= least and most <= reached[1]:
            return least, most
    lowest, highest = _ends(users, values)
    bounds = _bounds(lowest, highest, max(3, len(lowest) // one_in), slack)
    if bounds is None:
        return least, most
    return lowest[lowest >= bounds[0]].min(), highest[highest <= bounds[1]].max()


def _ends(users: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value of each user who has any."""
    lowest, highest = np.full(users.max() + 1, values.max()), np.full(users.max() + 1, values.min())
    np.minimum.at(lowest, users, values)
    np.maximum.at(highest, users, values)
    present = lowest <= highest
    return lowest[present], highest[present]


def _bounds(lowest: np.ndarray, highest: np.ndarray, aside: int, slack: tuple[float, float]) -> tuple | None:
    """The range without `aside` users at each end, widened by `slack`. None if there are too few users to tell."""
    if len(lowest) < max(_FEWEST_USERS, 2 * aside + 1):
        return None
    low, high = float(np.sort(lowest)[aside]), float(np.sort(highest)[-1 - aside])
    return low - slack[0] * (high - low), high + slack[1] * (high - low)
