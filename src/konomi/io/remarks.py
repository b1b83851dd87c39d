"""What the user should know about rows that are kept."""

import shlex
from collections.abc import Callable

import numpy as np
import polars as pl

from konomi.data import extremes
from konomi.data.interactions import Interactions
from konomi.text import count

# A short name that ends in the charge: `Next day delivery` is one, `Carriage clock` is not.
_FEE = (
    r"(?i)^(\w+[\s_&+/-]+){0,2}(postage|shipping|carriage|delivery|freight|handling|packing|fees?|charges|surcharge|"
    r"commission|discount|versand(kosten)?|porto)([\s_-]+(costs?|charge|protection))?$"
    r"|^(post|ship|tax|vat|gift.?wrap(ping)?)$|^.{0,6}(送料|手数料)$"
)


def on_extremes(log: Interactions, place: Callable[[int], str]) -> list[str]:
    """Notes on stray times and outsized users. No user's id is in them."""
    notes = []
    if log.times is not None and log.clock and (stray := extremes.stray_times(log.users, log.times)).any():
        first = int(stray.argmax())
        day = np.datetime_as_string(np.datetime64(int(log.times[first]), "us"), unit="D")
        notes.append(
            f"Kept {count(int(stray.sum()), 'row')} dated far from all others (first at {place(first)}: {day}). "
            "The log's span and its now are taken from the rest."
        )
    if len(crawlers := extremes.crawlers(log.users)):
        rows = int(np.bincount(log.users)[crawlers].sum())
        notes.append(
            f"Kept, but not learned from: {count(len(crawlers), 'user')} with {count(rows, 'row')}, "
            "far more than anyone else has, as a crawler or a shared account would."
        )
    return notes


def on_fees(log: Interactions) -> list[str]:
    """A note on items that are named like postage or fees."""
    if log.kind != "events":
        return []
    ids = log.item_ids.cast(pl.String)
    labels = ids if log.item_names is None else log.item_names.fill_null(ids)
    named = np.flatnonzero(labels.str.contains(_FEE).to_numpy())
    if not len(named):
        return []
    rows = np.bincount(log.items, minlength=len(ids))
    fees = [int(item) for item in sorted(named, key=lambda item: -rows[item])[:12] if rows[item]]
    if not fees:
        return []
    listing = ", ".join(f"{labels[item]} ({count(int(rows[item]), 'row')})" for item in fees)
    option = shlex.quote(",".join(ids[item] for item in fees))
    return [f"These look like postage or fees: {listing}. To keep them out of lists, add --drop-items {option}"]
