"""The items most like one item, under the same rules as any list."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np

from konomi.errors import KonomiError, unknown
from konomi.kernels import products
from konomi.kernels.csr import Csr
from konomi.models.scorers.base import Scores
from konomi.recommender import likeness
from konomi.recommender.catalog import Catalog
from konomi.recommender.ranker import Lists, Ranker
from konomi.recommender.rules import Rules

By = Literal["model", "attributes", "together"]


def nearest(ranker: Ranker, catalog: Catalog, matrix: Csr, item: int, k: int, by: By, rules: Rules) -> Lists:
    """Where the way that was asked for has nothing on the item, the next best answers. `matrix` is the histories."""
    if by not in get_args(By):
        raise unknown("way to compare items", str(by), get_args(By))
    if by == "attributes" and catalog.features is None and catalog.words is None:
        raise KonomiError(likeness.NO_ATTRIBUTES)
    items, everything = np.array([item], np.int32), np.ones(len(catalog.ids), bool)

    def ways() -> Iterator[tuple[Scores, np.ndarray]]:
        if by == "together" and ranker.counts[item]:
            yield ranker.baskets.together(items), ranker.eligible
            return  # items that are merely alike must not pass for ones that were taken together
        if by != "attributes":
            yield likeness.by_model(ranker, matrix, items), ranker.eligible
            yield likeness.by_users(matrix, items), ranker.eligible
        if catalog.features is not None:
            yield likeness.by_attributes(catalog.features, items), everything
        if catalog.words is not None:
            yield products.times_sparse(catalog.words.take(items), catalog.words.transpose()), everything

    itself = Csr.of(np.ones(1, int), items, np.ones(1), 0)
    nothing = Csr.empty(1), everything
    scores, eligible = next((way for way in ways() if _has_any(way[0], item)), nothing)
    allowed = eligible if rules.allowed is None else eligible & rules.allowed
    return ranker.chosen(scores, k, itself, allowed, rules, varied=ranker.varied and by == "together")


def _has_any(scores: Scores, item: int) -> bool:
    """Whether one row of scores says anything of another item."""
    if isinstance(scores, Csr):
        return bool((np.nan_to_num(scores.data[scores.indices != item]) != 0).any())
    return bool((np.nan_to_num(np.delete(scores.ravel(), item)) != 0).any())
