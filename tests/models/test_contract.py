"""What holds for every model in the registry, on every kind of log that it takes."""

import functools
import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import made_up
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import konomi
from konomi import KonomiError
from konomi.evaluation.metrics import Metric
from konomi.evaluation.systems import Fitted
from konomi.kernels.csr import Csr
from konomi.models import REGISTRY, parse
from konomi.models.blend import TRAITS
from konomi.recommender.ranker import Ranker

KINDS = "ratings", "events"
RANKING_BLEND = f"blend:members=[ease:l2=50|item-knn:k=20],weights=[{'|'.join(['0.5', '0.1'] * (4 + TRAITS))}]"
VARIANTS = {
    "ratings": [
        "user-knn:input=liked,similarity=jaccard",
        "user-knn:similarity=pearson,centering=zscore",
        "item-knn:input=presence,recency=5",
        "item-knn:similarity=msd,centering=mean",
        "ials:input=liked",
        "fm:side=true",
        "nmf:missing=zero",
        "blend:members=[bias|item-knn:k=20],weights=[0.3|0.7]",
    ],
    "events": ["user-knn:similarity=bm25,input=counts", "item-knn:similarity=bm25", "ease:max_items=20", RANKING_BLEND],
}
SPECS = {
    kind: [name for name, model in REGISTRY.items() if kind in model.kinds and name != "blend"] + VARIANTS[kind]
    for kind in KINDS
}


@functools.cache
def small(kind):
    return konomi.generate(60, 45, 900, kind=kind)


@functools.cache
def rows(kind):
    return made_up.training(small(kind))


def needs_repeats(model):
    return "--repeats" in (model.unsuited(rows(model.kinds[-1])) or "")


def installed(spec, kind):
    return "pip install" not in (parse(spec).unsuited(rows(kind)) or "")


SPECS = {kind: [each for each in SPECS[kind] if installed(each, kind)] for kind in KINDS}
everything = pytest.mark.parametrize(("kind", "spec"), [(kind, spec) for kind in KINDS for spec in SPECS[kind]])


def brief(spec, epochs):
    """The model, with few passes where quality is not the point."""
    model = parse(spec)
    return model.with_settings(epochs=epochs) if "epochs" in type(model).model_fields else model


def train(log, model):
    return konomi.train(log, model, trials=0, threads=1, repeats=needs_repeats(model))


def fit(model, train, threads=1, free_memory=2**40):
    return made_up.fit(model, replace(train, repeats=needs_repeats(model)), threads, free_memory)


def lists(model, users, k, threads=1):
    return model.ranker.lists(model.histories.queries.take, users, k, threads=threads)


@functools.cache
def trained(kind, spec):
    return train(small(kind), brief(spec, 5))


def all_scores(fitted, block):
    """users x items, NaN where the model has nothing to say."""
    scores = fitted.scorer.score(block)
    if isinstance(scores, Csr):
        return np.where(made_up.dense(scores.holding(1)), made_up.dense(scores), np.nan)
    return np.broadcast_to(scores, (len(block.users), block.matrix.width))


@everything
@pytest.mark.parametrize("k", [1, 7, 1000])
def test_a_list_is_the_best_eligible_items_then_the_popular_ones(kind, spec, k):
    model, ids = trained(kind, spec), small(kind).item_ids.to_numpy()
    fitted, only, exclude = model.ranker, ids[5:], ids[::4]
    scores, has = all_scores(fitted, model.histories.queries), made_up.dense(rows(kind).matrix.holding(1)) > 0
    passes = np.isin(ids, only) & ~np.isin(ids, exclude) & ((fitted.counts >= fitted.floor) | fitted.described)
    expected = []
    for row, user in enumerate([*model.user_ids, -7]):
        mine, seen = (scores[row], has[row]) if user > 0 else (np.full(len(ids), np.nan), False)
        eligible = np.flatnonzero(passes & ~(seen & np.bool_(not fitted.repeats)))
        filled_in = np.where(np.isnan(mine), fitted.popularity, 0)
        keys = ids, -fitted.counts, -filled_in, -np.nan_to_num(mine, nan=-np.inf)
        order = eligible[np.lexsort([key[eligible] for key in keys])]
        for rank, at in enumerate(order[:k], 1):
            expected.append((user, rank, ids[at], "fallback" if np.isnan(mine[at]) else "model"))
    known, stranger = (model.recommend(users, k, only=only, exclude=exclude) for users in (None, [-7]))
    table = pl.concat([known, stranger])
    assert table.select("user_id", "rank", "item_id", "source").rows() == expected
    assert table["score"].is_finite().all()
    assert table.select((pl.col("score").diff().over("user_id") <= 0).all()).item()


