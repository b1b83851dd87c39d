"""Dot products between chosen rows of two sparse matrices."""

import numpy as np

from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import index, kernel, plain


def dots(left: Csr, rows: np.ndarray, right: Csr, partners: np.ndarray) -> np.ndarray:
    """out[i, j] = left[rows[i]] · right[partners[i, j]], or 0 where either is -1. Both have the same columns."""
    out = np.zeros(partners.shape, np.float32)
    _dots(left, plain(rows, np.int32), right, plain(partners, np.int32), np.zeros(left.width, np.float32), out)
    return out


@kernel
def _dots(left: Csr, rows: np.ndarray, right: Csr, partners: np.ndarray, spread: np.ndarray, out: np.ndarray) -> None:
    for place in range(len(rows)):
        if rows[place] < 0:
            continue
        for at in span(left, rows[place]):
            spread[index(left.indices[at])] = left.data[at]
        for other in range(partners.shape[1]):
            if partners[place, other] >= 0:
                total = np.float32(0)
                for at in span(right, partners[place, other]):
                    total += right.data[at] * spread[index(right.indices[at])]
                out[place, other] = total
        for at in span(left, rows[place]):
            spread[index(left.indices[at])] = 0
