"""On a wide catalogue, lists come from a few candidates. Here a small one is declared wide, to compare both ways."""

import functools
from dataclasses import replace

import made_up
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import cells, rngs, sparse, widths
from numpy.testing import assert_allclose, assert_array_equal

import konomi
from konomi.kernels import candidates, pruning, topk
from konomi.kernels.csr import Csr
from konomi.models import Scorer, parse
from konomi.models.scorers import index
from konomi.models.scorers.ensemble import Ensemble
from konomi.models.scorers.transformer import Transformer
from konomi.models.tree_blend import TreeBlend
from konomi.recommender.rules import Rules

N_ITEMS, USERS = 3000, np.arange(0, 1500, 10, dtype=np.int32)
WEIGHTS = [0.5, 0.1, 1, 0, 0.3, 0, 0.5, -0.1, 0.2, 0, 0.2, 0, 0.1, 0, 0.3, 0.1, 0.3, 0, 0.5, 0.1, 0.1, 0, 0, 0, 0, 0]
MEMBERS = "ials:factors=12,epochs=3", "item-knn:k=50,input=liked", "ease:max_items=300", "content:recency=5"
BLEND = f"blend:members=[{'|'.join(MEMBERS)}],weights=[{'|'.join(map(str, WEIGHTS))}]"
EXACT = [*MEMBERS, "popular", "trending", "mf:epochs=3,min_item_count=1", "bpr:epochs=3", "bayes-fm:epochs=5"]
FILTERS = {"none": None, "half": np.arange(N_ITEMS) % 2 == 0, "narrow": np.arange(N_ITEMS) % 100 == 0}


@functools.cache
def rows():
    return made_up.training(konomi.generate(1500, N_ITEMS, 40_000))


@functools.cache
def fitted(spec):
    if spec == "trees":
        return made_up.fit(TreeBlend.of(tuple(map(parse, MEMBERS)), (1, 0.5, 0.5, 0)), rows())
    return made_up.fit(parse(spec), rows())


@pytest.fixture
def widen(monkeypatch):
    monkeypatch.setattr(index, "_SEGMENT", 512)
    return lambda: monkeypatch.setattr(index, "WIDE", 1000)


def lists(ranker, k=10, allowed=None, users=USERS, threads=1):
    allowed = None if allowed is None else allowed[: rows().n_items]
    return ranker.lists(rows().queries.take, users, k, Rules(allowed), threads)


@pytest.mark.parametrize("passing", FILTERS)
@pytest.mark.parametrize("spec", [*EXACT, "trees"])
def test_one_models_lists_are_those_of_a_full_scan(spec, passing, widen):
    exact = lists(fitted(spec), allowed=FILTERS[passing])
    widen()
    found = lists(fitted(spec), allowed=FILTERS[passing])
    assert not fitted(spec).scorer.dense
    assert_array_equal(found.own, exact.own)
    assert_allclose(found.scores, exact.scores, rtol=1e-4, atol=1e-6)
    assert (found.items == exact.items).mean() > 0.99  # but for scores that differ only by rounding


