"""From a log to the arrays that models learn from."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.data.events import Events
from konomi.data.features import encode, is_prose, joined
from konomi.data.interactions import Interactions
from konomi.kernels.csr import Csr, merge
from konomi.models.queries import Queries
from konomi.models.training import Features, Training


def compact(log: Interactions, keep: np.ndarray | None = None) -> Interactions:
    """The log without ids that have no rows, so that rows taken away leave no trace.

    Items with attributes stay, and those that `keep` marks.
    """
    has_user = np.zeros(len(log.user_ids), bool)
    has_item = np.zeros(len(log.item_ids), bool) if keep is None else keep.copy()
    has_user[log.users], has_item[log.items] = True, True
    if log.item_attributes is not None and log.item_attributes.width:
        has_item |= log.item_attributes.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    if has_user.all() and has_item.all():
        return log
    user_at, item_at = (np.where(has, np.cumsum(has) - 1, -1).astype(np.int32) for has in (has_user, has_item))
    tags = log.tags
    if tags is not None:
        users = np.append(user_at, np.int32(-1))[tags["user"].to_numpy()]
        tags = tags.with_columns(user=users, item=item_at[tags["item"].to_numpy()]).filter(pl.col("item") >= 0)
    return replace(
        log,
        users=log.users if has_user.all() else user_at[log.users],
        items=log.items if has_item.all() else item_at[log.items],
        user_ids=log.user_ids.filter(has_user),
        item_ids=log.item_ids.filter(has_item),
        item_names=None if log.item_names is None else log.item_names.filter(has_item),
        item_attributes=None if log.item_attributes is None else log.item_attributes.filter(has_item),
        user_attributes=None if log.user_attributes is None else log.user_attributes.filter(has_user),
        other_users=log.other_users if has_user.all() else _other_users(log, ~has_user),
        tags=tags,
    )


def _other_users(log: Interactions, rowless: np.ndarray) -> pl.DataFrame | None:
    if log.user_attributes is None or "user_id" in log.user_attributes.columns:
        return None
    theirs = log.user_ids.cast(pl.String).to_frame("user_id").hstack(log.user_attributes).filter(rowless)
    if log.other_users is None:
        return theirs
    # Someone who has rows in a given test set alone is among both, and described in the first.
    return pl.concat([log.other_users, theirs], how="diagonal_relaxed").unique(
        "user_id", keep="first", maintain_order=True
    )


def training(log: Interactions, scale: tuple[float, float], liked: float, repeats: bool) -> Training:
    """`log` must be compact. The scale and what counts as liked are those of the whole log, not of this part of it."""
    n_users, n_items = len(log.user_ids), len(log.item_ids)
    queries = Queries(
        *merge(log.users, log.items, log.values, log.times, (n_users, n_items), add=log.kind == "events"),
        users=np.arange(n_users, dtype=np.int32),
        changed=np.zeros(n_users, bool),
        fetch_events=lambda: events(log),
        fetch_ids=partial(ids.at, log.user_ids),
    )
    return Training(
        log.kind,
        queries,
        scale,
        liked,
        repeats,
        features(log.user_attributes),
        features(_with_tags(log)),
        item_ids=log.item_ids,
        item_texts=partial(texts, log.item_names, log.item_attributes) if has_texts(log) else None,
        clock=log.clock,
        timeline=log.timeline,
        event_weights=log.event_weights,
        weighted=log.weighted,
    )


def events(log: Interactions) -> Events:
    return Events.of(log.users, len(log.user_ids), log.items, log.values, log.times, log.sessions, log.event_types)


def has_texts(log: Interactions) -> bool:
    return bool(_text_columns(log.item_names, log.item_attributes))


def texts(names: pl.Series | None, attributes: pl.DataFrame | None) -> list[str]:
    """Per item, its name and any descriptions as one text."""
    return joined(_text_columns(names, attributes))


def _text_columns(names: pl.Series | None, attributes: pl.DataFrame | None) -> list[pl.Series]:
    prose = [] if attributes is None else [column for column in attributes if is_prose(column)]
    return prose if names is None or not names.count() else [names, *prose]


def features(table: pl.DataFrame | None, *, bins: bool = True) -> Features | None:
    encoded = None if table is None else encode(table, bins=bins)
    return encoded and Features(Csr.from_scipy(encoded.matrix), encoded.groups, encoded.numeric)


def _with_tags(log: Interactions) -> pl.DataFrame | None:
    """The item attributes, with each item's 20 commonest tags as one more."""
    if log.tags is None or log.tags.is_empty():
        return log.item_attributes
    uses = log.tags.group_by("item", pl.col("tag").str.to_lowercase()).len().sort("len", "tag", descending=True)
    lists = uses.group_by(pl.col("item").cast(pl.Int64)).agg(pl.col("tag").head(20).alias("\0tags"))
    rows = pl.DataFrame({"item": np.arange(len(log.item_ids), dtype=np.int64)})
    column = rows.join(lists, "item", "left", maintain_order="left").drop("item")
    return column if log.item_attributes is None else log.item_attributes.hstack(column)
