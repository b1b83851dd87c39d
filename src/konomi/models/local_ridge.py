"""Predicting who takes an item from who took the items that are described most like it.

This is kernel ridge regression on each item's nearest known items alone (Bottou and Vapnik's local learning). Its cost
grows in step with the catalogue, and on validation items it was within 0.002 nDCG@10 of regression on all of them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from konomi.kernels import pairs, pool, products, topk
from konomi.kernels.csr import Csr
from konomi.models.descriptions import Descriptions, Space, Vectors

NEIGHBORS = 40  # 20 lost 0.002 nDCG@10 on validation items, and 80 gained nothing
HOLDERS = 400  # a term leads to at most so many items, those that it weighs most in, which bounds each search
_AT_ONCE = 256


class Links(NamedTuple):
    """Some items x the catalogue, nearest first. Both have the same cells."""

    cosines: Csr
    weights: Csr  # a history's score for the item is its dot product with these


@dataclass(frozen=True, eq=False)
class Index:
    """The items that have training rows, ready to be searched by description."""

    space: Space
    items: np.ndarray  # their rows in the catalogue, the most popular first, so that those win ties
    vectors: Vectors
    holders: Csr  # terms x places in `items`

    @classmethod
    def of(cls, catalogue: Descriptions, counts: np.ndarray, attributes: float) -> "Index":
        """`counts` are the training rows per item, and `attributes` is their weight beside each part of the text."""
        items = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].astype(np.int32)
        space, vectors = Space.of(catalogue.take(items), attributes)
        return cls(space, items, vectors, _strongest(vectors.terms.transpose()))

    def links(self, vectors: Vectors, l2: float, width: int, threads: int = 1) -> Links:
        """For items that are not in the index. `width` is the size of the catalogue."""
        return self._links(vectors, np.full(len(vectors.dense), -1, np.int32), l2, width, threads)

    def own_links(self, l2: float, width: int, threads: int = 1) -> Links:
        """For each of `items`, from the others."""
        return self._links(self.vectors, np.arange(len(self.items), dtype=np.int32), l2, width, threads)

    def _links(self, vectors: Vectors, own: np.ndarray, l2: float, width: int, threads: int) -> Links:
        def block(ends: tuple[int, int]) -> Links:
            places, cosines = self._nearest(vectors.take(np.arange(*ends)), own[slice(*ends)])
            found = places >= 0
            cells = Csr.of(found.sum(axis=1), self.items[places[found]], cosines[found], width)
            return Links(cells, cells.holding(self._weights(places, cosines, l2)[found]))

        with pool.serial_blas():
            parts = pool.run(block, pool.spans(len(own), _AT_ONCE), threads)
        return Links(*(Csr.stack(list(each)) for each in zip(*parts, strict=True)))

    def _nearest(self, vectors: Vectors, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each item's nearest places in `items` and their cosines; -1 and 0 where it has no more."""
        rows, everything = np.arange(len(own)), np.ones(len(self.items), bool)
        itself = Csr.of(own >= 0, own[own >= 0], np.ones((own >= 0).sum()), len(self.items))
        ties = np.arange(len(self.items), dtype=np.int32)
        reached = products.times_sparse(vectors.terms, self.holders)
        places = topk.choose(reached, 3 * NEIGHBORS, itself, everything, ties).columns
        if vectors.dense.size:
            by_meaning = topk.choose(vectors.dense @ self.vectors.dense.T, NEIGHBORS, itself, everything, ties)
            places = np.hstack([places, by_meaning.columns])
        places.sort(axis=1)
        places[:, 1:][places[:, 1:] == places[:, :-1]] = -1
        cosines = pairs.dots(vectors.terms, rows, self.vectors.terms, places)
        cosines += np.einsum("id,ijd->ij", vectors.dense, self.vectors.dense[places]) * (places >= 0)
        # Rounded, so that items with the same description tie whatever the order of the sums.
        best = np.argsort(-cosines.round(5), axis=1, kind="stable")[:, :NEIGHBORS]
        places, cosines = places[rows[:, None], best], cosines[rows[:, None], best]
        return np.where(cosines > 0, places, -1), cosines.clip(0)

    def _weights(self, places: np.ndarray, cosines: np.ndarray, l2: float) -> np.ndarray:
        """(K + l2 I)⁻¹ k for each row. An empty place has zeros in both, and so gets 0."""
        terms, dense = self.vectors.terms, self.vectors.dense[places] * (places >= 0)[..., None]
        among = pairs.dots(terms, places.ravel(), terms, places.repeat(NEIGHBORS, axis=0))
        among = among.reshape(-1, NEIGHBORS, NEIGHBORS) + dense @ dense.transpose(0, 2, 1)
        return np.linalg.solve(_kernel(among) + l2 * np.eye(NEIGHBORS), _kernel(cosines)[..., None])[..., 0]


def _kernel(cosines: np.ndarray) -> np.ndarray:
    """The square favours items that agree in several ways at once, such as both the kind and the pattern."""
    return (cosines + cosines**2) / 2


def _strongest(holders: Csr) -> Csr:
    """Each row's `HOLDERS` largest entries, or all if it has no more."""
    common = holders.lengths > HOLDERS
    crowded, ties = holders.take(np.flatnonzero(common)), np.arange(holders.width, dtype=np.int32)
    best = topk.choose(crowded, HOLDERS, Csr.empty(crowded.height), np.ones(holders.width, bool), ties)
    rows = np.where(common, holders.height + np.cumsum(common) - 1, np.arange(holders.height))
    return Csr.stack([holders, best.sparse(holders.width)]).take(rows)
