"""Which items are alike: nearest items, the reasons behind a list, and the item map."""

from typing import NamedTuple

import numpy as np

from konomi.models.queries import Queries
from konomi.models.scorers.base import Scores, at
from konomi.models.training import Features
from konomi.recommender.histories import Histories
from konomi.recommender.ranker import Ranker

NO_ATTRIBUTES = "This model has no item attributes to compare. Give a table of them with --items."


class Reasons(NamedTuple):
    entries: list[np.ndarray]  # per listed item: positions in the history, weightiest first
    exact: bool  # parts of the score itself, not merely similar items


def by_model(ranker: Ranker, items: np.ndarray) -> Scores:
    """These items x all items, in the model's view. One that has none gets the cosine of their users."""
    found = ranker.serving.similar(items)
    return ranker.by_users(items) if found is None else found


def reasons(ranker: Ranker, histories: Histories, one: Queries, items: np.ndarray, most: int = 3) -> Reasons:
    """For each of `items`, the entries of one user's history that speak for it most."""
    history, values = one.matrix.row(0)
    if not (ranker.scorer.personal and len(history) and len(items)):
        return Reasons([history[:0]] * len(items), True)
    parts = ranker.serving.contributions(one, items)
    exact = parts is not None
    if parts is None:
        liked = values >= np.float32(histories.feedback.liked)
        if (alike := ranker.serving.alike(items, history)) is None:
            alike = at(ranker.by_users(items), np.arange(len(items))[:, None], history)
        parts = alike * (liked | ~liked.any())
    order = np.argsort(-parts, axis=1, kind="stable")[:, :most]
    return Reasons([best[row[best] > 0] for row, best in zip(parts, order, strict=True)], exact)


def model_map(ranker: Ranker, items: np.ndarray) -> np.ndarray:
    """These items in two dimensions, from the model's factors or else from its similarities among them."""
    vectors = ranker.serving.vectors()
    if vectors is not None:
        return plane(vectors[items])
    runs = np.array_split(items, len(items) // 128 + 1)
    alike = np.concatenate([at(by_model(ranker, run), np.arange(len(run))[:, None], items) for run in runs])
    np.fill_diagonal(alike, 0)
    return plane(alike + alike.T)


def attribute_map(features: Features, items: np.ndarray) -> np.ndarray:
    rows = features.matrix.take(items)
    vectors = rows.scipy()[:, np.unique(rows.indices)].astype(np.float64)
    if vectors.shape[1] <= len(items):
        return plane(vectors.toarray())
    # With more attributes than items, the roots of their dot products have the same angles in less room.
    squares, directions = np.linalg.eigh((vectors @ vectors.T).toarray())
    return plane(directions * np.sqrt(squares.clip(0)) * (rows.lengths > 0)[:, None])


def plane(vectors: np.ndarray) -> np.ndarray:
    """The first two principal components of the vectors' directions, so that nearness means a high cosine."""
    from scipy.linalg import eigh

    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    centred = vectors / np.where(lengths > 0, lengths, 1)
    centred = np.pad(centred - centred.mean(axis=0), [(0, 0), (0, max(0, 2 - vectors.shape[1]))])
    if centred.shape[1] > max(len(centred), 2):
        # The same distances, in fewer columns.
        centred = np.transpose(np.linalg.qr(np.pad(centred, [(0, 1), (0, 0)]).T, mode="r"))[:-1]
    width = centred.shape[1]
    points = centred @ eigh(centred.T @ centred, subset_by_index=[width - 2, width - 1])[1][:, ::-1]
    return (points * np.where((points**3).sum(axis=0) < 0, -1, 1)).astype(np.float32)  # an axis's sign is arbitrary
