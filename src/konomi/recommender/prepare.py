"""From a log to the arrays that models learn from."""

from dataclasses import replace

import numpy as np
import polars as pl

from konomi.data.attributes import encode
from konomi.data.interactions import Interactions
from konomi.kernels.csr import Csr, merge
from konomi.models.training import Features, Training


def compact(log: Interactions) -> Interactions:
    """The log without ids that have no rows, bar items with attributes. Rows taken away then leave no trace."""
    has_user, has_item = np.zeros(len(log.user_ids), bool), np.zeros(len(log.item_ids), bool)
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
        tags=tags,
    )


def training(log: Interactions, liked: float | None, repeats: bool) -> Training:
    """`log` must be compact."""
    shape = len(log.user_ids), len(log.item_ids)
    matrix, times = merge(log.users, log.items, log.values, log.times, shape, add=log.kind == "events")
    sides = features(log.user_attributes), features(_with_tags(log))
    return Training(log.kind, matrix, times, log.scale, log.liked(liked), repeats, *sides)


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
