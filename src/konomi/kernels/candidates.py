"""Work on a few candidate items per query, whose cost does not follow the size of the catalogue.

`candidates` is a Csr with a row per query and no item twice in a row. Results have a value for each of its entries.
"""

import numpy as np

from konomi.kernels import scratch
from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import helper, index, kernel, plain

FADES = (0.3, 0.7, 0.9)  # per basket back
REPEAT_FEATURES = 7 + len(FADES)
_POWERS = np.array(FADES, np.float32)[:, None] ** np.arange(200, dtype=np.float32)
_POWERS[_POWERS < 1e-20] = 0  # smaller numbers are slow
_LARGEST = np.finfo(np.float32).max


def gather(scores: Csr, candidates: Csr) -> np.ndarray:
    """Sparse scores at the candidates; 0 where there is none."""
    each = scratch.counting(scores.height + 1)
    return product(Csr(each, each, np.ones(scores.height, np.float32), 0), scores, candidates)


def product(left: Csr, right: Csr, candidates: Csr) -> np.ndarray:
    """left @ right at the candidates. These may come twice in a row."""
    out = np.zeros(len(candidates.indices), np.float32)
    _product(left, right, candidates, scratch.slots(right.width), out)
    return out


def dense_product(left: Csr, right: np.ndarray, candidates: Csr) -> np.ndarray:
    """The same for a dense `right`."""
    out = np.zeros(len(candidates.indices), np.float32)
    _dense_product(left, plain(right, np.float32), candidates, out)
    return out


def row_dots(left: Csr, right: Csr, candidates: Csr) -> np.ndarray:
    """left @ right.T at the candidates. No column may come twice in a row of `left`."""
    out = np.zeros(len(candidates.indices), np.float32)
    _row_dots(left, right, candidates, scratch.slots(right.width), out)
    return out


def vote(lists: np.ndarray, points: np.ndarray, n_items: int) -> Csr:
    """Per row, each item in `lists` (-1 is none) with the sum of the `points` of the columns where it stands."""
    out = Csr(
        np.zeros(len(lists) + 1, np.int32), np.empty(lists.size, np.int32), np.empty(lists.size, np.float32), n_items
    )
    _vote(plain(lists, np.int32), plain(points, np.float32), scratch.slots(n_items), out)
    return Csr(out.indptr, out.indices[: out.indptr[-1]], out.data[: out.indptr[-1]], n_items)


def relative(values: np.ndarray, scales: np.ndarray, candidates: Csr) -> np.ndarray:
    """Two rows for each row of `values`: over its scale, and how far short of the query's best, as a share of that.

    NaN counts as 0.
    """
    out = np.empty((2 * len(values), len(candidates.indices)), np.float32)
    _relative(plain(values, np.float32), scales, candidates, out)
    return out


def repeat_features(events: Csr, baskets_back: np.ndarray, ages: np.ndarray, candidates: Csr) -> np.ndarray:
    """REPEAT_FEATURES x candidates, from each query's `events`, oldest first, and how long ago each was.

    They are: the times had; their summed values; baskets, moments and time since the last (-1 if never); the mean time
    between them; time since over that; and the count faded by each of FADES, over what an item in every basket gets.
    """
    out, slots = np.zeros((REPEAT_FEATURES, len(candidates.indices)), np.float32), scratch.slots(candidates.width)
    _repeats(events, plain(baskets_back, np.int32), plain(ages, np.float64), _POWERS, candidates, slots, out)
    return out


