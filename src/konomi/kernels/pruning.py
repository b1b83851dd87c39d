"""The largest dot products among vectors that come longest first, as in LEMP (Teflioudi et al. 2015).

No product exceeds the two lengths multiplied, so a query is finished once that bound falls below its k-th best.
"""

import numpy as np

from konomi.kernels.csr import Csr, search
from konomi.kernels.jit import kernel
from konomi.kernels.simd import LANES, load, padded, reaches, splat, store
from konomi.kernels.topk import Top, offer, settle

STRIP = 4 * LANES  # vectors that are multiplied side by side


def strips(vectors: np.ndarray) -> np.ndarray:
    """Each run of STRIP vectors transposed, one below the other. The last is filled up with zeros."""
    filled = np.zeros((len(vectors) + -len(vectors) % STRIP, vectors.shape[1]), np.float32)
    filled[: len(vectors)] = vectors
    return padded(filled.reshape(-1, STRIP, vectors.shape[1]).transpose(0, 2, 1).reshape(-1, STRIP))


@kernel
def scan(
    queries: np.ndarray,
    offsets: np.ndarray,
    reaches_per_length: np.ndarray,
    packed: np.ndarray,
    items: np.ndarray,
    lengths: np.ndarray,
    allowed: np.ndarray,
    banned: Csr,
    ties: np.ndarray,
    open_rows: np.ndarray,
    bars: np.ndarray,
    dots: np.ndarray,
    top: Top,
) -> int:
    """Offer `items`, whose vectors are `packed` in strips, to the queries in `open_rows`.

    No item scores more than a query's offset plus its reach times the item's length. `bars` holds the score that each
    query's next pick has to reach, and `dots` is room for one strip. The queries that are not finished move to the
    front of `open_rows`, and their number is returned.
    """
    factors, n_open = queries.shape[1], len(open_rows)
    for start in range(0, len(items), STRIP):
        first, kept = start // STRIP * factors, 0
        for at in range(n_open):
            row = open_rows[at]
            if not offsets[row] + reaches_per_length[row] * lengths[start] >= bars[row]:
                continue
            open_rows[kept] = row
            kept += 1
            a = b = c = d = splat(0)
            for factor in range(factors):
                weight = splat(queries[row, factor])
                a += weight * load(packed, first + factor, 0)
                b += weight * load(packed, first + factor, LANES)
                c += weight * load(packed, first + factor, 2 * LANES)
                d += weight * load(packed, first + factor, 3 * LANES)
            for part, sums in enumerate((a, b, c, d)):
                if reaches(sums, splat(bars[row])):
                    store(dots, 0, 0, sums)
                    for lane in range(min(LANES, len(items) - start - part * LANES)):
                        item = items[start + part * LANES + lane]
                        if dots[0, lane] >= bars[row] and allowed[item] and search(banned, row, item) < 0:
                            bars[row] = offer(top, np.int64(row), item, dots[0, lane], ties)
        n_open = kept
        if not n_open:
            break
    return n_open


@kernel
def settle_all(top: Top, ties: np.ndarray) -> None:
    for row in range(len(top.lengths)):
        settle(top, row, ties)


@kernel
def spreads(vectors: np.ndarray, centre: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Each vector's distance from `centre`, with its coordinates multiplied by `weights`."""
    for row in range(len(vectors)):
        square = np.float32(0)
        for factor in range(len(centre)):
            step = (vectors[row, factor] - centre[factor]) * weights[factor]
            square += step * step
        out[row] = square**0.5
