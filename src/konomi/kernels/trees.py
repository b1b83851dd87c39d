"""Summing many small trees, by QuickScorer (Lucchese et al. 2015): no branches, and all cases side by side.

Each leaf of a tree is a bit, leftmost lowest. A split that sends a case right clears the bits of its left leaves,
and the lowest bit that survives all splits is the leaf that the case reaches.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from konomi.kernels.jit import index, kernel, plain
from konomi.kernels.simd import LANES, load, masked, splat, store

_trailing_zeros: Any = numbers.trailing_zeros

LEAVES = 32
_CASES_AT_ONCE = 4 * LANES  # their leaves stay in registers from split to split


def predict(
    features: np.ndarray, splits: np.ndarray, thresholds: np.ndarray, masks: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """The sum over the trees for each column of `features`. The other arrays have a row per tree.

    A case goes right where its feature `splits` is above `thresholds`, and then keeps the leaves in `masks`.
    """
    out, bits = np.zeros(features.shape[1], np.float32), np.full((2, _CASES_AT_ONCE), 2**LEAVES - 1, np.uint32)
    some = np.zeros((len(features), _CASES_AT_ONCE), np.float32)
    _predict(plain(features, np.float32), splits, thresholds, masks, leaves, some, bits, bits.view(np.float32), out)
    return out


@kernel
def _predict(
    features: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    masks: np.ndarray,
    leaves: np.ndarray,
    some: np.ndarray,
    bits: np.ndarray,
    lanes: np.ndarray,
    out: np.ndarray,
) -> None:
    """`lanes` is `bits` as SIMD takes it. Its first row stays full, and its second gets the leaves that survive."""
    every, last = load(lanes, 0, 0), np.uint32(1 << (LEAVES - 1))
    for start in range(0, len(out), _CASES_AT_ONCE):
        size = index(min(_CASES_AT_ONCE, len(out) - start))
        for feature in range(len(features)):
            for case in range(size):
                some[feature, case] = features[feature, index(start) + case]
        for tree in range(len(splits)):
            a = b = c = d = every
            for node in range(splits.shape[1]):
                feature, bar, mask = index(splits[tree, node]), splat(thresholds[tree, node]), masks[tree, node]
                a = masked(a, load(some, feature, 0), bar, mask)
                b = masked(b, load(some, feature, LANES), bar, mask)
                c = masked(c, load(some, feature, 2 * LANES), bar, mask)
                d = masked(d, load(some, feature, 3 * LANES), bar, mask)
            for part, alive in enumerate((a, b, c, d)):
                store(lanes, 1, part * LANES, alive)
            for case in range(size):
                out[index(start) + case] += leaves[tree, index(_trailing_zeros(np.uint32(bits[1, case] | last)))]
