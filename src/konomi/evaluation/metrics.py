"""Metrics. Each of those for ranking reads a users x k matrix of hits and the number of relevant items per user."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from konomi.errors import KonomiError, unknown
from konomi.kernels import arrange
from konomi.kernels.csr import Csr


def _ranks(hits: np.ndarray) -> np.ndarray:
    return np.arange(1, hits.shape[1] + 1)


def _ndcg(hits: np.ndarray, relevant: np.ndarray, k: int) -> np.ndarray:
    gains = 1 / np.log2(np.arange(2, k + 2))
    return hits @ gains[: hits.shape[1]] / gains.cumsum()[np.minimum(relevant, k) - 1]


# `hits` has fewer than k columns where the catalogue has fewer than k items.
RANKING: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "ndcg": _ndcg,
    "recall": lambda hits, relevant, k: hits.sum(axis=1) / relevant,
    "precision": lambda hits, relevant, k: hits.sum(axis=1) / k,
    "map": lambda hits, relevant, k: (hits * hits.cumsum(axis=1) / _ranks(hits)).sum(axis=1) / np.minimum(relevant, k),
    "hit": lambda hits, relevant, k: np.minimum(hits.sum(axis=1), 1.0),
    "mrr": lambda hits, relevant, k: (hits / _ranks(hits)).max(axis=1, initial=0),
}
OF_LISTS = ("novelty", "diversity")  # these read the lists alone
ERRORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"rmse": np.square, "mae": np.abs}
_TITLES = {"ndcg": "nDCG", "map": "MAP", "mrr": "MRR", "rmse": "RMSE", "mae": "MAE"}
MAX_K = 10_000
FEWEST_USERS = 30  # below this, a mean over users supports no claim


def novelty(lists: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Per list, the mean of -log2(the share of users who have the item)."""
    filled = lists >= 0
    return (-np.log2(shares[lists]) * filled).sum(axis=1) / np.maximum(filled.sum(axis=1), 1)


def diversity(lists: np.ndarray, traits: Csr) -> np.ndarray:
    """Per list, 1 minus the mean likeness over its pairs of items (intra-list diversity); 0 if it has no pair."""
    return 1 - arrange.mean_likeness(lists, traits)


def coverage(exposure: np.ndarray) -> float:
    """The share of items that are in any list. `exposure` counts each item's lists."""
    return float(np.mean(exposure > 0))


def gini(exposure: np.ndarray) -> float:
    """0 if all items are listed equally often; near 1 if a few fill every list."""
    n = len(exposure)
    return float((2 * np.arange(1, n + 1) - n - 1) @ np.sort(exposure) / (n * max(exposure.sum(), 1)))


OVERALL: dict[str, Callable[[np.ndarray], float]] = {"coverage": coverage, "gini": gini}


@dataclass(frozen=True)
class Metric:
    name: str
    k: int = 10  # lists have a length under an error metric too

    @classmethod
    def parse(cls, spec: str) -> "Metric":
        name, at, k = str(spec).strip().lower().partition("@")
        if name not in (known := [*RANKING, *OF_LISTS, *ERRORS, *OVERALL]):
            raise unknown("metric", name, known)
        if at and (name in ERRORS or not re.fullmatch(r"[1-9]\d*", k) or int(k) > MAX_K):
            form = name if name in ERRORS else f"{name}@10, with k from 1 to {MAX_K:,}"
            raise KonomiError(f"Cannot read the metric {spec!r}. Write it as {form}.")
        return cls(name, int(k or 10))

    def __str__(self) -> str:
        return self.name if self.is_error else f"{self.name}@{self.k}"

    @property
    def title(self) -> str:
        return str(self).replace(self.name, _TITLES.get(self.name, self.name))

    @property
    def is_error(self) -> bool:
        """It judges estimated ratings, and lower is better."""
        return self.name in ERRORS

    @property
    def sign(self) -> int:
        """Times this, higher is better."""
        return -1 if self.is_error else 1

    def finish(self, mean: np.ndarray) -> np.ndarray:
        """The metric, from the weighted mean of its values."""
        return np.sqrt(mean) if self.name == "rmse" else mean
