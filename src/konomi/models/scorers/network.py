"""Scores from a trained network, in plain arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from konomi.kernels import products
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Shape
from konomi.models.scorers.index import DotProducts


@dataclass(frozen=True, eq=False)
class Network(DotProducts, tag="Network"):
    """m_i + tower(history)·q_i. The items' tower has done its work, and only its outputs q are kept.

    The users' tower is relu(x first + first_bias) second + second_bias, with x = (r - m_i) / sqrt(n_u).
    """

    means: Annotated[np.ndarray, Shape("items")]
    first: Annotated[np.ndarray, Shape("items hidden")]
    first_bias: Annotated[np.ndarray, Shape("hidden")]
    second: Annotated[np.ndarray, Shape("hidden factors")]
    second_bias: Annotated[np.ndarray, Shape("factors")]
    items: Annotated[np.ndarray, Shape("items factors")]

    @cached_property
    def item_vectors(self) -> np.ndarray:
        return np.column_stack([self.items, self.means])

    def user_vectors(self, block: Queries) -> np.ndarray:
        return np.column_stack([self._tower(block.matrix), np.ones(len(block), np.float32)])

    def vectors(self) -> np.ndarray:
        return self.items - self.items.mean(axis=0)  # what all items share would make every cosine near 1

    def _tower(self, rows: Csr) -> np.ndarray:
        inputs = rows.holding((rows.data - self.means[rows.indices]) / np.sqrt(rows.lengths[rows.rows]))
        return (
            np.maximum(products.times_dense(inputs, self.first) + self.first_bias, 0) @ self.second + self.second_bias
        )
