"""Truncated singular value decomposition."""

from typing import Annotated, Any

import numpy as np

from konomi.models.base import Factor, Model, Search, setting
from konomi.models.scorers.factors import Factors
from konomi.models.training import Context, Input, Training


class SVD(Model):
    """The best low-rank copy of the users x items matrix, with zeros in the empty cells.

    X ≈ U S Vᵀ, and a history x scores x V Vᵀ (PureSVD: Cremonesi, Koren and Turrin 2010). It ranks, and estimates no
    ratings.
    """

    input: Annotated[Input | None, Search(choices=("presence", "liked", "counts", "ratings"))] = setting(
        None, "What fills the matrix. By default presence: 1 for every row."
    )
    factors: Annotated[Factor, Search(4, 128, costly=True)] = 20

    def estimates(self, train: Training) -> bool:
        return False

    def work(self, train: Training) -> float:
        return decomposition_work(train, self.factors)

    def memory(self, train: Training) -> int:
        return decomposition_memory(train, self.factors)

    def fit(self, train: Training, context: Context) -> Factors:
        input = self.reads(train)
        users, strengths, items = leading(train.read(input).scipy().astype(np.float64), self.factors, context.rng)
        p, q = (np.ascontiguousarray(each, np.float32) for each in (users, items * strengths))
        prior, penalty = np.zeros(len(strengths)), np.diag(strengths**2)
        return Factors(p, q, len(strengths), prior, penalty, "zeros", input=input, liked=train.liked)


def leading(matrix: Any, factors: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, the singular values and V of a sparse matrix or an operator: the `factors` largest, or all that are not 0."""
    from scipy.sparse.linalg import aslinearoperator, eigsh

    if matrix.shape[0] < matrix.shape[1]:
        return leading(matrix.T, factors, rng)[::-1]
    operator, side = aslinearoperator(matrix), matrix.shape[1]
    gram, start = operator.T @ operator, rng.standard_normal(side)
    if not (gram @ start).any():
        squares, right = np.zeros(0), np.zeros((side, 0))
    elif side <= 3 * factors + 20:  # Lanczos needs room for twice the factors
        runs = np.array_split(np.eye(side), side // 32 + 1, axis=1)
        squares, right = np.linalg.eigh(np.hstack([gram @ run for run in runs]))
    else:
        squares, right = eigsh(gram, factors, v0=start, tol=1e-9)
    kept = np.argsort(-squares)[:factors]
    kept = kept[squares[kept] > 1e-10 * squares.max(initial=1e-10)]
    strengths, right = np.sqrt(squares[kept]), right[:, kept]
    return (operator @ right if len(kept) else np.zeros((matrix.shape[0], 0))) / strengths, strengths, right


def decomposition_work(train: Training, factors: int) -> float:
    return (40 + 4 * factors) * (3 * train.n_rows + factors * min(train.n_users, train.n_items) + 30_000)


def decomposition_memory(train: Training, factors: int) -> int:
    return 22 * train.n_rows + 14 * (train.n_users + train.n_items) * min(factors, train.n_users, train.n_items)
