"""Ids that two sources, or two rows, spell differently."""

import numpy as np
import polars as pl

from konomi.data.ids import index, positions
from konomi.io.rows import Rows, united
from konomi.text import count

_ADDRESS = r"^[^@\s]+@[^@\s]+\.\w+$"


def merge_addresses(rows: Rows) -> None:
    """Make one user of e-mail addresses that differ only in case. Other ids may well be told apart by it."""
    ids, codes = rows.users
    if ids.dtype != pl.String or not ids.str.contains("@", literal=True).any():
        return
    folded = _folded(ids)
    if not (twice := folded.is_duplicated()).any():
        return
    merged, moved = index(folded.zip_with(twice, ids))
    rows.users = merged, np.append(moved, np.int32(-1))[codes]
    number = count(folded.filter(twice).n_unique(), "user")
    rows.notes.append(f"Addresses that differ only in case are one user, spelled in lower case: {number}.")


def spell_addresses_like(rows: Rows, user_ids: pl.Series) -> None:
    """Give a test set's users the case that their addresses have in the training log."""
    ids, codes = rows.users
    if ids.dtype == pl.String and ids.str.contains(_ADDRESS).any():
        rows.users = united([(respelled(ids, user_ids)[0], codes)])


def respelled(listed: pl.Series, ids: pl.Series) -> tuple[pl.Series, str | None]:
    """`listed` in the spelling of `ids`, where only leading zeros or an address's case differ; and which it was."""
    if listed.dtype != pl.String and ids.dtype != pl.String:
        return listed, None
    theirs, ours = listed.cast(pl.String), ids.cast(pl.String)
    ways = {"the case of addresses": _folded}
    if theirs.str.contains(r"^0[0-9]").any() != ours.str.contains(r"^0[0-9]").any():
        ways["leading zeros, which a spreadsheet may have dropped"] = _without_zeros
    known = positions(ours, theirs) >= 0
    for cause, plain in ways.items():
        if known.all() or not plain(ours).is_unique().all() or plain(theirs).n_unique() < theirs.n_unique():
            continue
        found = positions(plain(ours), plain(theirs))
        if (found[~known] >= 0).any():
            return ours.gather(found.clip(0)).zip_with(pl.Series(found >= 0), theirs).alias(listed.name), cause
    return listed, None


def _folded(ids: pl.Series) -> pl.Series:
    return ids.str.to_lowercase().zip_with(ids.str.contains(_ADDRESS).fill_null(False), ids)


def _without_zeros(ids: pl.Series) -> pl.Series:
    return ids.str.replace(r"^0+([0-9]+)$", "$1")


def fitted(ids: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The ids in this type if that alters none of them, and otherwise as text."""
    cast, text = ids.cast(dtype, strict=False), ids.cast(pl.String)
    return cast if cast.cast(pl.String).equals(text) else text
