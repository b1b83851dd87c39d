"""What makes two items alike whatever the model: their names, their attributes and who takes them.

Each is a matrix with a unit or empty row per item and ascending columns, so that a dot product is a cosine.
"""

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.data.features import encode
from konomi.kernels.csr import Csr, merge
from konomi.models import Training

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[{_UNSPACED}]+|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+"
_LONGEST_NAME = 200  # characters; what follows is a description
_RARE = 5  # names. A rarer word weighs no more, or one odd colour would hide what the item is.
_EVERYWHERE = 0.9  # a word in a larger share of the names, as in "Item 7", tells nothing
_AUDIENCE = 64


def of_names(names: pl.Series) -> Csr:
    """A word's square is its inverse document frequency. In scripts without spaces, each two characters are a word."""
    # Names share most of what stands between their spaces, so each such piece is read once.
    pieces = names.str.head(_LONGEST_NAME).fill_null("").str.split(" ")
    owners = np.repeat(np.arange(len(names), dtype=np.int32), pieces.list.len().to_numpy())
    distinct = (flat := pieces.explode(empty_as_null=False)).unique()
    found = _words(distinct).take(ids.positions(distinct, flat))
    shape = len(names), found.width
    matrix = merge(np.repeat(owners, found.lengths), found.indices, found.data, None, shape, add=False)[0]
    named, uses = max(names.count(), _RARE), matrix.column_sums()[matrix.indices]
    weights = np.sqrt(1 + np.log(named / np.maximum(uses, _RARE)))
    return _unit(matrix.holding(weights).where(uses <= _EVERYWHERE * named))


def of_attributes(attributes: pl.DataFrame) -> Csr | None:
    """Their categories and tags, and the range that each number is in."""
    if (encoded := encode(attributes)) is None:
        return None
    matrix = Csr.from_scipy(encoded.matrix)
    return _unit(matrix.where(~encoded.numeric[matrix.indices]))


def of_users(train: Training) -> Csr:
    """Each item's first 64 users in one shuffled order of all. That bounds the cost, and keeps most of the overlap."""
    holders = train.matrix.take(np.random.default_rng(0).permutation(train.n_users)).transpose()
    first = np.arange(len(holders.data)) - holders.indptr[holders.rows] < _AUDIENCE
    return _unit(holders.where(first).holding(1))


def together(views: list[Csr], n_items: int) -> Csr:
    """Side by side, so that a dot product is the mean of the views' cosines."""
    from scipy import sparse

    both = sparse.hstack([padded(view, n_items).scipy() for view in views], format="csr")
    return Csr.from_scipy(both / np.sqrt(len(views)))


def padded(matrix: Csr, height: int) -> Csr:
    """With empty rows added."""
    return matrix._replace(indptr=np.pad(matrix.indptr, (0, height - matrix.height), "edge"))


def _words(texts: pl.Series) -> Csr:
    """texts x the words in them, in alphabetical order."""
    word = pl.col("word")
    words = texts.str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD).to_frame("word").with_row_index("row")
    words = words.explode("word", empty_as_null=True).drop_nulls()
    runs = word.str.contains(rf"^[{_UNSPACED}]{{3}}")
    pairs = words.filter(runs).with_columns(at=pl.int_ranges(word.str.len_chars() - 1))
    pairs = pairs.explode("at", empty_as_null=True).select("row", word.str.slice(pl.col("at"), 2))
    words = pl.concat([words.filter(~runs), pairs])
    columns = words["word"].rank("dense").to_numpy().astype(np.int32) - 1
    shape = len(texts), int(columns.max(initial=-1)) + 1
    return merge(words["row"].to_numpy(), columns, np.ones(len(columns)), None, shape, add=False)[0]


def _unit(matrix: Csr) -> Csr:
    return matrix.holding(matrix.data / np.sqrt(matrix.row_sums(matrix.data**2))[matrix.rows])
