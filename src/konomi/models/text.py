"""Recommending by what items are called and how they are described."""

from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np

from konomi.errors import KonomiError, to_install
from konomi.kernels.csr import Csr
from konomi.models import encoder as encoders
from konomi.models.base import Model, Recency, Search, Sets, setting
from konomi.models.descriptions import CHARACTERS_READ, Descriptions
from konomi.models.local_ridge import HOLDERS, NEIGHBORS, Index
from konomi.models.scorers.base import Shape
from konomi.models.scorers.weights import SparseWeights
from konomi.models.training import Context, Input, Training

_MOST_ENCODED = 20_000  # texts that an encoder reads unasked: two or three minutes of one core, for short ones
_SCRATCH = 35_000  # bytes for each item that is being linked
_DIMENSIONS = 384  # of the default encoder


class Text(Model):
    """Learns from an item's name, description and attributes who will take it. It needs no history of the item.

    Kernel ridge regression on each item's 40 nearest items with rows: score = x (K + l2 I)⁻¹ k, with x the history
    among those. The kernel is (c + c²) / 2, with c the mean cosine of the TF-IDF of words, of character n-grams and of
    attributes, and of a sentence encoder's vectors if there is one. When it is tuned and the extra `text` is
    installed, it takes the multilingual encoder, for up to 20,000 texts.
    """

    l2: Annotated[float, Search(0.2, 5)] = setting(1.0, "The penalty on large weights.", gt=0)
    attributes: Annotated[float, Search(0.2, 20, needs="attributes", early=True)] = setting(
        1.0, "The weight of attributes, where words, characters and the encoder have 1 each.", ge=0
    )
    encoder: str = setting(
        "none",
        "A sentence encoder: multilingual, a model's name on Hugging Face, a folder, or none. It needs the extra text.",
        min_length=1,
    )
    input: Sets = None
    recency: Recency = None

    def reads(self, train: Training) -> Input:
        return self.input or usual_input(train.kind, train.weighted)

    def described(self, train: Training) -> np.ndarray:
        return has_text(train) | train.has_attributes

    def unsuited(self, train: Training) -> str | None:
        if self.encoder not in ("none", encoders.DEFAULT) and not encoders.installed():
            return f"needs the text extra for its encoder; {to_install('text')}"
        return nothing_to_read(train) or super().unsuited(train)

    def initial_settings(self, train: Training, for_ratings: bool) -> Self:
        start = super().initial_settings(train, for_ratings)
        affordable = 0 < has_text(train).sum() <= _MOST_ENCODED
        if "encoder" not in self.model_fields_set and affordable and encoders.installed():
            return start.with_settings(encoder=encoders.DEFAULT)
        return start

    def work(self, train: Training) -> float:
        """Without the encoder's reading of the texts, which is done once however many fits there are."""
        per_item = 40_000 + _terms(train) * (min(HOLDERS, train.n_items) + NEIGHBORS**2)
        if self.encoder != "none":
            per_item += _DIMENSIONS * (500 + train.n_items / 20)
        return train.n_items * per_item

    def memory(self, train: Training) -> int:
        per_item = 28 * _terms(train) + 20 * NEIGHBORS + (0 if self.encoder == "none" else 20 * _DIMENSIONS)
        return int(train.n_items * per_item) + _SCRATCH * min(train.n_items, 512)

    def fit(self, train: Training, context: Context) -> "TextWeights":
        catalogue = descriptions(train)
        if self.encoder != "none" and train.item_texts:
            catalogue = catalogue._replace(vectors=self._encoded(catalogue.texts, context.threads))
        index = Index.of(catalogue, train.counts, self.attributes)
        parts = [index.own_links(self.l2, train.n_items, context.threads).weights]
        if len(new := np.flatnonzero(train.counts == 0)):
            vectors = index.space.vectors(catalogue.take(new))
            parts.append(index.links(vectors, self.l2, train.n_items, context.threads).weights)
        weights = Csr.stack(parts).take(np.argsort(np.concatenate([index.items, new]))).transpose()
        encoder = "none" if catalogue.vectors is None else self.encoder
        return TextWeights(
            self.reads(train),
            train.liked,
            self.recency,
            weights,
            l2=self.l2,
            attributes=self.attributes,
            encoder=encoder,
            encoded=catalogue.vectors,
            facts={} if self.encoder == "none" else {"encoder": encoder},
        )

    def _encoded(self, texts: list[str], threads: int) -> np.ndarray | None:
        if self.encoder == encoders.DEFAULT:  # tuning picks it unasked, so its absence must not end a run
            return encoders.encode_if_possible(self.encoder, texts, threads)
        try:
            return encoders.encode(self.encoder, texts, threads)
        except KonomiError as error:
            raise KonomiError(f"{error}; give a folder that holds one, or encoder=none") from error


@dataclass(frozen=True, eq=False)
class TextWeights(SparseWeights, tag="TextWeights"):
    """The weights, and what it takes to work out those of an item that is added later."""

    l2: float = field(kw_only=True)
    attributes: float = field(kw_only=True)
    encoder: str = field(kw_only=True)
    encoded: Annotated[np.ndarray | None, Shape("items dimensions")] = field(kw_only=True)

    def __post_init__(self) -> None:
        if self.l2 <= 0 or self.attributes < 0:
            raise ValueError("a penalty or weight is out of range")


def usual_input(kind: str, weighted: bool) -> Input:
    if weighted:
        return "counts"
    return "liked" if kind == "ratings" else "presence"


def descriptions(train: Training) -> Descriptions:
    """The texts, and the attributes as categories. Numbers are among those, by quantile."""
    texts = train.item_texts() if train.item_texts else [""] * train.n_items
    if train.item_features is None:
        return Descriptions(texts)
    matrix, _, numeric = train.item_features
    return Descriptions(texts, matrix.where(~numeric[matrix.indices]))


def nothing_to_read(train: Training) -> str | None:
    if train.item_texts or train.item_features:
        return None
    return "needs item attributes, names or descriptions; give a table with --items, or --name-column"


def has_text(train: Training) -> np.ndarray:
    return train.derived(_lengths) > 0


def _lengths(train: Training) -> np.ndarray:
    """Per item: the characters in its text."""
    return np.array([len(text) for text in train.item_texts()]) if train.item_texts else np.zeros(train.n_items, int)


def _terms(train: Training) -> float:
    """About how many terms an item has."""
    attributes = len(train.item_features.matrix.data) / train.n_items if train.item_features else 0
    return attributes + 2.3 * float(train.derived(_lengths).clip(max=CHARACTERS_READ).mean())
