"""Causal attention over histories that lie end to end, with no padding."""

import math

import numpy as np

from konomi.kernels.jit import index, kernel, plain


def attend(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, first: np.ndarray, last: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    """Per row i of `queries` and per head: the mean of rows `first[i]` to `last[i]` of `values`, by softmax weights.

    Row j's logit is query·key + bias[head, last[i] - j]. The heads share the columns equally, and a run of rows may be
    no longer than `bias` is wide.
    """
    queries, keys, values, bias = (plain(each, np.float32) for each in (queries, keys, values, bias))
    out, logits = np.zeros_like(queries), np.empty(bias.shape[1], np.float32)
    _attend(queries, keys, values, plain(first, np.int32), plain(last, np.int32), bias, logits, out)
    return out


@kernel
def _attend(
    queries: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    bias: np.ndarray,
    logits: np.ndarray,
    out: np.ndarray,
) -> None:
    width = queries.shape[1] // len(bias)
    for row in range(len(queries)):
        length = last[row] - first[row] + 1
        for head in range(len(bias)):
            start, stop = index(head * width), index((head + 1) * width)
            largest, total = np.float32(-np.inf), np.float32(0)
            for back in range(length):
                other, logit = index(last[row] - back), bias[head, back]
                for column in range(start, stop):
                    logit += queries[row, column] * keys[other, column]
                logits[back], largest = logit, max(largest, logit)
            for back in range(length):
                other, weight = index(last[row] - back), math.exp(logits[back] - largest)
                total += weight
                for column in range(start, stop):
                    out[row, column] += weight * values[other, column]
            for column in range(start, stop):
                out[row, column] /= total
