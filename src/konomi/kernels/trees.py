"""Summing many small trees, by QuickScorer (Lucchese et al. 2015): no branches, and all cases side by side.

Each leaf of a tree is a bit, leftmost lowest. A split that sends a case right clears the bits of its left leaves,
and the lowest bit that survives all splits is the leaf that the case reaches.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from konomi.kernels.jit import index, kernel, plain

_trailing_zeros: Any = numbers.trailing_zeros

LEAVES = 32
_CASES_AT_ONCE = 256  # their features stay in the cache from tree to tree


def predict(
    features: np.ndarray, splits: np.ndarray, thresholds: np.ndarray, masks: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """The sum over the trees for each column of `features`. The other arrays have a row per tree.

    A case goes right where its feature `splits` is above `thresholds`, and then keeps the leaves in `masks`.
    """
    out = np.zeros(features.shape[1], np.float32)
    alive = np.empty(_CASES_AT_ONCE, np.uint32)
    for start in range(0, len(out), _CASES_AT_ONCE):
        some = slice(start, start + _CASES_AT_ONCE)
        _predict(plain(features[:, some], np.float32), splits, thresholds, masks, leaves, alive, out[some])
    return out


@kernel
def _predict(
    features: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    masks: np.ndarray,
    leaves: np.ndarray,
    alive: np.ndarray,
    out: np.ndarray,
) -> None:
    every, last = np.uint32(2**LEAVES - 1), np.uint32(1 << (LEAVES - 1))
    for tree in range(len(splits)):
        for case in range(len(out)):
            alive[case] = every
        for node in range(splits.shape[1]):
            values, threshold, mask = features[splits[tree, node]], thresholds[tree, node], masks[tree, node]
            if mask != every:  # a smaller tree is padded with splits that clear nothing
                for case in range(len(out)):
                    alive[case] &= mask if values[case] > threshold else every
        for case in range(len(out)):
            out[case] += leaves[tree, index(_trailing_zeros(np.uint32(alive[case] | last)))]
