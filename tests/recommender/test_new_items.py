"""Any trained model serves items that have no rows."""

import functools
from dataclasses import replace

import made_up
import made_up_shop as shop
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import konomi
from konomi.data.events import Events
from konomi.kernels.csr import Csr
from konomi.models import REGISTRY, encoder, local_ridge, parse
from konomi.models.blend import TRAITS
from konomi.recommender import prepare
from konomi.recommender.catalog import Catalog
from konomi.recommender.histories import Feedback
from konomi.recommender.new_items import Links, NewItems, Trained

KNOWN, NOTHING = shop.NEW[0], np.zeros(0, int)
BLEND = f"blend:members=[ease:l2=5|text:l2=1],weights=[{'|'.join(['0.5', '0.1'] * (4 + TRAITS))}]"
CASES = [("events", BLEND)] + [
    (kind, name)
    for name, model in REGISTRY.items()
    for kind in model.kinds[-1:]
    if not parse(name).unsuited(made_up.training(shop.log(shop.items(), kind), repeats=True))
]


def catalog(table):
    return Catalog(table["item_id"], table["name"], table.drop("item_id", "name") if table.width > 2 else None)


@functools.cache
def fitted(spec, kind="events"):
    return fit(spec, shop.items().head(KNOWN), kind)


def fit(spec, described, kind="events"):
    """The model, and its users' histories over the whole shop."""
    model, log = parse(spec), shop.log(described, kind)
    train = prepare.training(log, (1, 5), 4 if kind == "ratings" else 0, repeats=True)
    ranker = made_up.fit(model.with_settings(epochs=5) if hasattr(model, "epochs") else model, train)
    columns = train.matrix.transpose().scipy()
    learned = ranker.scorer, ranker.counts, ranker.described, ranker.estimates, Feedback.of(train)
    trained = Trained(*learned, lambda items: Csr.from_scipy(columns[items] @ columns.T))
    return trained, replace(train.queries, matrix=train.matrix._replace(width=32))


def dense(scores, rows):
    if isinstance(scores, Csr):
        return np.where(made_up.dense(scores.holding(1)), made_up.dense(scores), np.nan)
    return np.broadcast_to(scores, (rows, scores.shape[-1]))


def visitors(queries, items):
    """Someone new for each of these items, who has had only that."""
    one = np.ones(len(items), np.float32)
    events = Events.of(np.arange(len(items)), len(items), np.array(items, np.int32), 5 * one, queries.times[: len(one)])
    return queries.take(np.full(len(items), -1)).plus(events, add=False)


@pytest.mark.parametrize(("kind", "spec"), CASES)
def test_every_model_keeps_its_own_scores_and_ranks_new_items_by_the_history(kind, spec):
    trained, queries = fitted(spec, kind)
    scorer = NewItems(trained, catalog(shop.items())).scorer
    scores = dense(scorer.score(queries), 80)
    own = dense(trained.scorer.score(replace(queries, matrix=queries.matrix._replace(width=KNOWN))), 80)
    assert_array_equal(scores[:, :KNOWN], own)
    if spec not in ("text", "random"):
        assert (np.nanmax(scores[:, KNOWN:], axis=1) <= np.nanmax(own, axis=1).clip(0) + 1e-5).all()
    if scorer.personal and not trained.estimates:
        assert_array_equal(np.nanargmax(scores[:, KNOWN:], axis=1), np.arange(80) % shop.PATTERNS)
    one = dense(scorer.score_allowed(queries.take(np.array([7])), 10, np.ones(32, bool), Csr.empty(1)), 1)
    assert_allclose(one[0], scores[7], rtol=1e-3, atol=1e-4)
    assert dense(scorer.score(visitors(queries, shop.NEW)), 4).shape == (4, 32)
    assert dense(scorer.similar(np.array([0, 31, 5], np.int32)), 3).shape == (3, 32)


@pytest.mark.parametrize("spec", ["ease:l2=20", "ials:factors=4", "item-knn", BLEND])
def test_new_items_are_neither_absent_from_lists_nor_all_over_them(spec):
    trained, queries = fitted(spec)
    scores = np.nan_to_num(dense(NewItems(trained, catalog(shop.items())).scorer.score(queries), 80), nan=-np.inf)
    scores[queries.matrix.rows, queries.matrix.indices] = -np.inf
    listed = np.argsort(-scores, axis=1)[:, :10] >= KNOWN
    assert listed.any(axis=1).mean() > 0.5
    assert listed.mean() < 0.25


@pytest.mark.parametrize("spec", ["ease:l2=20", "ials:factors=4", "user-knn", "next-item"])
@pytest.mark.parametrize("language", shop.WORDS)
def test_a_new_item_has_neighbours_is_one_and_speaks_in_a_history(spec, language):
    trained, queries = fitted(spec)
    scorer = NewItems(trained, catalog(shop.items(language))).scorer
    assert_array_equal(np.nanargmax(dense(scorer.score(visitors(queries, shop.NEW)), 4), axis=1) % 4, np.arange(4))
    alike = dense(scorer.similar(np.arange(32, dtype=np.int32)), 32)
    assert_array_equal(np.nanargmax(alike[KNOWN:, :KNOWN], axis=1) % 4, np.arange(4))
    assert_array_equal(np.nanargmax(alike[:KNOWN, KNOWN:], axis=1), np.arange(KNOWN) % 4)


