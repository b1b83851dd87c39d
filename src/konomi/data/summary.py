"""What a log holds, in figures and in words."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from konomi.data.extremes import stray_times
from konomi.data.interactions import Interactions
from konomi.data.times import STEP
from konomi.text import count, duration


def summarize(log: Interactions, liked: float | None = None) -> dict[str, Any]:
    """Figures for JSON. Users and items are those with a row; `liked` is the least rating that counts as liked."""
    per_user, per_item = (counts[counts > 0] for counts in (np.bincount(log.users), np.bincount(log.items)))
    pairs = log.users.astype(np.int64) * len(log.item_ids) + log.items
    pairs.sort()
    repeats = int(np.count_nonzero(pairs[1:] == pairs[:-1]))
    low, high = log.scale
    ratings = log.kind == "ratings"
    threshold = log.liked(liked)
    return {
        "source": log.source,
        "kind": log.kind,
        "rows": len(log),
        "users": len(per_user),
        "items": len(per_item),
        "catalogue": len(log.item_ids),
        "scale": [low, high],
        "mean": float(log.values.mean(dtype=np.float64)),
        "liked": threshold if ratings else None,
        "liked_share": float(np.mean(log.values >= np.float32(threshold))) if ratings else 1.0,
        "density": (len(log) - repeats) / (len(per_user) * len(per_item)),
        "duplicates": repeats,
        "time": _span(log) if log.clock else None,
        "order": None if log.clock else _order(log),
        "sessions": None if log.sessions is None else int(np.count_nonzero(np.bincount(log.sessions + 1)[1:])),
        "event_types": _event_types(log),
        "dismissed": 0 if log.dismissed is None else log.dismissed.height,
        "rows_per_user": _spread(per_user),
        "rows_per_item": _spread(per_item),
        "named_items": 0 if log.item_names is None else log.item_names.count(),
        "item_attributes": [] if log.item_attributes is None else log.item_attributes.columns,
        "user_attributes": [] if log.user_attributes is None else log.user_attributes.columns,
        "tags": 0 if log.tags is None else log.tags.height,
        "left_out": [asdict(out) for out in log.left_out],
        "notes": list(log.notes),
    }


def _event_types(log: Interactions) -> dict[str, int]:
    """The rows of each kind of event."""
    if log.event_types is None:
        return {}
    rows = np.bincount(log.event_types, minlength=len(log.event_weights)).tolist()
    return {kind: number for kind, number in zip(log.event_weights, rows, strict=True) if number}


def _order(log: Interactions) -> dict[str, float] | None:
    return None if log.times is None else {"first": int(log.times.min()) / STEP, "last": int(log.times.max()) / STEP}


def _span(log: Interactions) -> dict[str, Any] | None:
    """From the first to the last time that is no stray."""
    if log.times is None:
        return None
    times = log.times[~stray_times(log.users, log.times)]
    first, last = int(times.min()), int(times.max())
    start, end = (f"{np.datetime_as_string(np.datetime64(time, 'us'), unit='s')}Z" for time in (first, last))
    return {"first": start, "last": end, "seconds": (last - first) / 1e6}


def _spread(counts: np.ndarray) -> dict[str, Any]:
    ordered = np.sort(counts)
    return {
        "min": int(ordered[0]),
        "median": float(np.median(ordered)),
        "max": int(ordered[-1]),
        "top_tenth_share": float(ordered[-math.ceil(len(ordered) / 10) :].sum() / ordered.sum()),
    }


def facts(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """A summary as labelled lines of plain text."""
    (low, high), rows = summary["scale"], summary["rows"]
    values = f"from {low:,.10g} to {high:,.10g}, mean {summary['mean']:,.2f}"
    if summary["kind"] == "ratings":
        kind = [("Kind", f"ratings {values}")]
        kind.append(("Liked", f"{summary['liked_share']:.0%} of rows, rated {summary['liked']:g} or more"))
    else:
        kind = [("Kind", "events" if low == high == 1 else f"events, with counts {values}")]
    unseen = summary["catalogue"] - summary["items"]
    lines = [
        ("Source", summary["source"]),
        *kind,
        ("Rows", f"{rows:,}"),
        ("Users", f"{summary['users']:,}"),
        ("Items", f"{summary['items']:,}" + (f", and {unseen:,} more with no rows" if unseen else "")),
        ("Density", f"{100 * summary['density']:.3g}% of user-item pairs"),
        _when(summary),
        ("Sessions or orders", summary["sessions"] and f"{summary['sessions']:,}"),
        ("Kinds of event", ", ".join(f"{name} {number:,}" for name, number in summary["event_types"].items())),
        ("Rows per user", _spread_text(summary["rows_per_user"])),
        ("Rows per item", _spread_text(summary["rows_per_item"])),
        ("Repeated pairs", f"{count(summary['duplicates'], 'row')} ({summary['duplicates'] / rows:.0%})"),
        ("Item names", summary["named_items"] and f"{summary['named_items']:,}"),
        ("Item attributes", ", ".join(summary["item_attributes"])),
        ("User attributes", ", ".join(summary["user_attributes"])),
        ("Tags", summary["tags"] and f"{summary['tags']:,}"),
        *(("Left out", left_out_text(**out)) for out in summary["left_out"]),
    ]
    return [(label, text) for label, text in lines if text]


def _when(summary: dict[str, Any]) -> tuple[str, str]:
    if order := summary["order"]:
        return "Order", f"{order['first']:,.15g} to {order['last']:,.15g}"
    if time := summary["time"]:
        return "Times", f"{time['first'][:10]} to {time['last'][:10]} ({duration(time['seconds'])})"
    return "Times", "none"


def left_out_text(reason: str, rows: int, first: str | None) -> str:
    return f"{count(rows, 'row')}: {reason}" + (f" (first at {first})" if first else "")


def _spread_text(spread: dict[str, Any]) -> str:
    return (
        f"{spread['min']:,} to {spread['max']:,}, median {spread['median']:,.10g}; "
        f"the top tenth have {spread['top_tenth_share']:.0%} of rows"
    )
