"""Scores as dot products."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np

from konomi.errors import KonomiError
from konomi.models.queries import Queries
from konomi.models.scorers.base import Shape
from konomi.models.scorers.index import DotProducts
from konomi.models.training import Input, Training, read

_SHORT = 0.5  # of the columns: the length of history below which the smaller system is quicker


@dataclass(frozen=True, eq=False)
class Products(DotProducts):
    """score = p·q. The first `n_factors` columns are factors; any others pair a bias with a 1."""

    users: Annotated[np.ndarray, Shape("users columns")]
    items: Annotated[np.ndarray, Shape("items columns")]
    n_factors: int
    input: Input = field(default="ratings", kw_only=True)
    liked: float = field(default=0.0, kw_only=True)

    @property
    def personal(self) -> bool:
        return self.n_factors > 0

    @property
    def item_vectors(self) -> np.ndarray:
        return self.items

    def is_silent(self, vectors: np.ndarray) -> np.ndarray:
        return super().is_silent(vectors) & (self.input != "ratings")

    def vectors(self) -> np.ndarray | None:
        return self.items[:, : self.n_factors] if self.n_factors > 0 else None

    def user_vectors(self, block: Queries) -> np.ndarray:
        vectors = self.users.take(block.users, axis=0)
        if len(new := block.changed.nonzero()[0]):
            matrix = read(block.matrix, self.input, self.liked)
            for row in new.tolist():
                vectors[row] = self._fold_in(*matrix.row(row))
        return vectors

    @abstractmethod
    def _fold_in(self, items: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The vector of someone new with this history."""


@dataclass(frozen=True, eq=False)
class Factors(Products, tag="Factors"):
    """Someone new gets p = prior + d from one solve over their history's values x and vectors q.

    (penalty + n penalty_per_row I + sum w q qᵀ) d = sum (x - prior·q) q, with w as `weighing` says: 1, x or 0.
    """

    prior: Annotated[np.ndarray, Shape("columns", "float64")]
    penalty: Annotated[np.ndarray, Shape("columns columns", "float64")]
    weighing: Literal["ones", "values", "zeros"]
    penalty_per_row: float = 0.0

    def _fold_in(self, items: np.ndarray, values: np.ndarray) -> np.ndarray:
        q = self.items[items].astype(np.float64)
        misses, ridge = values - q @ self.prior, len(items) * self.penalty_per_row + 1e-9  # never singular
        weights = values if self.weighing == "values" else np.full(len(items), float(self.weighing == "ones"))
        if len(items) >= _SHORT * len(self.prior):
            system = self.penalty + (q.T * weights) @ q
            system.flat[:: len(system) + 1] += ridge
            return self.prior + np.linalg.solve(system, misses @ q)
        # By the Woodbury identity, a short history needs only a system of its own size.
        sizes, axes = self._penalty_axes
        turned = q @ axes
        scaled = turned / (sizes + ridge)
        system = weights[:, None] * (scaled @ turned.T) + np.eye(len(items))
        return self.prior + axes @ (np.linalg.solve(system, misses) @ scaled)

    @cached_property
    def _penalty_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of the penalty."""
        sizes, axes = np.linalg.eigh((self.penalty + self.penalty.T) / 2)
        return sizes.clip(0), axes


def with_biases(
    users: np.ndarray, items: np.ndarray, user_biases: np.ndarray, item_biases: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Vectors whose dot product adds both biases."""
    return (
        np.column_stack([users, user_biases, np.ones(len(users))]).astype(np.float32),
        np.column_stack([items, np.ones(len(items)), item_biases]).astype(np.float32),
    )


def rating_factors(train: Training, users: np.ndarray, items: np.ndarray, n_factors: int, **facts: Any) -> Factors:
    """Factors that estimate ratings. Someone new is taken to be drawn from the same Gaussian as the trained users."""
    sample = users[:: len(users) // 2000 + 1].astype(np.float64)
    prior = sample.mean(axis=0)
    covariance = (sample - prior).T @ (sample - prior) / len(sample)
    noise = 0.6 * train.matrix.data[:: train.n_rows // 100_000 + 1].var() + 1e-6  # what tastes leave unexplained
    covariance.flat[:: len(prior) + 1] += 1e-9 * (covariance.trace() + noise)
    return Factors(
        _plain(users), _plain(items), n_factors, prior, noise * np.linalg.inv(covariance), "ones", facts=facts
    )


def check_finite(*arrays: np.ndarray) -> None:
    """Stop a run whose steps have blown up."""
    if not all(array.size == 0 or -1e8 < array.min() <= array.max() < 1e8 for array in arrays):
        raise KonomiError("diverged; lower its learning_rate")


def _plain(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)
