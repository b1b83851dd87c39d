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
from konomi.recommender.rules import Rules

_HAD = "you had this before"


def explanations(
    ranker: Ranker, histories: Histories, catalog: Catalog, block: Queries, lists: Lists, rules: Rules
) -> Iterator[list[dict[str, Any]]]:
    """For each list, each item's `because` (history or cart items), `basis` and `reason` (a phrase)."""
    for row, (items, own) in enumerate(zip(lists.items, lists.own, strict=True)):
        if rules.repeats == "only":
            records: list[dict[str, Any]] = [{"because": [], "basis": None, "reason": _HAD}] * own
        elif rules.cart is not None:
            records = _from_cart(ranker, catalog, rules.cart, items[:own])
        else:
            records = _from_history(ranker, histories, catalog, block.take(np.array([row], np.int32)), items[:own])
        filled_in = int((items >= 0).sum() - own)
        yield records + [{"because": [], "basis": None, "reason": "popular with everyone"}] * filled_in


def _from_history(
    ranker: Ranker, histories: Histories, catalog: Catalog, one: Queries, items: np.ndarray
) -> list[dict[str, Any]]:
    found, (history, values) = likeness.reasons(ranker, histories, one, items), one.matrix.row(0)
    records = [_record(histories.feedback, catalog, history[at], values[at], found.exact) for at in found.entries]
    for record, item in zip(records, items, strict=True):
        if record["reason"] is None and item in history:
            record["reason"] = _HAD
    return records


def _from_cart(ranker: Ranker, catalog: Catalog, cart: np.ndarray, items: np.ndarray) -> list[dict[str, Any]]:
    """Each is put down to the one item of the cart that it is likeliest to be taken with."""
    records: list[dict[str, Any]] = []
    for chances in ranker.baskets.chances(cart, items).T:
        if chances.any():
            item = int(cart[chances.argmax()])
            reason = f"often taken with {catalog.label(item)}"
            records.append({"because": [catalog.id_list[item]], "basis": "together", "reason": reason})
        else:
            records.append({"because": [], "basis": None, "reason": "goes with your cart"})
    return records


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
