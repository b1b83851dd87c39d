"""Items as users know them: by id, by name and by attribute."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from konomi.data.ids import Lookup
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.io.names import candidates
from konomi.io.sources.base import pick
from konomi.kernels.csr import Csr
from konomi.models.training import Features
from konomi.recommender import prepare, traits
from konomi.recommender.conditions import Conditions
from konomi.recommender.cosines import Cosines
from konomi.text import count

_REMEMBERED = 16  # lists of items, such as those in stock
_WORTH_REMEMBERING = 50  # items
# For search alone: no accents, straight apostrophes, and hiragana as katakana.
_LOOSELY = {
    **dict.fromkeys(range(0x300, 0x370)),
    **dict.fromkeys(map(ord, "‘’ʼ"), "'"),
    **{code: chr(code + 0x60) for code in range(0x3041, 0x3097)},
}
_OF_LOGS: "WeakKeyDictionary[Interactions, Catalog]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Catalog:
    ids: pl.Series
    names: pl.Series | None
    attributes: pl.DataFrame | None
    available: np.ndarray | None = None  # bool per item; None if all are

    _marked: dict[tuple[Any, ...], tuple[np.ndarray, list[Any]]] = field(default_factory=dict, init=False, repr=False)
    _traits: list[tuple[Csr, Csr]] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def of(cls, log: Interactions) -> "Catalog":
        """The same object for the same log, so that the models of a comparison share what it works out."""
        return _OF_LOGS.setdefault(log, cls(log.item_ids, log.item_names, log.item_attributes))

    def take(self, rows: np.ndarray) -> "Catalog":
        """These items. Nothing is known of row -1."""
        attributes = None if self.attributes is None else pl.DataFrame([pick(each, rows) for each in self.attributes])
        return Catalog(pick(self.ids, rows), None if self.names is None else pick(self.names, rows), attributes)

    @cached_property
    def conditions(self) -> Conditions:
        return Conditions(self.attributes)

    @cached_property
    def words(self) -> Csr | None:
        """items x the words of their names."""
        return None if self.names is None or not self.names.count() else traits.of_names(self.names)

    @cached_property
    def features(self) -> Features | None:
        return prepare.features(self.attributes, bins=False)

    @cached_property
    def by_attributes(self) -> Cosines | None:
        return None if self.features is None else Cosines.of(self.features.matrix)

    @cached_property
    def by_words(self) -> Cosines | None:
        return None if self.words is None else Cosines.of(self.words)

    def traits(self, audiences: Csr) -> Csr:
        """items x traits. A dot product is the mean of the cosines of their names, attributes and `audiences`."""
        if not self._traits or self._traits[0][0] is not audiences:
            described = None if self.attributes is None else traits.of_attributes(self.attributes)
            views = [view for view in (self.words, described, audiences) if view is not None]
            self._traits[:] = [(audiences, traits.together(views, len(self.ids)))]
        return self._traits[0][1]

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

    def has(self, item: Any) -> bool:
        return bool(self.rows([item])[0] >= 0)

    def row(self, item: Any) -> int:
        """The row of an item that must be known."""
        if (row := int(self.rows([item])[0])) < 0:
            raise UnknownItem(f"The model knows no item {item!r}.{self.suggestion(item)}")
        return row

    def matching(self, words: str) -> np.ndarray:
        """Which items have this id, or hold all of these words in their name."""
        found = np.ones(len(self.ids), bool)
        for word in _loose(words).split():
            found &= self._loose_labels.str.contains(word, literal=True).to_numpy()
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

    def on_skipped(self, items: list[Any], place: str) -> list[str]:
        """A remark on these unknown items, if there are any."""
        if not items:
            return []
        hint = self.suggestion(items[0])
        return [f"Skipped {count(len(items), 'unknown item')} in the {place}, such as {items[0]!r}.{hint}"]

    def marked(self, items: Any) -> tuple[np.ndarray, list[Any]]:
        """Which items are among these, and those of them that are unknown. Callers must not change either."""
        items = tuple(listed(items))
        # 1 and True are one key, and a list is none.
        lasting = len(items) >= _WORTH_REMEMBERING and set(map(type, items)) <= {str, int}
        if lasting and (found := self._marked.get(items)) is not None:
            return found
        (rows, skipped), marks = self.find(items), np.zeros(len(self.ids), bool)
        marks[rows[rows >= 0]] = True
        if lasting:
            if len(self._marked) >= _REMEMBERED:
                self._marked.clear()
            self._marked[items] = marks, skipped
        return marks, skipped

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
    def _loose_labels(self) -> pl.Series:
        return pl.Series([_loose(self.label(row)) for row in range(len(self.ids))], dtype=pl.String)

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


class UnknownItem(KonomiError):
    """The item that a question is about is not in the catalogue."""


def listed(values: Any) -> list[Any]:
    """One value or several, as a list. Text is one value."""
    if type(values) is list:
        return values.copy()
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
    by_item = candidates("item", [str(series.index.name)]) and not candidates("item", [str(series.name)])
    return bool(by_item or candidates("rating", [str(series.name)]))


def _folded(name: str) -> str:
    """A name with case, character width and spacing evened out."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", _folded(name)).translate(_LOOSELY))
