"""Gibbs sampling for factorisation machines whose features come in blocks (Rendle 2013).

A rating refers to one row of each block: its user, its item and its day. A row's features fold into z = (P, a), the sum
of their vectors and their linear and pairwise part, and the estimate is linear in z. So one pass over the ratings
reduces them to a small matrix per row, and each feature's weight and vector are then drawn together from those alone.

Padded tables hold `factors` columns of vector, then the weight (or a), then a spare column.
"""

import math
from typing import NamedTuple

import numpy as np

from konomi.kernels import pool
from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import helper, index, kernel
from konomi.kernels.simd import LANES, load, padded, prefetch, splat, store, total

_CHUNK = 64


class Block(NamedTuple):
    folded: np.ndarray  # z per row, padded
    parameters: np.ndarray  # per feature, padded. The first features are the rows' own ids.
    holders: Csr  # features x rows
    starts: np.ndarray  # where each row's ratings begin in the next two
    ratings: np.ndarray  # their positions
    partners: np.ndarray  # ratings x 2: their rows in the two other blocks
    moments: np.ndarray  # per row, `depth` rows: the sum of o oᵀ with o = (the others' P, 1, error)


def depth(factors: int) -> int:
    return -(-(factors + 2) // 4) * 4


def summarise(block: Block, first: Block, second: Block, targets: np.ndarray, factors: int, threads: int) -> None:
    """Fill `block.moments`, given the two other blocks."""

    def task(rows: tuple[int, int]) -> None:
        scratch = padded(np.zeros((_CHUNK + 1, block.folded.shape[1])))
        _summarise(block, first.folded, second.folded, targets, factors, depth(factors), *rows, scratch)

    pool.run(task, pool.balanced(block.starts), threads)


def draw(
    block: Block, priors: tuple[np.ndarray, np.ndarray, np.ndarray], noise: float, normals: np.ndarray, threads: int
) -> None:
    """Draw every feature's parameters in turn. `priors` holds each feature's group, and each group's means and
    precisions; `noise` is the precision of the ratings. `normals` is features x (factors + 1).
    """
    factors, n_rows = normals.shape[1] - 1, len(block.folded)

    def task(features: tuple[int, int]) -> None:
        scratch = padded(np.zeros((depth(factors) + 4, block.folded.shape[1]))), np.zeros((factors + 2, factors + 1))
        _draw(block, *priors, float(noise), normals, depth(factors), *features, *scratch)

    pool.run(task, pool.spans(n_rows, 1024), threads)  # ids share no rows
    task((n_rows, len(normals)))


def estimates(block: Block, first: Block, second: Block, factors: int, threads: int) -> np.ndarray:
    out = np.empty(len(block.ratings), np.float32)
    tables = block, first.folded, second.folded, factors
    pool.run(lambda rows: _estimates(*tables, *rows, out), pool.balanced(block.starts), threads)
    return out


@helper
def _partners(block: Block, at: int, first: np.ndarray, second: np.ndarray, row: int, factors: int) -> float:
    """The estimate for one rating."""
    one, two, dots = index(block.partners[at, 0]), index(block.partners[at, 1]), splat(0)
    for column in range(0, first.shape[1], LANES):
        a, b = load(first, one, column), load(second, two, column)
        dots += a * b + (a + b) * load(block.folded, row, column)
    a, b, c = first[one, index(factors)], second[two, index(factors)], block.folded[index(row), index(factors)]
    return total(dots) - a * b - (a + b) * c + a + b + c  # the weights add; they do not multiply


@kernel
def _estimates(
    block: Block, first: np.ndarray, second: np.ndarray, factors: int, start: int, stop: int, out: np.ndarray
) -> None:
    for row in range(start, stop):
        for at in range(index(block.starts[row]), index(block.starts[row + 1])):
            out[index(block.ratings[at])] = _partners(block, at, first, second, row, factors)


@kernel
def _summarise(
    block: Block,
    first: np.ndarray,
    second: np.ndarray,
    targets: np.ndarray,
    factors: int,
    rows: int,
    start: int,
    stop: int,
    chunk: np.ndarray,
) -> None:
    moments, width = block.moments, first.shape[1]
    for row in range(start, stop):
        for line in range(row * rows, (row + 1) * rows):
            for column in range(0, width, LANES):
                store(moments, line, column, splat(0))
        for begin in range(block.starts[row], block.starts[row + 1], _CHUNK):
            size = min(_CHUNK, block.starts[row + 1] - begin)
            for each in range(size):
                at = index(begin + each)
                for column in range(0, width, LANES):
                    sums = load(first, block.partners[at, 0], column) + load(second, block.partners[at, 1], column)
                    store(chunk, each, column, sums)
                error = targets[index(block.ratings[at])] - _partners(block, at, first, second, row, factors)
                chunk[each, index(factors)], chunk[each, index(factors + 1)] = 1, error
            for line in range(0, rows, 4):
                i, to = index(line), row * rows + line
                for column in range(0, width, LANES):
                    a, b = load(moments, to, column), load(moments, to + 1, column)
                    c, d = load(moments, to + 2, column), load(moments, to + 3, column)
                    for each in range(size):
                        lanes, o = load(chunk, each, column), chunk[each]
                        a += lanes * splat(o[i])
                        b += lanes * splat(o[i + index(1)])
                        c += lanes * splat(o[i + index(2)])
                        d += lanes * splat(o[i + index(3)])
                    for part, sums in enumerate((a, b, c, d)):
                        store(moments, to + part, column, sums)


@kernel
def _sample(system: np.ndarray, normals: np.ndarray) -> None:
    """Replace the last row b of `system`, below a precision matrix A, with a draw from N(A⁻¹ b, A⁻¹)."""
    size = len(normals)
    for i in range(size + 1):  # Cholesky, which solves the last row forwards on its way
        for j in range(min(i + 1, size)):
            rest = system[i, j]
            for k in range(j):
                rest -= system[i, k] * system[j, k]
            system[i, j] = math.sqrt(max(rest, 1e-6)) if i == j else rest / system[j, j]
    for i in range(size - 1, -1, -1):
        rest = system[size, i] + normals[i]
        for k in range(i + 1, size):
            rest -= system[k, i] * system[size, k]
        system[size, i] = rest / system[i, i]


@kernel
def _draw(
    block: Block,
    groups: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    noise: float,
    normals: np.ndarray,
    rows: int,
    start: int,
    stop: int,
    work: np.ndarray,
    system: np.ndarray,
) -> None:
    # Changing a feature's (v, w) by d changes z by x J d, where J is the identity but for s = P - x v in its last row.
    # With H a row's moments, the sum of x² JᵀHJ is gathered as B + Bᵀ, B = H / 2 + s (H[last] + H[last, last] s / 2)ᵀ.
    moments, holders, width, size = block.moments, block.holders, work.shape[1], normals.shape[1]
    last, gradient, vector_lanes, others, change = index(size - 1), rows, rows + 1, rows + 2, rows + 3
    rest, steps = work[others], work[change]
    for column in range(size - 1):
        work[vector_lanes, column] = 1
    for feature in range(start, stop):
        for line in range(rows + 1):
            for column in range(0, width, LANES):
                store(work, line, column, splat(0))
        for at in span(holders, feature):
            row, x = holders.indices[at], holders.data[at]
            top, ahead = row * rows, holders.indices[min(at + index(3), index(len(holders.indices) - 1))]
            prefetch(block.folded, ahead, 0)
            for line in range(ahead * rows, ahead * rows + size + 1):
                prefetch(moments, line, 0)
            count, pull = moments[top + size - 1, last], moments[top + size, last]
            for column in range(0, width, LANES):
                s = load(block.folded, row, column) - splat(x) * load(block.parameters, feature, column)
                s = s * load(work, vector_lanes, column)
                store(work, others, column, s)
                slope = load(moments, top + size, column) + splat(pull) * s
                store(work, gradient, column, load(work, gradient, column) + splat(x) * slope)
            half = splat(np.float32(0.5) * x * x)
            for column in range(0, width, LANES):
                cross = load(moments, top + size - 1, column)
                cross = half * (cross + cross + splat(count) * load(work, others, column))
                for four in range(0, rows, 4):  # lines past `size` are never read
                    for line in (four, four + 1, four + 2, four + 3):
                        sums = load(work, line, column) + half * load(moments, top + line, column)
                        store(work, line, column, sums + splat(rest[index(line)]) * cross)
        group = groups[feature]
        for i in range(size):
            for j in range(i + 1):
                system[i, j] = noise * (work[i, j] + work[j, i])
            system[i, i] += precisions[group, i]
            prior = precisions[group, i] * (means[group, i] - block.parameters[feature, i])
            system[size, i] = noise * work[gradient, i] + prior
        _sample(system, normals[feature])
        own = np.float32(0)
        for i in range(size):
            work[change, i] = system[size, i]
            own += work[change, i] * block.parameters[feature, i] * work[vector_lanes, i]
            block.parameters[feature, i] += work[change, i]
        for at in span(holders, feature):
            row, x = holders.indices[at], holders.data[at]
            top, dots = row * rows, splat(0)
            for column in range(0, width, LANES):
                z, step = load(block.folded, row, column), load(work, change, column)
                dots += z * step * load(work, vector_lanes, column)
                store(block.folded, row, column, z + splat(x) * step)
            pairs = total(dots) - x * own
            block.folded[row, last] += x * pairs
            for column in range(0, width, LANES):
                a, b = splat(pairs) * load(moments, top + size - 1, column), splat(0)
                c = d = splat(0)
                for line in range(0, rows, 4):  # past `size`, the change is 0
                    a += splat(steps[index(line)]) * load(moments, top + line, column)
                    b += splat(steps[index(line + 1)]) * load(moments, top + line + 1, column)
                    c += splat(steps[index(line + 2)]) * load(moments, top + line + 2, column)
                    d += splat(steps[index(line + 3)]) * load(moments, top + line + 3, column)
                store(moments, top + size, column, load(moments, top + size, column) - splat(x) * ((a + b) + (c + d)))