@everything
def test_items_with_too_few_rows_are_not_listed(kind, spec):
    fitted = trained(kind, spec).ranker
    floored = Ranker.of(parse(spec).with_settings(min_item_count=20), rows(kind), fitted.scorer)
    items = floored.lists(rows(kind).queries.take, np.arange(-1, 60), 45).items
    assert set(items[items >= 0]) == set(np.flatnonzero((fitted.counts >= 20) | fitted.described))


@everything
def test_a_list_does_not_depend_on_who_else_is_asked_for(kind, spec):
    alone = [lists(trained(kind, spec), np.array([user]), 5) for user in range(20)]
    together = lists(trained(kind, spec), np.arange(20), 5)
    assert_allclose(np.concatenate([each.scores for each in alone]), together.scores, rtol=1e-4, atol=1e-5)


@everything
def test_estimates_are_the_scores_within_the_scale(kind, spec):
    model = trained(kind, spec)
    table = model.recommend(k=5)
    if not model.info["estimates_ratings"]:
        with pytest.raises(KonomiError, match="estimates no ratings"):
            model.predict(table.select("user_id", "item_id"))
        return
    ratings = model.predict(table.select("user_id", "item_id"))["rating"]
    assert_allclose(ratings, table["score"].clip(1, 5), atol=1e-4)
    assert (
        model.predict(pl.DataFrame({"user_id": [-1, 1, -1], "item_id": [1, -1, -1]}))["rating"].is_between(1, 5).all()
    )


@functools.cache
def large(kind):
    """Enough rows, users and items for the kernels to cut their work into several tasks."""
    return made_up.training(konomi.generate(2500, 420, 70_000, kind=kind))


@everything
def test_the_same_seed_gives_the_same_lists_at_any_thread_count(kind, spec):
    model, users = brief(spec, 2), np.arange(600)
    queries = large(kind).queries.take
    one, three = (fit(model, large(kind), threads).lists(queries, users, 10, threads=threads) for threads in (1, 3))
    assert_array_equal(one.items, three.items)
    assert_array_equal(one.scores, three.scores)


@everything
def test_scores_of_candidates_are_those_of_the_whole_catalogue(kind, spec):
    model, candidates = trained(kind, spec), made_up.sparse(made_up.cells(np.random.default_rng(0), 60, 45))
    expected = np.nan_to_num(all_scores(model.ranker, model.histories.queries))[candidates.rows, candidates.indices]
    found = model.ranker.scorer.score_candidates(model.histories.queries, candidates)
    assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@everything
