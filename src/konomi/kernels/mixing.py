"""Adding one member's scores to a blend's."""

import math
from typing import Any

import numpy as np

from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import helper, index, kernel, plain

# Where a user's best scores are all near 0, the rest would scale to thousands and drown the other members.
LOWEST: Any = np.float32(-4)


def add(total: np.ndarray, scores: np.ndarray | Csr, scales: np.ndarray, weights: np.ndarray) -> None:
    """total += a max(z, LOWEST) + b sqrt(max(z, 0)), with z = scores times the row's scale and (a, b) its weights.

    NaN adds 0.
    """
    weights = np.ascontiguousarray(weights, np.float32)
    if isinstance(scores, Csr):
        _add_sparse(total, scores, scales, weights)
    else:
        _add_dense(total, plain(np.atleast_2d(scores), np.float32), scales, weights)


def add_at_cells(total: np.ndarray, scores: Csr, scales: np.ndarray, weights: np.ndarray) -> None:
    """`add`, where `total` has a value for each entry of `scores`."""
    _add_at_cells(total, scores, scales, np.ascontiguousarray(weights, np.float32))


def terms(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What a and b multiply in `add`."""
    return np.maximum(z, LOWEST), np.sqrt(np.maximum(z, 0))


@helper
def _term(z: float, a: float, b: float) -> float:
    zero: Any = np.float32(0)
    return a * (max(z, LOWEST) if z == z else zero) + b * math.sqrt(z if z > zero else zero)


@kernel
def _add_dense(total: np.ndarray, scores: np.ndarray, scales: np.ndarray, weights: np.ndarray) -> None:
    for row in range(len(total)):
        out, source, scale, a, b = total[row], scores[row % len(scores)], scales[row], weights[row, 0], weights[row, 1]
        for column in range(len(out)):
            out[column] += _term(source[column] * scale, a, b)


@kernel
def _add_at_cells(total: np.ndarray, scores: Csr, scales: np.ndarray, weights: np.ndarray) -> None:
    for row in range(len(scales)):
        scale, a, b = scales[row], weights[row, 0], weights[row, 1]
        for at in span(scores, row):
            total[at] += _term(scores.data[at] * scale, a, b)


@kernel
def _add_sparse(total: np.ndarray, scores: Csr, scales: np.ndarray, weights: np.ndarray) -> None:
    for row in range(len(total)):
        out, scale, a, b = total[row], scales[row], weights[row, 0], weights[row, 1]
        for at in span(scores, row):
            out[index(scores.indices[at])] += _term(scores.data[at] * scale, a, b)
