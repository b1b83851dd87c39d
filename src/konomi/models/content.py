"""Recommending by attributes or text alone."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from konomi.kernels import products
from konomi.kernels.csr import Csr
from konomi.models.base import Model, Recency, Sets
from konomi.models.descriptions import Space
from konomi.models.scorers.base import Shape
from konomi.models.scorers.weights import ItemWeights
from konomi.models.text import descriptions, has_text, nothing_to_read
from konomi.models.training import Context, Input, Training


class Content(Model):
    """Items whose attributes are like those of the user's items. It needs no history of an item.

    An item's score is the summed cosine between its TF-IDF vector and those of the items in the history. Without
    attributes, the terms are the words and character n-grams of names and descriptions. `text` reads both, and is the
    better of the two for new items.
    """

    input: Sets = None
    recency: Recency = None

    def reads(self, train: Training) -> Input:
        return self.input or ("counts" if train.weighted else "liked")

    def described(self, train: Training) -> np.ndarray:
        return train.has_attributes if train.item_features else has_text(train)

    def unsuited(self, train: Training) -> str | None:
        return nothing_to_read(train) or super().unsuited(train)

    def fit(self, train: Training, context: Context) -> "Profiles":
        from sklearn.feature_extraction.text import TfidfTransformer

        items = descriptions(train)
        if items.attributes is None:
            terms = Space.of(items, 0)[1].terms
        else:
            terms = Csr.from_scipy(TfidfTransformer().fit_transform(items.attributes.scipy()))
        return Profiles(self.reads(train), train.liked, self.recency, terms, terms.transpose())


@dataclass(frozen=True, eq=False)
class Profiles(ItemWeights, tag="Profiles"):
    """Item weights W = T Tᵀ, kept as their two halves."""

    terms: Annotated[Csr, Shape("items terms")]
    items: Annotated[Csr, Shape("terms items")]

    def spread(self, history: Csr) -> Csr:
        return products.times_sparse(products.times_sparse(history, self.terms), self.items)

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (self.terms.take(sources).scipy() @ self.terms.take(targets).scipy().T).toarray()
