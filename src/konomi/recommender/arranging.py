"""Rules under which an item's place depends on the others in the list: caps, diversity, and near-duplicate names."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from konomi.kernels import arrange
from konomi.kernels.arrange import Limits
from konomi.kernels.csr import Csr
from konomi.kernels.topk import Top
from konomi.models import Training
from konomi.recommender import traits
from konomi.recommender.rules import Rules

_OFF = Csr.empty(0)
_CANDIDATES_AT_ONCE = 4_000_000


class Lists(NamedTuple):
    items: np.ndarray  # queries x k, best first, -1 past the end of a short list
    scores: np.ndarray
    own: np.ndarray  # per query: how many came from the model. The rest are the fallback.


# The best so many candidates of some queries, or of all; and how many of each query's are the model's own.
Best = Callable[[int, np.ndarray | None], tuple[Top, np.ndarray]]


def limits_of(rules: Rules, varied: bool, fetch_rows: Callable[[], Training]) -> Limits | None:
    """None if the best k will do. With `varied`, near-duplicates are held back unless the diversity is 0."""
    catalog, diversity = rules.catalog, rules.diversity
    varied = varied and diversity != 0
    if catalog is None or not (varied or diversity or rules.caps):
        return None
    return Limits(
        catalog.conditions.labels(rules.caps) if rules.caps else _OFF,
        catalog.words if varied and catalog.words is not None else _OFF,
        catalog.traits(fetch_rows().derived(traits.of_users)) if diversity else _OFF,
        diversity or 0.0,
    )


def arranged(best: Best, k: int, limits: Limits | None, n_items: int) -> Lists:
    """Lists of k. Those that run out of candidates are made again from more, up to the whole catalogue."""
    if limits is None:
        top, own = best(k, None)
        return Lists(top.columns, top.scores, own)

    def lists_from(size: int, rows: np.ndarray | None) -> tuple[Lists, np.ndarray]:
        top, own, starved = arrange.arrange(*best(min(size, n_items), rows), limits, k)
        return Lists(top.columns, top.scores, own), starved

    size = k + (arrange.REACH + 1 if limits.diversity else arrange.PAGE)
    lists, starved = lists_from(size, None)
    while size < n_items and starved.any():
        size *= 8
        again = np.flatnonzero(starved).astype(np.int32)
        for rows in np.array_split(again, len(again) * min(size, n_items) // _CANDIDATES_AT_ONCE + 1):
            (lists.items[rows], lists.scores[rows], lists.own[rows]), starved[rows] = lists_from(size, rows)
    return lists
