"""The reasons behind a list, in the user's own ids and names."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from konomi import text
from konomi.models.queries import Queries
from konomi.recommender import likeness
from konomi.recommender.catalog import Catalog
from konomi.recommender.histories import Feedback, Histories
from konomi.recommender.ranker import Lists, Ranker


def explanations(
    ranker: Ranker, histories: Histories, catalog: Catalog, block: Queries, lists: Lists
) -> Iterator[list[dict[str, Any]]]:
    """For each list, each item's `because` (history items), `basis` (exact or similarity) and `reason` (a phrase)."""
    for row, (items, own) in enumerate(zip(lists.items, lists.own, strict=True)):
        one = block.take(np.array([row], np.int32))
        found, (history, values) = likeness.reasons(ranker, histories, one, items[:own]), one.matrix.row(0)
        records = [_record(histories.feedback, catalog, history[at], values[at], found.exact) for at in found.entries]
        for record, item in zip(records, items, strict=False):
            if record["reason"] is None and item in history:
                record["reason"] = "you had this before"
        filled_in = int((items >= 0).sum() - own)
        yield records + [{"because": [], "basis": None, "reason": "popular with everyone"}] * filled_in


def _record(feedback: Feedback, catalog: Catalog, items: np.ndarray, values: np.ndarray, exact: bool) -> dict[str, Any]:
    if not len(items):
        return {"because": [], "basis": None, "reason": None}
    liked = (values >= np.float32(feedback.liked)).all()
    verb = "had" if feedback.kind == "events" else "liked" if liked else "rated"
    names = text.series([catalog.label(item) for item in items])
    return {
        "because": [catalog.id_list[item] for item in items],
        "basis": "exact" if exact else "similarity",
        "reason": f"because you {verb} {names}" if exact else f"similar to {names}",
    }
