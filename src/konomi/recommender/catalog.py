"""Items as users know them: by id, by name and by attribute."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from konomi.data.ids import Lookup
from konomi.errors import KonomiError, unknown


@dataclass(frozen=True, eq=False)
class Catalog:
    ids: pl.Series
    names: pl.Series | None
    attributes: pl.DataFrame | None

    @cached_property
    def _by_id(self) -> Lookup:
        return Lookup(self.ids)

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate([] if self.names is None else self.names.to_list()):
            if name:
                rows.setdefault(name.strip().casefold(), []).append(row)
        return rows

    def rows(self, items: Iterable[Any]) -> np.ndarray:
        """The row of each item, given by id or else by name; -1 if it is unknown."""
        items = listed(items)
        rows = self._by_id(items)
        for at in (rows < 0).nonzero()[0]:
            named = self._by_name.get(str(items[at]).strip().casefold(), [-1])
            if len(named) > 1:
                ids = ", ".join(map(str, self.ids.gather(named[:8])))
                raise KonomiError(f"{len(named)} items are named {items[at]!r}. Give one of their ids: {ids}.")
            rows[at] = named[0]
        return rows

    def suggestion(self, item: Any) -> str:
        """A question that offers the names nearest to `item`, or nothing."""
        wanted = str(item).strip().casefold()[:200]
        near = [name for name in self._by_name if wanted in name][:3]
        if not near:  # difflib is slow, so it sees only names that share the start of a word
            starts = [word[:3] for word in wanted.split()[:8]]
            near = get_close_matches(wanted, [name for name in self._by_name if any(s in name for s in starts)][:3000])
        return (
            f" Did you mean {' or '.join(repr(self.label(self._by_name[name][0])) for name in near)}?" if near else ""
        )

    def label(self, row: int) -> str:
        """The item's name, or failing that its id."""
        return (None if self.names is None else self.names[int(row)]) or str(self.ids[int(row)])

    def columns(self, rows: np.ndarray) -> dict[str, pl.Series]:
        """`item_id`, and `name` if there are names."""
        return {"item_id": self.ids.gather(rows)} | ({} if self.names is None else {"name": self.names.gather(rows)})

    def allowed(
        self, only: Iterable[Any] | None, exclude: Iterable[Any] | None, where: Mapping[str, Any] | None
    ) -> np.ndarray | None:
        """Which items pass every filter, or None if there is no filter. Unknown items in a list are passed over."""
        if only is None and exclude is None and not where:
            return None
        allowed = np.full(len(self.ids) + 1, only is None)  # the last takes the unknown ones
        if only is not None:
            allowed[self.rows(only)] = True
        if exclude is not None:
            allowed[self.rows(exclude)] = False
        for column, wanted in (where or {}).items():
            allowed[:-1] &= self._having(column, [str(each) for each in listed(wanted)])
        return allowed[:-1]

    def _having(self, name: str, wanted: list[str]) -> np.ndarray:
        if self.attributes is None or not self.attributes.width:
            raise KonomiError(
                f"This model has no item attributes, so it cannot filter on {name!r}. Train with --items."
            )
        if name not in self.attributes.columns:
            raise unknown("item attribute", name, self.attributes.columns)
        column, texts = self.attributes[name], pl.Series([each.casefold() for each in wanted], dtype=pl.String)
        if column.dtype.is_numeric():
            match = column.cast(pl.Float64).is_in(texts.cast(pl.Float64, strict=False).implode())
        elif column.dtype == pl.List:
            match = column.list.eval(pl.element().cast(pl.String).str.to_lowercase().is_in(texts.implode())).list.any()
        else:
            match = column.cast(pl.String).str.to_lowercase().is_in(texts.implode())
        return match.fill_null(False).to_numpy()


def listed(values: Any) -> list[Any]:
    """One value or several, as a list. Text is one value."""
    if hasattr(values, "to_list"):
        return values.to_list()
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]