def test_calls_from_several_threads_agree(kind, spec):
    expected = trained(kind, spec).recommend()
    with ThreadPoolExecutor(3) as threads:
        fresh = threads.map(lambda _: train(small(kind), brief(spec, 5)).recommend(), range(2))
        shared = threads.map(lambda _: trained(kind, spec).recommend(), range(4))
        for table in (*fresh, *shared):
            assert_frame_equal(table, expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_models_fit_and_rank_after_a_fork():
    def work():
        for spec in ("mf", "ials", "ease", "item-knn"):
            yield (
                fit(brief(spec, 2), large("ratings"), 2)
                .lists(large("ratings").queries.take, np.arange(600), 10, threads=2)
                .items
            )
        for kind in KINDS:
            yield from (lists(trained(kind, spec), np.arange(60), 10, 2).items for spec in SPECS[kind])

    expected = np.concatenate(list(work()))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(np.concatenate(list(work())), expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


@everything
def test_file_order_changes_nothing_even_where_times_are_equal(kind, spec):
    log = replace(small(kind), times=small(kind).times // 10**13 * 10**13)
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    assert_frame_equal(*(train(each, brief(spec, 3)).recommend() for each in (log, shuffled)))


@pytest.mark.parametrize("spec", ["next-item", "ease:recency=2", "item-knn:recency=2", "user-knn:recency=2,k=999"])
def test_id_order_gives_no_signal_among_equal_times(spec):
    log = replace(small("events"), times=small("events").times // 10**13 * 10**13, item_attributes=None)
    mirrored = replace(log, users=59 - log.users, items=44 - log.items)
    ours, theirs = (train(each, parse(spec)) for each in (log, mirrored))
    expected = all_scores(theirs.ranker, theirs.histories.queries)[::-1, ::-1]
    assert_allclose(all_scores(ours.ranker, ours.histories.queries), expected, rtol=1e-4, atol=1e-5)


@everything
def test_exact_explanations_sum_to_the_score(kind, spec):
    fitted = trained(kind, spec).ranker
    for user in range(0, 60, 12):
        one = rows(kind).queries.take(np.array([user], np.int32))
        top = fitted.top(one, 5)
        items, scores = (each[0, : top.own[0]] for each in top[:2])
        if (parts := fitted.scorer.contributions(one, items)) is None:
            assert "exact" not in trained(kind, spec).recommend([user + 1], explain=True)["basis"].to_list()
            continue
        # An estimated rating starts from a base, which is what is left when no neighbour may vote.
        base = replace(fitted.scorer, min_k=10**6).score(one)[0, items] if hasattr(fitted.scorer, "min_k") else 0
        assert_allclose(parts.sum(axis=1) + base, scores, rtol=1e-3, atol=1e-4)


@functools.cache
def fold(kind):
    return made_up.fold(konomi.generate(500, 150, 15_000, kind=kind), "random:0.2")


@everything
def test_someone_new_scores_about_as_well_as_a_trained_user(kind, spec):
    whole, log = fold(kind), fold(kind).log
    kept = log.users % 3 != 0
    for column in (log.users, log.items):  # every user and item keeps a row
        kept[np.unique(column, return_index=True)[1]] = True
    known, unknown = fit(parse(spec), whole.train), fit(parse(spec), made_up.training(log.take(kept)))
    tested = whole.among(np.flatnonzero((whole.users >= 0) & (whole.users % 3 == 0)))
    # The model trained without them meets their full histories as fresh ones.
    queries = replace(whole.train.queries, changed=np.ones(whole.train.n_users, bool))
    as_new = replace(tested, train=replace(whole.train, queries=queries))
    metric = Metric("rmse" if known.estimates else "ndcg")
    trained_on, folded_in = (
        metric.finish(Fitted(ranker).evaluate(asked, metric).mean)
        for ranker, asked in [(known, tested), (unknown, as_new)]
    )
    assert folded_in < 1.06 * trained_on if known.estimates else folded_in > 0.9 * trained_on - 0.01


def odd_logs(kind):
    """Logs that broke other recommenders."""
    base, rng = small(kind), np.random.default_rng(0)

    def only(keep):
        return base.take(np.flatnonzero(keep))

    def valued(values):
        return replace(base, values=np.broadcast_to(values, len(base)).astype(np.float32))

    yield "one user", only(base.users == 0)
    yield "one item", only(base.items == base.items[0])
    yield "one row", only(np.arange(len(base)) == 0)
    yield "more factors than items", only(base.items < 3)
    yield "everyone has everything", replace(only(base.users < 9), items=base.items[base.users < 9] % 2)
    yield "bare", replace(base, times=None, item_attributes=None, user_attributes=None)
    yield "one moment", replace(base, times=0 * base.times)
    if kind == "events":
        yield "play counts", valued(np.ceil(350_000 ** rng.random(len(base))))
    else:
        yield "all zero", valued(0)
        yield "one user all zero", valued(base.values * (base.users > 0))
        yield "-10 to 10", valued(rng.uniform(-10, 10, len(base)))
        yield "0 to 1", valued((base.values - 1) / 4)
        yield "nothing liked but one row", valued(np.where(np.arange(len(base)), 1 + base.values % 2, 5))


@everything
@pytest.mark.filterwarnings("error")
def test_an_odd_log_gives_a_finite_model_or_a_reason(kind, spec):
    for name, log in odd_logs(kind):
        try:
            model = train(log, brief(spec, 3))
        except KonomiError as error:
            assert " needs " in str(error), name
            assert len(log) < 100 or name in ("bare", "one moment"), name
            continue
        item = log.item_ids[int(log.items[0])]
        for table in (model.recommend(), model.recommend(history=[item], explain=True), model.similar(item)):
            assert table["score"].is_finite().all(), name
        if model.info["estimates_ratings"]:
            pairs = pl.DataFrame(made_up.rows(log), ["user_id", "item_id", "value", "time"], orient="row")
            ratings = model.predict(pairs.select("user_id", "item_id"))["rating"]
            assert ratings.is_finite().all(), name
            assert (ratings - pairs["value"]).abs().mean() <= 0.35 * np.ptp(log.values), name


@pytest.mark.parametrize(
    ("kind", "spec"),
    [(kind, spec) for kind in KINDS for spec in SPECS[kind] if "learning_rate" in type(parse(spec)).model_fields],
)
def test_a_huge_learning_rate_gives_a_finite_model_or_says_that_it_diverged(kind, spec):
    try:
        lists = train(small(kind), brief(spec, 5).with_settings(learning_rate=1e4)).recommend()
    except KonomiError as error:
        assert "diverged" in str(error)
    else:
        assert lists["score"].is_finite().all()
        assert (lists["source"] == "model").any()


@everything
def test_a_model_that_will_not_fit_is_refused_before_it_starts(kind, spec, monkeypatch):
    model = parse(spec)
    monkeypatch.setattr("konomi.execution.jobs._WORTH_CHECKING", -1)
    monkeypatch.setattr(type(model), "fit", lambda *_: pytest.fail("it started"))
    with pytest.raises(KonomiError, match=r"needs about [\d.,]+ MB of memory and .* is free"):
        fit(model, rows(kind), free_memory=model.memory(rows(kind)) - 1)


def test_user_knn_ranks_among_150_000_users_in_bounded_memory():
    rng, users = np.random.default_rng(0), np.repeat(np.arange(150_000), 2)
    log = made_up.log(users, rng.integers(50, size=300_000), users % 5 + 1)
    log = replace(log, items=np.where(np.arange(300_000) % 2, 0, log.items.clip(1)))
    model = train(log, parse("user-knn:similarity=cosine"))  # everyone shares an item with everyone
    model.recommend([0])
    tracemalloc.start()
    try:
        assert len(model.recommend(range(100))) == 1000
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_ease_on_100_000_items_covers_the_popular_ones_or_is_refused():
    rows = made_up.training(made_up.log(np.arange(200_000) // 5, np.arange(200_000) % 100_000))
    assert parse("ease").memory(rows) < 2e9
    assert "most popular of 100,000 items" in fit(parse("ease:max_items=50"), rows).scorer.facts["covers"]
    with pytest.raises(KonomiError, match=r"needs about 4\d\.\d GB .* lower its max_items"):
        fit(parse("ease:max_items=100000"), rows, free_memory=8e9)
