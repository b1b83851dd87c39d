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


def nearest(ranker: Ranker, catalog: Catalog, item: int, k: int, by: By, rules: Rules) -> Lists:
    """Where the way that was asked for has nothing on the item, the next best answers."""
    if by not in get_args(By):
        raise unknown("way to compare items", str(by), get_args(By))
    if by == "attributes" and catalog.features is None and catalog.words is None:
        raise KonomiError(likeness.NO_ATTRIBUTES)
    items, everything = np.array([item], np.int32), np.ones(len(catalog.ids), bool)

    def ways() -> Iterator[tuple[Scores, np.ndarray]]:
        if by == "together":
            known = ranker.stand_ins(items)
            each = known._replace(indices=np.arange(len(known.data), dtype=np.int32))
            yield products.times_sparse(each, ranker.baskets.together(known.indices)), ranker.eligible
            return  # items that are merely alike must not pass for ones that were taken together
        if by == "model":
            yield likeness.by_model(ranker, items), ranker.eligible
            yield ranker.by_users(items), ranker.eligible
        if catalog.by_attributes is not None:
            yield catalog.by_attributes(items), everything
        if catalog.by_words is not None:
            yield catalog.by_words(items), everything

    itself = Csr.from_row(items, np.ones(1), 0)
    # New items are put into a row of the model's even if it is empty, so they do not count as an answer.
    others = (ranker.counts > 0) | ranker.described | (by == "attributes")
    others[item] = False
    nothing = Csr.empty(1), everything
    scores, eligible = next((way for way in ways() if _has_any(way[0], others)), nothing)
    allowed = eligible if rules.allowed is None else eligible & rules.allowed
    return ranker.chosen(scores, k, itself, allowed, rules, varied=ranker.varied and by == "together")


def _has_any(scores: Scores, items: np.ndarray) -> bool:
    """Whether one row of scores says anything of the items that this mask marks."""
    values, wanted = (scores.data, items[scores.indices]) if isinstance(scores, Csr) else (scores.ravel(), items)
    return bool(((np.abs(values) > 0) & wanted).any())