@pytest.mark.parametrize("passing", FILTERS)
def test_a_blend_gives_nearly_all_of_the_exact_lists_items_at_their_exact_scores(passing, widen):
    exact = lists(fitted(BLEND), allowed=FILTERS[passing])
    widen()
    found = lists(fitted(BLEND), allowed=FILTERS[passing])
    same = found.items[:, :, None] == exact.items[:, None]
    assert (found.own == 10).all() and same.any(axis=2).mean() >= 0.95
    row, ours, theirs = same.nonzero()
    assert_allclose(found.scores[row, ours], exact.scores[row, theirs], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("spec", [MEMBERS[0], "popular", BLEND, "trees"])
def test_a_list_is_the_same_alone_and_among_others_at_any_thread_count(spec, widen):
    widen()
    everyone = lists(fitted(spec), users=np.arange(1500, dtype=np.int32), threads=3)
    for user in USERS[:20]:
        alone = lists(fitted(spec), users=np.array([user]))
        assert_array_equal(alone.items[0], everyone.items[user])
        assert_array_equal(alone.scores[0], everyone.scores[user])


@pytest.mark.parametrize("spec", [BLEND, "trees"])
def test_no_member_with_an_index_scores_the_whole_catalogue(spec, widen, monkeypatch):
    scorer = fitted(spec).scorer
    widen()
    assert isinstance(scorer, Ensemble)
    assert [member.selective for member in scorer.members] == [True, False, True, True]
    for member in scorer.members:
        if member.selective:
            monkeypatch.setattr(type(member), "score", None)
    assert (lists(fitted(spec)).own == 10).all()


@pytest.mark.parametrize("spec", [*MEMBERS, "popular", BLEND])
def test_likeness_between_a_few_items_is_that_among_all(spec):
    scorer, items, others = fitted(spec).scorer, np.argsort(-rows().counts)[:20], np.arange(0, rows().n_items, 7)
    found, expected = scorer.alike(items, others), Scorer.alike(scorer, items, others)
    assert found is expected is None or np.allclose(found, expected, atol=1e-5)


def test_a_transformer_finds_its_best_through_the_index(widen):
    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    rng, n_items = np.random.default_rng(0), rows().n_items
    scorer = Transformer(normal(n_items, 8), normal(1, 6, 8, 8), normal(1, 8), normal(1, 2, 5), normal(8), normal(8))
    ranker = replace(fitted("popular"), scorer=scorer)
    exact = lists(ranker)
    widen()
    assert scorer.selective
    assert_allclose(lists(ranker).scores, exact.scores, rtol=1e-4)


def test_a_blend_finds_items_that_it_knows_only_by_their_attributes(widen):
    widen()
    new = rows().counts == 0
    found = lists(fitted(BLEND), allowed=new)
    assert new.sum() > 10 and (found.own == 10).all() and new[found.items].all()


def test_a_saved_wide_model_gives_the_same_lists(widen, tmp_path):
    widen()
    model = konomi.train(konomi.generate(300, N_ITEMS, 9000, kind="events"), BLEND)
    model.save(tmp_path / "wide.konomi")
    assert konomi.load_model(tmp_path / "wide.konomi").recommend().equals(model.recommend())


@given(rngs, st.sampled_from([1, 63, 64, 65, 700]), st.sampled_from([1, 5, 20]), st.sampled_from([1, 7, 1000]))
def test_the_index_equals_a_full_sort(rng, n_items, factors, k):
    """Whole numbers, so that sums are exact and many tie; with a long tail, an offset and a constant column."""
    vectors = (rng.integers(-3, 4, (n_items, factors)) * rng.geometric(0.5, (n_items, 1)) + 2).astype(np.float32)
    vectors[:, 1:2] = 1
    queries, banned = rng.integers(-3, 4, (6, factors)).astype(np.float32), sparse(cells(rng, 6, n_items))
    allowed = rng.random(n_items) < rng.choice([0.05, 1])
    found = index.VectorIndex(vectors).best(queries, np.arange(6), k, allowed, banned)
    expected = topk.choose(queries @ vectors.T, k, banned, allowed, np.arange(n_items, dtype=np.int32))
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


def test_the_index_looks_only_at_the_head_of_a_long_tail(widen, monkeypatch):
    rng, scanned, scan = np.random.default_rng(0), [], pruning.scan
    vectors = (rng.normal(size=(20_000, 8)) * rng.lognormal(0, 1.5, (20_000, 1))).astype(np.float32)
    monkeypatch.setattr(pruning, "scan", lambda *given: scanned.append(len(given[4])) or scan(*given))
    top = index.VectorIndex(vectors).best(vectors[:50], np.arange(50), 10, np.ones(20_000, bool), Csr.empty(50))
    assert (top.lengths == 10).all() and sum(scanned) < 2000


@given(rngs, widths)
def test_descending_equals_a_stable_sort_without_what_cannot_be_picked(rng, width):
    scores = rng.choice(np.array([-2, -0.5, -0.0, 0, 1, 3e30, np.inf, np.nan, -np.inf], np.float32), width)
    order = np.argsort(-scores, kind="stable")
    assert_array_equal(topk.descending(scores), order[scores[order] > -np.inf])


@given(rngs, widths)
def test_row_dots_equal_a_dense_product(rng, width):
    left, right, wanted = cells(rng, 6, width), cells(rng, 9, width), sparse(cells(rng, 6, 9))
    found = candidates.row_dots(sparse(left), sparse(right), wanted)
    assert_array_equal(found, (left @ right.T)[wanted.rows, wanted.indices])
