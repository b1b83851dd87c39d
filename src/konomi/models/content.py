"""Recommending by attributes or text alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from konomi.kernels import candidates as few
from konomi.kernels import products, topk
from konomi.kernels.csr import Csr, group
from konomi.models.base import Model, Recency, Sets
from konomi.models.descriptions import Space
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scores, Shape
from konomi.models.scorers.index import is_wide
from konomi.models.scorers.weights import ItemWeights
from konomi.models.text import descriptions, has_text, nothing_to_read
from konomi.models.training import Context, Input, Training


class Content(Model):
    """Items whose attributes are like those of the user's items. It needs no history of an item.

    An item's score is the summed cosine between its TF-IDF vector and those of the items in the history. Without
    attributes, the terms are the words and character n-grams of names and descriptions. `text` reads both, and is the
    better of the two for new items.
    """

    scoring_settings = ("recency",)

    input: Sets = None
    recency: Recency = None

    def reads(self, train: Training) -> Input:
        return self.input or ("counts" if train.weighted else "liked")

    def described(self, train: Training) -> np.ndarray:
        return train.has_attributes if train.item_features else has_text(train)

    def unsuited(self, train: Training) -> str | None:
        return nothing_to_read(train) or super().unsuited(train)

    def memory(self, train: Training) -> int:
        return 45 * len(train.item_features.matrix.data) if train.item_features else 0

    def fit(self, train: Training, context: Context) -> "Profiles":
        from sklearn.feature_extraction.text import TfidfTransformer

        items = descriptions(train)
        if items.attributes is None:
            terms = Space.of(items, 0)[1].terms
        else:
            terms = Csr.from_scipy(TfidfTransformer().fit_transform(items.attributes.scipy()))
        return Profiles(self.reads(train), train.liked, self.recency, terms, terms.transpose(), train.counts)


class _Kinds(NamedTuple):
    """Items with the very same terms, as attributes make many."""

    by_term: Csr  # terms x kinds
    items: Csr  # kinds x items, the most popular first
    ties: np.ndarray  # per item: its place by popularity


@dataclass(frozen=True, eq=False)
class Profiles(ItemWeights, tag="Profiles"):
    """Item weights W = T Tᵀ, kept as their two halves."""

    terms: Annotated[Csr, Shape("items terms")]
    items: Annotated[Csr, Shape("terms items")]
    counts: Annotated[np.ndarray | None, Shape("items", "int32")] = None  # training rows, which break ties

    @property
    def selective(self) -> bool:
        return is_wide(self.terms.height) and self.counts is not None

    @property
    def dense(self) -> bool:
        return not self.selective or is_wide(self._kinds.items.height)

    def score_candidates(self, block: Queries, candidates: Csr) -> np.ndarray:
        return few.row_dots(products.times_sparse(self.history(block), self.terms), self.terms, candidates)

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        if not self.selective:
            return self.score(block)
        kinds = self._kinds
        scores = products.times_sparse(products.times_sparse(self.history(block), self.terms), kinds.by_term)
        return topk.from_groups(scores, kinds.items, k, banned, allowed, kinds.ties).sparse(len(allowed))

    def spread(self, history: Csr) -> Csr:
        return products.times_sparse(products.times_sparse(history, self.terms), self.items)

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (self.terms.take(sources).scipy() @ self.terms.take(targets).scipy().T).toarray()

    @cached_property
    def _kinds(self) -> _Kinds:
        assert self.counts is not None
        terms, by_popularity = self.terms, topk.descending(self.counts)
        # Two different rows all but never have the same float64 product with a random vector.
        prints = terms.row_sums(terms.data * np.random.default_rng(0).random(terms.width)[terms.indices])
        _, examples, kinds = np.unique(prints, return_index=True, return_inverse=True)
        starts, items = group(kinds.astype(np.int32), len(examples), by_popularity)
        ties = np.empty_like(by_popularity)
        ties[by_popularity] = np.arange(len(ties))
        members = Csr(starts, items, np.ones(len(items), np.float32), terms.height)
        return _Kinds(terms.take(examples).transpose(), members, ties)
