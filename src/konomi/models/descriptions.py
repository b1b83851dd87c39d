"""Items as their words, character n-grams and attributes: TF-IDF vectors whose dot product is a cosine."""

import unicodedata
from typing import NamedTuple

import numpy as np

from konomi.kernels.csr import Csr

HASHES = 2**30  # terms are numbered by their hashes, which at this width seldom meet

# How much of a text is read, in characters. Each gives two n-grams, and a description's start says most.
WORDS_READ, CHARACTERS_READ = 1000, 200


class Descriptions(NamedTuple):
    """What is known of some items without any rows. Each part has a row per item."""

    texts: list[str]  # "" where there is none
    attributes: Csr | None = None  # columns are any numbers that stand for categories; they ascend within a row
    vectors: np.ndarray | None = None  # from a sentence encoder; zeros where there is none

    def take(self, rows: np.ndarray) -> "Descriptions":
        return Descriptions(
            [self.texts[row] for row in rows.tolist()],
            None if self.attributes is None else self.attributes.take(rows),
            None if self.vectors is None else self.vectors[rows],
        )


class Vectors(NamedTuple):
    """Rows of unit length or none, in a sparse and a dense part."""

    terms: Csr
    dense: np.ndarray  # no columns without an encoder

    def take(self, rows: np.ndarray) -> "Vectors":
        return Vectors(self.terms.take(rows), self.dense[rows])


class Vocabulary(NamedTuple):
    """The terms of one kind that the known items have."""

    terms: np.ndarray  # ascending
    idf: np.ndarray  # per term, and last for any other

    @classmethod
    def of(cls, counts: Csr) -> "Vocabulary":
        terms, holders = np.unique(counts.indices, return_counts=True)
        return cls(terms, (1 + np.log((1 + counts.height) / (1 + np.append(holders, 0)))).astype(np.float32))

    def weighed(self, counts: Csr) -> Csr:
        """TF-IDF rows of unit length. A term that no known item has counts towards the length, and is then dropped."""
        places = np.searchsorted(self.terms, counts.indices).astype(np.int32)
        known = np.append(self.terms, -1)[places] == counts.indices
        values = np.log1p(counts.data) * self.idf[np.where(known, places, -1)]
        values /= np.sqrt(counts.row_sums(values**2), dtype=np.float32)[counts.rows]
        return Csr(counts.indptr, places, values, len(self.terms)).where(known)


class Space(NamedTuple):
    """Turns descriptions into vectors. Two items' cosine is the weighted mean of those of the parts that they have.

    The parts are words and pairs of words; pairs and triples of characters, which need no spaces between words;
    attributes; and an encoder's vectors.
    """

    vocabularies: list[Vocabulary]
    attributes: float  # the weight of that part; each other has 1
    centre: np.ndarray  # of the encoder's vectors, since some encoders put all texts close together

    @classmethod
    def of(cls, known: Descriptions, attributes: float) -> "tuple[Space, Vectors]":
        """The space that these items span, and their vectors in it."""
        counts, dense = _counts(known), _dense(known)
        centre = dense.sum(axis=0) / np.float32(max(dense.any(axis=1).sum(), 1))
        space = cls([Vocabulary.of(part) for part in counts], attributes, centre)
        return space, space._vectors(counts, dense)

    def vectors(self, items: Descriptions) -> Vectors:
        return self._vectors(_counts(items), _dense(items))

    def _vectors(self, counts: list[Csr], dense: np.ndarray) -> Vectors:
        from scipy import sparse

        dense = (dense - self.centre) * dense.any(axis=1, keepdims=True)
        lengths = np.linalg.norm(dense, axis=1)
        total, parts = (lengths > 0).astype(np.float32), []
        for vocabulary, part, weight in zip(self.vocabularies, counts, (1, 1, self.attributes), strict=True):
            parts.append(vocabulary.weighed(part).scipy() * np.float32(np.sqrt(weight)))
            total += np.float32(weight) * (part.lengths > 0)
        scale = np.divide(1, np.sqrt(total), out=np.zeros_like(total), where=total > 0)
        terms = Csr.from_scipy(sparse.hstack(parts, format="csr"))
        dense *= np.divide(scale, lengths, out=np.zeros_like(scale), where=lengths > 0)[:, None]
        return Vectors(terms.holding(terms.data * scale[terms.rows]), dense)


def folded(text: str) -> str:
    """The start of a text, with case, character width and spacing evened out."""
    return " ".join(unicodedata.normalize("NFKC", text[:WORDS_READ]).casefold().split())


def _counts(items: Descriptions) -> list[Csr]:
    from sklearn.feature_extraction.text import HashingVectorizer

    def hashed(texts: list[str], analyzer: str, lengths: tuple[int, int]) -> Csr:
        plainly = {"lowercase": False, "alternate_sign": False, "norm": None, "dtype": np.float32}
        counter = HashingVectorizer(analyzer=analyzer, ngram_range=lengths, n_features=HASHES, **plainly)
        return Csr.from_scipy(counter.transform(texts))

    texts = [folded(text) for text in items.texts]
    padded = [f" {text[:CHARACTERS_READ]} " if text else "" for text in texts]
    attributes = Csr.empty(len(texts)) if items.attributes is None else items.attributes.holding(1)
    return [hashed(texts, "word", (1, 2)), hashed(padded, "char", (2, 3)), attributes]


def _dense(items: Descriptions) -> np.ndarray:
    return np.zeros((len(items.texts), 0), np.float32) if items.vectors is None else items.vectors
