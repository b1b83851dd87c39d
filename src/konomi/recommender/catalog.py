"""Items as users know them: by id, by name and by attribute."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from konomi.data.ids import Lookup
from konomi.errors import KonomiError, unknown
from konomi.io.names import candidates


@dataclass(frozen=True, eq=False)
class Catalog:
    ids: pl.Series
    names: pl.Series | None
    attributes: pl.DataFrame | None

    @cached_property
    def id_list(self) -> list[Any]:
        """For a few items at a time, a list is much quicker than Polars."""
        return self.ids.to_list()

    @cached_property
    def name_list(self) -> list[str | None]:
        """Empty if there are no names."""
        return [] if self.names is None else self.names.to_list()

    def label(self, row: int) -> str:
        """The item's name, or failing that its id."""
        return (self.name_list[row] if self.name_list else None) or str(self.id_list[row])

    def columns(self, rows: np.ndarray) -> dict[str, pl.Series]:
        """`item_id`, and `name` if there are names."""
        return {"item_id": self.ids.gather(rows)} | ({} if self.names is None else {"name": self.names.gather(rows)})

    def rows(self, items: Any) -> np.ndarray:
        """The row of each item, given by id or else by name; -1 if it is unknown."""
        items = listed(items)
        rows = self.by_id(items)
        for at in (rows < 0).nonzero()[0]:
            # Among numbered items, a number is the id of a new one, even if some film is called 2012.
            if isinstance(items[at], str) and not (items[at].isdigit() and self._numbered):
                rows[at] = self._named(items[at])
        return rows

    def find(self, items: Any) -> tuple[np.ndarray, list[Any]]:
        """`rows`, and the items that are unknown."""
        rows = self.rows(items := listed(items))
        return rows, [items[at] for at in (rows < 0).nonzero()[0]]

    def row(self, item: Any) -> int:
        """The row of an item that must be known."""
        if (row := int(self.rows([item])[0])) < 0:
            raise UnknownItem(f"The model knows no item {item!r}.{self.suggestion(item)}")
        return row

    def matching(self, words: str) -> np.ndarray:
        """Which items have this id, or hold all of these words in their name."""
        found = np.ones(len(self.ids), bool)
        for word in _folded(words).split():
            found &= self._labels.str.contains(word, literal=True).to_numpy()
        found[[row for row in self.by_id([words.strip()]) if row >= 0]] = True
        return found

    def suggestion(self, item: Any) -> str:
        """A question that offers the names nearest to `item`, or nothing."""
        wanted = _folded(str(item))[:200]
        if not wanted or (wanted.isdigit() and self._numbered):
            return ""
        if len(same := self.ids.filter(self.ids.cast(pl.String).str.to_lowercase() == wanted)):
            return f" Did you mean {same[0]!r}?"
        rows = sorted(np.flatnonzero(self.matching(wanted)).tolist(), key=lambda row: len(self.label(row)))[:3]
        if not rows:  # difflib is slow, so it sees only the names that share most starts and ends of words
            parts = [part for word in wanted.split()[:8] for part in (word[:3], word[-3:])]
            shared = sum(self._labels.str.contains(part, literal=True).to_numpy().astype(int) for part in parts)
            closest = np.argsort(np.negative(shared), kind="stable")[:500]
            row_of = dict(zip(self._labels.gather(closest), closest, strict=True))
            rows = [row_of[label] for label in get_close_matches(wanted, row_of)]
        return f" Did you mean {' or '.join(repr(self.label(row)) for row in rows)}?" if rows else ""

    def allowed(self, only: Any, exclude: Any, where: Mapping[str, Any] | None) -> tuple[np.ndarray | None, list[Any]]:
        """Which items pass every filter, or None if there is no filter; and the listed items that are unknown."""
        if only is None and exclude is None and not where:
            return None, []
        if not isinstance(where or {}, Mapping):
            raise KonomiError(f"where maps attributes to values, such as {{'genres': 'Comedy'}}; got {where!r}.")
        allowed, skipped = np.full(len(self.ids) + 1, only is None), []  # the last place takes the unknown ones
        for items, passes in [(only, True), (exclude, False)]:
            if items is not None:
                rows, missing = self.find(items)
                allowed[rows] = passes
                skipped += missing
        for column, wanted in (where or {}).items():
            allowed[:-1] &= self._having(str(column), [str(each) for each in listed(wanted)])
        return allowed[:-1], skipped

    @cached_property
    def by_id(self) -> Lookup:
        return Lookup(self.ids)

    @cached_property
    def _numbered(self) -> bool:
        return str(self.ids[0]).isdigit()

    @cached_property
    def _labels(self) -> pl.Series:
        return pl.Series([_folded(self.label(row)) for row in range(len(self.ids))], dtype=pl.String)

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.name_list):
            if name:
                rows.setdefault(_folded(name), []).append(row)
        return rows

    def _named(self, name: str) -> int:
        rows = self._by_name.get(_folded(name), [-1])
        if len(rows) > 1:
            ids = ", ".join(str(self.id_list[row]) for row in rows[:8])
            raise KonomiError(f"{len(rows)} items are named {name!r}. Give one of their ids: {ids}.")
        return rows[0]

    def _having(self, name: str, wanted: list[str]) -> np.ndarray:
        if self.attributes is None or not self.attributes.width:
            raise KonomiError(f"This model has no item attributes to filter on {name!r}. Train with --items.")
        if name not in self.attributes.columns:
            raise unknown("item attribute", name, self.attributes.columns)
        column, texts = self.attributes[name], pl.Series(wanted, dtype=pl.String).str.strip_chars().str.to_lowercase()
        if column.dtype.is_numeric():
            kind = column.dtype if column.dtype.is_float() else pl.Float64
            if (numbers := texts.cast(kind, strict=False)).has_nulls():
                raise KonomiError(f"The attribute {name!r} holds numbers, not {texts.filter(numbers.is_null())[0]!r}.")
            match = column.cast(kind).is_in(numbers.implode())
        elif column.dtype == pl.List:
            match = column.list.eval(pl.element().cast(pl.String).str.to_lowercase().is_in(texts.implode())).list.any()
        else:
            match = column.cast(pl.String).str.to_lowercase().is_in(texts.implode())
        return match.fill_null(False).to_numpy()


class UnknownItem(KonomiError):
    """The item that a question is about is not in the catalogue."""


def listed(values: Any) -> list[Any]:
    """One value or several, as a list. Text is one value."""
    if hasattr(values, "columns"):  # iterating over a table would give its columns, and match nothing
        raise KonomiError("Expected a list of ids, and got a table. Give one of its columns.")
    if hasattr(values, "iloc") and _keyed(values):  # its ratings or stock levels would pass for ids
        raise KonomiError(
            "This Series may have its ids in its index. "
            "Give its .index, its .to_list() or, for a history with ratings, its .to_dict()."
        )
    for method in ("to_pylist", "to_list"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def _keyed(series: Any) -> bool:
    """Whether a pandas Series looks more like a mapping from items than a column of them."""
    if series.name is None and series.index.to_list() != list(range(len(series))):
        return True
    by_item = candidates("item", [series.index.name]) and not candidates("item", [series.name])
    return bool(by_item or candidates("rating", [series.name]))


def _folded(name: str) -> str:
    """A name with case, character width and spacing evened out."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