def basket_means(events: Csr, baskets_back: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each row of `values` has one per event. Per query, its means over the last basket, the one before, and all.

    The shape is 3 x values x queries, and a mean over nothing is 0.
    """
    out = np.zeros((3, len(values), events.height))
    _basket_means(events, plain(baskets_back, np.int32), plain(values, np.float64), out)
    return out


@helper
def _mark(candidates: Csr, row: int, slots: np.ndarray) -> None:
    for at in span(candidates, row):
        slots[index(candidates.indices[at])] = at


@helper
def _clear(candidates: Csr, row: int, slots: np.ndarray) -> None:
    for at in span(candidates, row):
        slots[index(candidates.indices[at])] = -1


@kernel
def _product(left: Csr, right: Csr, candidates: Csr, slots: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(candidates.indptr) - 1):
        _mark(candidates, row, slots)
        for at in span(left, row):
            weight = left.data[at]
            for to in span(right, left.indices[at]):
                slot = slots[index(right.indices[to])]
                if slot >= 0:
                    out[index(slot)] += weight * right.data[to]
        for at in span(candidates, row):
            out[at] = out[index(slots[index(candidates.indices[at])])]
        _clear(candidates, row, slots)


@kernel
def _dense_product(left: Csr, right: np.ndarray, candidates: Csr, out: np.ndarray) -> None:
    for row in range(len(candidates.indptr) - 1):
        for at in span(left, row):
            weight, weights = left.data[at], right[left.indices[at]]
            for to in span(candidates, row):
                out[to] += weight * weights[index(candidates.indices[to])]


@kernel
def _row_dots(left: Csr, right: Csr, candidates: Csr, slots: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(candidates.indptr) - 1):
        _mark(left, row, slots)
        for at in span(candidates, row):
            for to in span(right, candidates.indices[at]):
                slot = slots[index(right.indices[to])]
                if slot >= 0:
                    out[at] += left.data[index(slot)] * right.data[to]
        _clear(left, row, slots)


@kernel
def _vote(lists: np.ndarray, points: np.ndarray, slots: np.ndarray, out: Csr) -> None:
    size = 0
    for row in range(len(lists)):
        for column in range(len(points)):
            item = lists[row, column]
            if item >= 0:
                if slots[item] < 0:
                    slots[item], out.indices[size], out.data[size] = size, item, 0
                    size += 1
                out.data[slots[item]] += points[column]
        out.indptr[row + 1] = size
        _clear(out, row, slots)


@kernel
def _relative(values: np.ndarray, scales: np.ndarray, candidates: Csr, out: np.ndarray) -> None:
    for view in range(len(values)):
        scaled, short = out[2 * view], out[2 * view + 1]
        for row in range(len(candidates.indptr) - 1):
            best = -_LARGEST
            for at in span(candidates, row):
                value = values[view, at]
                short[at] = min(max(value, -_LARGEST), _LARGEST) if value == value else np.float32(0)
                best = max(best, short[at])
            for at in span(candidates, row):
                scaled[at], short[at] = short[at] / scales[view], (short[at] - best) / max(abs(best), np.float32(1e-20))


@kernel
def _basket_means(events: Csr, baskets_back: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(events.indptr) - 1):
        for kind in range(len(values)):
            for basket in range(3):
                total, count = 0.0, 0
                for at in span(events, row):
                    counted = basket == 2 or baskets_back[at] == basket
                    total, count = total + values[kind, at] * counted, count + counted
                out[basket, kind, row] = total / max(count, 1)


@kernel
def _repeats(
    events: Csr,
    baskets_back: np.ndarray,
    ages: np.ndarray,
    powers: np.ndarray,
    candidates: Csr,
    slots: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(candidates.indptr) - 1):
        _mark(candidates, row, slots)
        first, stop, moments = events.indptr[row] + 0, events.indptr[row + 1] + 0, 0
        for at in range(stop - 1, first - 1, -1):
            if at + 1 < stop and ages[at] != ages[at + 1]:
                moments += 1
            slot = slots[events.indices[at]]
            if slot >= 0:
                if out[0, slot] == 0:
                    out[2, slot], out[3, slot], out[4, slot] = baskets_back[at], moments, ages[at]
                out[0, slot] += 1
                out[1, slot] += events.data[at]
                out[5, slot] = ages[at]
                for fade in range(len(powers)):
                    out[7 + fade, slot] += powers[fade, min(baskets_back[at], powers.shape[1] - 1)]
        baskets = min(baskets_back[first] + 1 if first < stop else 1, powers.shape[1] - 1)
        for slot in span(candidates, row):
            gap = (out[5, slot] - out[4, slot]) / max(out[0, slot] - 1, 1)
            out[5, slot], out[6, slot] = (gap, out[4, slot] / gap) if gap > 0 else (np.float64(-1), np.float64(-1))
            if out[0, slot] == 0:
                out[2, slot] = out[3, slot] = out[4, slot] = -1
            for fade in range(len(powers)):
                out[7 + fade, slot] *= (1 - powers[fade, 1]) / (1 - powers[fade, baskets])
        _clear(candidates, row, slots)
