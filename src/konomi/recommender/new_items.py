"""Serving items that have no training rows through any trained model, by their names, descriptions and attributes.

Each new item is linked to its nearest known items, as in the model `text`. The links give it a score from a history,
neighbours for `similar`, and stand-ins for when it is itself in a history or a cart.

What was trained is never changed, and the catalogue may have grown past it:

    new = NewItems(Trained(...), catalog)       # does no work until it is asked
    new = new.updated(catalog, changed_rows)    # after items were added at the end, or changed
    new.rows                                    # the items that it serves, which need no rows to be eligible
    new.scorer                                  # takes and gives the whole catalogue: lists, similar items, estimates
    new.spread(popularity)                      # any other float array per item, for the whole catalogue
    new.stand_ins                               # items x items: the known items that stand for each, as in a cart

A model file holds the two matrices of `links`. Given back as `NewItems(trained, catalog, Links(...))`, they spare the
reading of any text, so that a model that was opened needs no encoder until more items are added.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from konomi import machine
from konomi.data import features
from konomi.errors import KonomiError
from konomi.kernels.csr import Csr
from konomi.models import encoder
from konomi.models.content import Profiles
from konomi.models.descriptions import HASHES, Descriptions
from konomi.models.local_ridge import Index, Links
from konomi.models.scorers.base import Scorer
from konomi.models.text import Text, TextWeights, usual_input
from konomi.recommender.catalog import Catalog
from konomi.recommender.new_scores import Neighbors, Trained, WithNewItems

__all__ = ["Links", "NewItems", "Trained"]


class NewItems:
    """The links of a catalogue's new items to those that a model was trained on."""

    def __init__(self, trained: Trained, catalog: Catalog, links: Links | None = None) -> None:
        """`links` may come from a file, and a fault in them is a `ValueError`."""
        self._trained, self._catalog, self._given = trained, catalog, links
        self._linker = _Linker(trained, catalog)
        if links is not None:
            _check(links, len(trained.counts), len(catalog.ids))

    @cached_property
    def links(self) -> Links | None:
        """catalogue x catalogue, with entries in the rows of new items alone. None if there is no such item."""
        if self._given is not None:
            return self._given
        return self._with(None, self._linker, self._catalog, np.arange(len(self._catalog.ids)))

    @cached_property
    def rows(self) -> np.ndarray:
        """The new items that have anything in common with a known one."""
        return np.zeros(0, np.intp) if self.links is None else np.flatnonzero(self.links.cosines.lengths)

    def updated(self, catalog: Catalog, changed: np.ndarray) -> "NewItems":
        """For a catalogue with more items at its end, in which the rows `changed` may be described otherwise.

        Only the new ones among those items are linked again. If a known one is described otherwise, the index of the
        known items is built afresh when it is next needed.
        """
        rows = np.union1d(changed, np.arange(len(self._catalog.ids), len(catalog.ids))).astype(np.intp)
        linker = self._linker
        if not linker.reads(catalog):  # it has gained a column, which may say more than all the others
            linker, rows = _Linker(self._trained, catalog), np.union1d(rows, self.rows)
        elif not linker.holds_for(catalog, changed):
            linker = _Linker(self._trained, catalog)
        updated = NewItems(self._trained, catalog, self._with(self.links, linker, catalog, rows))
        updated._linker = linker
        return updated

    @cached_property
    def scorer(self) -> Scorer:
        """The trained scorer itself, if the catalogue holds nothing that it cannot score."""
        trained, text = self._trained, self._linker.text
        if not len(self.rows) and len(self._catalog.ids) == len(trained.counts):
            return trained.scorer
        input = text.input if text else usual_input(trained.feedback.kind, trained.feedback.weighted)
        return WithNewItems(trained, self._neighbors, input, text.recency if text else None, facts=trained.scorer.facts)

    @property
    def stand_ins(self) -> Csr:
        """items x items: weights that sum to 1, nearest first. An item that the model knows stands for itself."""
        return self._neighbors.stand_ins

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values per trained item as values per catalogue item: a new one gets the mean of its nearest, any other 0."""
        return self._neighbors.spread(values, 0)

    @cached_property
    def _neighbors(self) -> Neighbors:
        width = len(self._catalog.ids)
        none = Csr.empty(width)._replace(width=width)
        return Neighbors(self.links or Links(none, none), len(self._trained.counts))

    def _with(self, links: Links | None, linker: "_Linker", catalog: Catalog, rows: np.ndarray) -> Links | None:
        """`links` for this catalogue, worked out afresh for the new items among `rows`."""
        width, trained = len(catalog.ids), self._trained
        left_to_model = trained.counts > 0
        # A blend would bury them under the members that know nothing of them.
        if all(isinstance(member, TextWeights | Profiles) for member in _members(trained.scorer)):
            left_to_model = left_to_model | trained.described
        rows = rows[~np.append(left_to_model, False).take(rows, mode="clip")]
        parts, source = [], np.full(width, -1)
        if links is not None:
            parts.append(links)
            source[: links.cosines.height] = np.arange(links.cosines.height)
        if len(rows) and (catalog.names is not None or catalog.attributes is not None):
            source[rows] = np.arange(len(rows)) + (0 if links is None else links.cosines.height)
            parts.append(linker.links(catalog, rows))
        if not parts:
            return None
        return Links(*(Csr.stack(list(each)).take(source)._replace(width=width) for each in zip(*parts, strict=True)))


class _Columns(NamedTuple):
    prose: list[str]
    categories: pl.DataFrame  # of the known items, whose numbers set the quantiles


@dataclass(frozen=True, eq=False)
class _Linker:
    """The index of the known items. It takes long to build, so later catalogues share it."""

    trained: Trained
    catalog: Catalog = field(repr=False)

    @cached_property
    def text(self) -> TextWeights | None:
        """What the model `text` learned, if it is part of this one. Its settings and its encoder then hold."""
        waiting = [self.trained.scorer]
        while waiting and not isinstance(waiting[-1], TextWeights):
            waiting += _members(waiting.pop())
        return waiting[-1] if waiting else None  # type: ignore[return-value]

    def reads(self, catalog: Catalog) -> bool:
        """Whether that catalogue has the same columns."""
        return _schema(catalog) == _schema(self.catalog)

    def holds_for(self, catalog: Catalog, changed: np.ndarray) -> bool:
        """Whether the known items among `changed` have kept their words. Prices and dates change too often to count."""
        rows = changed[np.append(self.trained.counts > 0, False).take(changed, mode="clip")]
        before, after = _worded(self.catalog), _worded(catalog)
        return all(old.gather(rows).equals(new.gather(rows)) for old, new in zip(before, after, strict=True))

    def links(self, catalog: Catalog, rows: np.ndarray) -> Links:
        items = self._described(catalog, rows)
        items = items._replace(vectors=self._encoded(items.texts, rows))
        l2 = (self.text or Text()).l2
        return self._index.links(self._index.space.vectors(items), l2, len(catalog.ids), machine.threads())

    @cached_property
    def _index(self) -> Index:
        counts = self.trained.counts
        known = self._described(self.catalog, np.arange(len(counts)))
        return Index.of(
            known._replace(vectors=self.text.encoded if self.text else None), counts, (self.text or Text()).attributes
        )

    @cached_property
    def _columns(self) -> _Columns:
        if self.catalog.attributes is None:
            return _Columns([], pl.DataFrame())
        known = self.catalog.attributes.head(len(self.trained.counts)).filter(self.trained.counts > 0)
        prose = [column.name for column in known if features.is_prose(column)]
        return _Columns(prose, pl.DataFrame([each for each in known.drop(prose) if each.count()]))

    def _described(self, catalog: Catalog, rows: np.ndarray) -> Descriptions:
        prose, categories = self._columns
        table = pl.DataFrame() if catalog.attributes is None else catalog.attributes[rows]
        words = ([] if catalog.names is None else [catalog.names[rows]]) + [table[name] for name in prose]
        return Descriptions(
            features.joined(words) if words else [""] * len(rows),
            Csr.from_scipy(features.hashed(table, categories, HASHES)) if categories.width else None,
        )

    def _encoded(self, texts: list[str], rows: np.ndarray) -> np.ndarray | None:
        """Items that were there in training keep the vectors that they got then."""
        if self.text is None or self.text.encoded is None:
            return None
        stored = self.text.encoded
        added = rows >= len(stored)
        vectors = stored.take(rows, axis=0, mode="clip")
        vectors[added] = 0
        if wanted := [text for text, is_added in zip(texts, added, strict=True) if is_added]:
            found = encoder.encode_if_possible(self.text.encoder, wanted, machine.threads())
            if found is not None and found.shape[1] != stored.shape[1]:
                raise KonomiError(f"The encoder {self.text.encoder} is not the one that was trained with. Train again.")
            vectors[added] = 0 if found is None else found
        return vectors


def _members(scorer: Scorer) -> Iterator[Scorer]:
    for each in fields(scorer):
        value = getattr(scorer, each.name)
        yield from (part for part in (value if type(value) is tuple else [value]) if isinstance(part, Scorer))


def _worded(catalog: Catalog) -> list[pl.Series]:
    columns = [catalog.names, *(() if catalog.attributes is None else catalog.attributes)]
    return [each for each in columns if each is not None and not (each.dtype.is_numeric() or each.dtype.is_temporal())]


def _schema(catalog: Catalog) -> tuple[bool, dict[str, object]]:
    """Numbers are read alike whatever their type."""
    types = {} if catalog.attributes is None else catalog.attributes.schema
    return catalog.names is None, {name: each.is_numeric() or each for name, each in types.items()}


def _check(links: Links, n_trained: int, n_items: int) -> None:
    for matrix in links:
        if (matrix.height, matrix.width) != (n_items, n_items) or matrix.indices.max(initial=0) >= n_trained:
            raise ValueError("the links of its new items do not match its catalogue")
        if len(matrix.scipy().tocoo().tocsr().data) < len(matrix.data):  # converting merges equal cells
            raise ValueError("a new item is linked to one item twice")
    if (links.cosines.data <= 0).any() or links.cosines.lengths[links.cosines.indices].any():
        raise ValueError("its new items are not linked to known items that are like them")
