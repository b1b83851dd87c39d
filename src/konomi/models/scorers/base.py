"""The interface of a scorer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from konomi.kernels.candidates import gather
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries

# users x items, dense or sparse; or one number per item where all users get the same.
# NaN, and a cell missing from a sparse block, mean that the model has nothing to say.
Scores = np.ndarray | Csr


@dataclass(frozen=True)
class Shape:
    """Annotates a scorer's array or sparse matrix, so that one read from a file can be checked.

    `users` and `items` are the training sizes; any other name stands for one size throughout a scorer.
    """

    axes: str  # such as "users factors"
    dtype: str = "float32"
    into: str | None = None  # the values are positions along this axis
    gaps: bool = False  # NaN may stand where the model has nothing to say


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    """A frozen bundle of arrays, plain values and other scorers, which scores a block of queries."""

    tag: ClassVar[str]  # its name in a model file

    facts: dict[str, Any] = field(default_factory=dict, kw_only=True)  # worth telling the user; JSON values

    def __init_subclass__(cls, tag: str | None = None) -> None:
        """konomi's own scorers give a tag, so that they can be renamed and moved. Others go by module and name."""
        cls.tag = tag or f"{cls.__module__}.{cls.__qualname__}"

    @property
    def personal(self) -> bool:
        """Whether the order of the items depends on the history."""
        return True

    @property
    def dense(self) -> bool:
        """Whether a block's lists take users x items of memory."""
        return True

    @property
    def selective(self) -> bool:
        """Whether `score_allowed` gives only the best few of what `score` would."""
        return False

    @property
    def nbytes(self) -> int:
        return _nbytes([getattr(self, each.name) for each in fields(self)])

    @abstractmethod
    def score(self, block: Queries) -> Scores:
        """Unclipped float32 scores, higher being better. They are estimated ratings if the model says so."""

    def score_candidates(self, block: Queries, candidates: Csr) -> np.ndarray:
        """The scores at the entries of `candidates`, which has a row for each query; 0 where there is nothing to say.

        Override this where it can be done without scoring every item.
        """
        return at_cells(self.score(block), candidates)

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        """`score`, for a list of k `allowed` items without the `banned` cells.

        A scorer that looks at only a few items per query overrides this, to spend them on those that may be listed.
        """
        return self.score(block)

    def estimate(self, block: Queries, pairs: Csr, times: np.ndarray | None) -> np.ndarray:
        """Unclipped ratings for the entries of `pairs`, given at these `times`."""
        return self.score_candidates(block, pairs)

    def vectors(self) -> np.ndarray | None:
        """items x factors, if the model places items in a space."""
        return None

    def similar(self, items: np.ndarray) -> Scores | None:
        """These items x all items: how alike the model holds them to be, if it has a view."""
        if (vectors := self.vectors()) is None:
            return None
        return (vectors[items] / self._norms[items, None]) @ vectors.T / self._norms

    @cached_property
    def _norms(self) -> np.ndarray:
        """The length of each of `vectors`, or NaN for 0."""
        vectors = self.vectors()
        assert vectors is not None
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        return np.where(norms > 0, norms, np.nan)

    def alike(self, items: np.ndarray, others: np.ndarray) -> np.ndarray | None:
        """`similar` at the columns `others` alone, with 0 where there is nothing to say."""
        found = self.similar(items)
        return None if found is None else at(found, np.arange(len(items))[:, None], others)

    def contributions(self, one: Queries, items: np.ndarray) -> np.ndarray | None:
        """These items x one user's history: each history item's part in the score, where that can be said exactly."""
        return None


def _nbytes(value: Any) -> int:
    return sum(map(_nbytes, value)) if isinstance(value, tuple | list) else getattr(value, "nbytes", 0)


def at_cells(scores: Scores, cells: Csr) -> np.ndarray:
    """`at` for the entries of `cells`, which has a row for each query."""
    if isinstance(scores, Csr):
        return gather(scores, cells)
    found = scores[cells.indices] if scores.ndim == 1 else scores[cells.rows, cells.indices]
    return found if np.isfinite(found).all() else np.nan_to_num(found)


def at(scores: Scores, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Scores in any form at these cells, 0 where the model has nothing to say. The positions broadcast."""
    rows, columns = np.broadcast_arrays(rows, columns)
    if isinstance(scores, Csr):
        found = scores.scipy()[rows.flatten(), columns.flatten()] if rows.size else np.zeros(0, np.float32)
        return found.reshape(rows.shape)
    return np.nan_to_num(scores[columns] if scores.ndim == 1 else scores[rows, columns])
