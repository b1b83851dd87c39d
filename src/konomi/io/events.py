"""Kinds of event: what each counts for, and which are dislikes or returns."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from konomi.errors import KonomiError
from konomi.io import names
from konomi.io.options import SEEN, Reading
from konomi.io.rows import Rows
from konomi.text import series

MOST_KINDS = 255  # a row's kind takes one byte
UNNAMED = "other"  # the kind of a row whose cell is blank
_DISLIKES = re.compile(r"dislike[sd]?|hid(e|den)|notinterested|thumbs?down|downvote[sd]?|dismiss(ed)?|低評価|興味なし")
_RETURNS = re.compile(
    r"(order|item)?(return(s|ed)?|refund(s|ed)?|cancel(s|l?ed|lation)?)(order|item)?|返品|返金|キャンセル"
)
_PURCHASES = re.compile(
    r"(item|product)?(purchase[sd]?|buys?|bought|order(s|ed)?(completed|placed)?|transactions?|sales?|paid)|購入|注文"
)
_IN_FILE_NAMES = ["view", "click", "cart", "purchase", "order", "buy", "like", "dislike", "return", "refund"]


class Weighed(NamedTuple):
    weights: dict[str, float]
    types: np.ndarray  # per row: a position in `weights`, or -1 for a blank that has no weight
    given: bool  # the user set the weights of what counts

    def per_row(self, per_kind: list, blank: object) -> np.ndarray:
        return np.array([*per_kind, blank])[self.types]


def is_dislike(kind: str) -> bool:
    return bool(_DISLIKES.fullmatch(names.key(kind)))


def is_return(kind: str) -> bool:
    return bool(_RETURNS.fullmatch(names.key(kind)))


def is_purchase(kind: str) -> bool:
    return bool(_PURCHASES.fullmatch(names.key(kind)))


def name_kinds_by_file(parts: list[Rows], reading: Reading, beside_store: bool) -> None:
    """Give each file that holds one kind of event the kind that its name says, as `views.csv` does.

    Beside a store, whose events name their kinds, a log that names none holds the purchases.
    """
    given = reading.weights()
    weighed = [kind for kind, weight in given.items() if weight > 0]
    found = []
    for part in parts:
        own = set(part.events[0]) if part.events else set()
        if len(own) > 1 or own & set(given) or any(is_dislike(kind) or is_return(kind) for kind in own):
            continue
        words = [
            word for word in given or _IN_FILE_NAMES if re.search(rf"(?<![a-z]){re.escape(word)}", part.name.lower())
        ]
        if len(words) == 1:
            found.append((part, words[0], "by its name"))
        elif beside_store and not (words or own) and len(bought := list(filter(is_purchase, weighed))) == 1:
            found.append((part, bought[0], "as it names no kind"))
        elif weighed or (given and not own and len(parts) == 1):
            raise KonomiError(
                f"--event-weights names {series(list(given))}, but neither a column of {part.name} nor its name "
                "says which of them it holds. Name the column with --event-column."
            )
    # Unasked, a name counts only where every file has one and they differ.
    if given or (reading.event_column is None and len(found) == len(parts) and len({each[1] for each in found}) > 1):
        for part, kind, why in found:
            part.events = pl.Series([kind]), np.zeros(len(part), np.int32)
            weight = f", of weight {given[kind]:g}" if kind in weighed else ""
            part.notes.append(f"{part.name}: {why}, each row is {kind}{weight}.")


def weigh(rows: Rows, reading: Reading) -> Weighed | None:
    """What each kind counts for, or None where all rows are of one kind. Returns count for 0 and dislikes are SEEN."""
    if rows.events is None:
        return None
    kinds, codes = rows.events[0].to_list(), rows.events[1]
    weights = reading.weights()
    given = any(weight > 0 for weight in weights.values())
    if len(kinds) < 2 and not weights and not any(is_dislike(kind) or is_return(kind) for kind in kinds):
        return None
    if len({*kinds, *weights, UNNAMED}) > MOST_KINDS:
        raise KonomiError(
            f"{rows.name}: column {rows.columns.get('event')} holds {len(kinds):,} kinds of event; the limit is "
            f"{MOST_KINDS - 1}. Name another with --event-column, or do without by --event-column none."
        )
    for kind in kinds:
        if is_dislike(kind) and weights.get(kind, 0) == 0:  # merely left out, it would be recommended back
            weights[kind] = SEEN
        elif kind == UNNAMED and rows.deleted is not None:  # a store's events need not say their kind
            weights.setdefault(kind, 1.0)
        elif is_return(kind):
            weights.setdefault(kind, 0.0)
    alike = [kind for kind in kinds if kind not in weights]
    if given and alike:
        raise KonomiError(
            f"{rows.name} has events that --event-weights does not name: {series(alike[:12])}. "
            "Give each a weight; 0 leaves it out."
        )
    if len(alike) > 1:
        rows.notes.append(f"Events of the kinds {series(alike[:12])} count alike; --event-weights can weigh them.")
    weights |= dict.fromkeys(alike, 1.0)
    if not given and (codes < 0).any():
        weights.setdefault(UNNAMED, 1.0)
    position = {kind: number for number, kind in enumerate(weights)}
    moved = np.array([*(position[kind] for kind in kinds), position.get(UNNAMED, -1)], np.int16)
    return Weighed(weights, moved[codes], given)


def cancelled(pairs: np.ndarray, times: np.ndarray | None, units: np.ndarray) -> np.ndarray:
    """Per row: it is a purchase that later returns took back in full. A return undoes the latest purchases first.

    `pairs` numbers each row's user and item. `units` is below 0 for a return, and -inf for one of no stated size.
    """
    rows = pl.DataFrame({"pair": pairs, "units": units.astype(np.float64)}).with_row_index("row")
    rows = rows.with_columns(time=pl.col("row") if times is None else pl.Series(times))
    rows = rows.filter(pl.col("pair").is_in(pl.Series(pairs[units < 0]).implode()))
    rows = rows.sort("pair", "time", pl.col("units") < 0, "row")
    amount = pl.col("units")
    rows = rows.with_columns(pl.when(amount.is_infinite().any().over("pair")).then(amount.sign()).otherwise(amount))
    rows = rows.with_columns(held=amount.cum_sum().over("pair"))
    # A purchase is gone once the user holds no more than before it.
    gone = (amount > 0) & (pl.col("held").cum_min(reverse=True).over("pair") <= pl.col("held") - amount * (1 - 1e-6))
    found = np.zeros(len(pairs), bool)
    found[rows.filter(gone)["row"].to_numpy()] = True
    return found