def test_a_new_item_is_estimated_from_its_neighbours_and_overrules_no_rating():
    trained, queries = fitted("item-knn", "ratings")
    new = NewItems(trained, catalog(shop.items()))
    pairs = Csr.of(np.full(80, 2), np.tile([3, 31], 80), np.ones(160), 32)
    ratings = new.scorer.estimate(queries, pairs, None).reshape(80, 2)
    scores, (near, weights) = trained.scorer.score(new.scorer.known(queries)), new.stand_ins.row(31)
    assert_allclose(ratings, np.column_stack([scores[:, 3], scores[:, near] @ weights]), atol=1e-4)

    events = Events.of(np.zeros(2, int), 1, np.array([near[0], 31], np.int32), np.float32([1, 5]), np.array([1, 2]))
    seen = new.scorer.known(queries.take(np.array([-1])).plus(events, add=False)).matrix
    assert dict(zip(*seen.row(0), strict=True)) == {near[0]: 1} | dict.fromkeys(near[1:], 5)


def test_attributes_and_descriptions_link_an_item_and_one_with_nothing_in_common_is_left_out():
    table = shop.items().with_columns(description="name", name=pl.lit(None, pl.String))
    by_price = table.with_columns(description=pl.lit(None, pl.String), price=pl.col("item_id") % 4 * 10.0)
    for described in (table, by_price):
        odd = pl.DataFrame({"item_id": [32, 33], "name": [None, "ღღღ"]})
        new = NewItems(fitted("item-knn")[0], catalog(pl.concat([described, odd], how="diagonal")))
        assert_array_equal(new.rows, shop.NEW)
        assert all((new.stand_ins.row(item)[0] % 4 == item % 4).all() for item in shop.NEW)
        assert not new.stand_ins.lengths[32:].any()


def test_adding_items_one_by_one_builds_one_index_and_gives_the_same_links(monkeypatch):
    trained, built, build = fitted("item-knn")[0], [], local_ridge.Index.of
    expected = NewItems(trained, catalog(shop.items())).links
    monkeypatch.setattr(local_ridge.Index, "of", lambda *given: built.append(1) or build(*given))
    new = NewItems(trained, catalog(shop.items().head(KNOWN)))
    assert new.scorer is trained.scorer and new.links is None and not built
    misnamed = shop.items().with_columns(pl.col("name").replace("paisley card", "woodland mug"))
    for size in range(KNOWN + 1, 33):
        new = new.updated(catalog(misnamed.head(size)), NOTHING)
    new = new.updated(catalog(shop.items()), np.array([31]))
    assert len(built) == 1
    for found, wanted in zip(new.links, expected, strict=True):
        assert_allclose(made_up.dense(found), made_up.dense(wanted), atol=1e-6)


def test_a_model_that_reads_descriptions_keeps_its_new_items_and_a_mixed_blend_does_not():
    whole = catalog(shop.items())
    assert NewItems(fit("text", shop.items())[0], whole).links is None
    assert_array_equal(NewItems(fit(BLEND, shop.items())[0], whole).rows, shop.NEW)


def test_stored_links_are_checked_and_spare_the_index(monkeypatch):
    trained, queries = fitted("item-knn")
    first = NewItems(trained, whole := catalog(shop.items()))
    cosines, weights = first.links
    monkeypatch.setattr(local_ridge.Index, "of", None)
    again = NewItems(trained, whole, first.links)
    assert_array_equal(*(dense(each.scorer.score(queries), 80) for each in (first, again)))
    for faulty in (cosines._replace(indices=cosines.indices + 4), cosines.holding(0), cosines.take(np.arange(31))):
        with pytest.raises(ValueError, match="new items"):
            NewItems(trained, whole, Links(faulty, weights))


def test_an_item_added_to_a_saved_model_is_read_by_its_encoder_and_opening_it_is_not(tmp_path, monkeypatch):
    model = konomi.train(shop.log(shop.synonyms().head(KNOWN)), f"text:encoder={shop.small_encoder()}")
    model.save(tmp_path / "model")
    with monkeypatch.context() as patched:
        patched.setattr(encoder, "_load", None)
        opened = konomi.load_model(tmp_path / "model")
        assert opened.recommend().equals(model.recommend())
    trained = fitted("text")[0]._replace(scorer=opened.ranker.scorer)
    new = NewItems(trained, catalog(shop.synonyms()))
    assert [new.stand_ins.row(item)[0][0] % 4 for item in shop.NEW] == [0, 1, 2, 3]
