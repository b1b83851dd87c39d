"""A file of lists, a model file or a `Recommender` in a comparison."""

import made_up
import polars as pl
import pytest
from made_up import figures, runs
from polars import col

import konomi
from konomi import KonomiError

EASE, SPLIT = "ease:l2=50", "time:2021-02-01"
TABLE = made_up.shop(300)
LATER = col("timestamp") >= 1_612_137_600
TRAIN, TEST = TABLE.filter(~LATER), TABLE.filter(LATER)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def own_lists(repeats=False, k=10):
    return konomi.train(TRAIN, EASE, repeats=repeats).recommend(k=k).select("user_id", "item_id", "rank", "score")


def compared(*systems, **asked):
    return konomi.compare(TABLE, [EASE, *systems], **{"split": SPLIT, "repeats": False} | asked)


def assert_alike(result, ours, theirs):
    for part in (result.table, result.user_scores, result.segments.filter(~col("by").is_in(["repeats", "rules"]))):
        assert len(part.filter(model=ours))
        assert part.filter(model=ours).drop("model").equals(part.filter(model=theirs).drop("model"))


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("order", ["rank", "score", None])
def test_our_own_lists_in_a_file_score_exactly_as_the_model_does(order, repeats):
    lists = own_lists(repeats)
    shuffled = lists.sample(fraction=1, shuffle=True, seed=0) if order else lists
    shuffled.select("user_id", "item_id", *filter(None, [order])).write_csv("today.csv")
    result = compared("lists:file=today.csv", repeats=repeats)
    assert_alike(result, EASE, "lists:file=today.csv")
    assert "cannot be checked" in result.verdict and "within the noise" in result.verdict
    assert result.best == EASE


@pytest.mark.parametrize(
    "exclude", [range(0, 60, 3), TEST.select("user_id", "item_id").gather_every(3)], ids=["all", "each"]
)
def test_lists_lose_what_the_rules_forbid_as_a_models_do(exclude):
    own_lists(repeats=True, k=60).write_csv("today.csv")
    assert_alike(compared("lists:file=today.csv", exclude=exclude), EASE, "lists:file=today.csv")


def test_lists_are_not_rearranged_and_the_verdict_says_so():
    own_lists().write_csv("today.csv")
    assert "is not held to diversity" in compared("lists:file=today.csv", diversity=0.5).verdict


def test_users_and_items_missing_from_the_lists_are_counted_in_the_verdict():
    lists = own_lists().filter(col("user_id") >= 100, (col("user_id") >= 110) | (col("rank") < 4))
    lists.with_columns(col("item_id").replace(7, 7777)).write_csv("today.csv")
    result = compared("lists:file=today.csv")
    tested = result.user_scores.filter(model=EASE).drop_nulls("ndcg@10")["user_id"]
    listed = tested.is_in(lists["user_id"].to_list())
    missing, short = (~listed).sum(), (listed & (tested < 110)).sum()
    assert f"has no list for {missing} of {len(tested)} tested users" in result.verdict
    assert f"has fewer than 10 items for {short} users" in result.verdict
    assert "lists 1 item that the log lacks, such as 7777" in result.verdict.replace("'", "")


def test_where_the_outside_system_wins_it_is_named_and_the_best_of_ours_is_to_train():
    TEST.select("user_id", "item_id").write_csv("oracle.csv")
    result = compared("lists:file=oracle.csv")
    assert figures(result)["lists:file=oracle.csv"] == pytest.approx(1)
    assert (result.cohorts[0].verdict.pick, result.best) == ("lists:file=oracle.csv", EASE)


@pytest.mark.parametrize("asked", [{}, {"repeats": True}, {"replay": True}, {"where": {"shelf": "shelf 2"}}], ids=str)
@pytest.mark.parametrize("saved", [False, True])
def test_a_model_trained_before_the_cut_scores_exactly_as_its_spec_does(saved, asked):
    model = konomi.train(TRAIN, EASE)
    model.save("old.konomi")
    log = konomi.load(TABLE, items=made_up.shelves())
    result = konomi.compare(
        log, [EASE, "saved:file=old.konomi" if saved else model], **{"split": SPLIT, "repeats": False} | asked
    )
    assert_alike(result, EASE, "saved:file=old.konomi" if saved else "saved:ease")


def test_a_saved_models_ratings_are_judged_too():
    table = made_up.table(konomi.generate(100, 50, 2000))
    train, test = table.gather_every(2), table.gather_every(2, 1)
    result = konomi.compare(train, ["mf:factors=4", konomi.train(train, "mf:factors=4")], test=test, metric="rmse")
    assert_alike(result, "mf:factors=4", "saved:mf")


def test_two_recommenders_of_one_kind_are_both_compared():
    result = compared(*(konomi.train(TRAIN, f"ease:l2={l2}") for l2 in (1, 5000)))
    assert len(set(figures(result).values())) == 4


def test_what_a_saved_model_lacks_is_counted_in_the_verdict():
    result = compared(konomi.train(TRAIN.filter(col("user_id") >= 20, col("item_id") >= 3), EASE))
    lacking = {user for user in TEST["user_id"] if user < 20} & set(TRAIN["user_id"])
    assert f"saved:ease lacks {len(lacking)} tested users and 3 items" in result.verdict


@pytest.mark.parametrize(
    "asked",
    [{"split": each} for each in (SPLIT, "last-basket", "leave-one-out", "random:0.2", "folds:2")] + [{"replay": True}],
    ids=str,
)
def test_a_model_that_was_trained_on_test_rows_is_refused(asked):
    with pytest.raises(KonomiError, match=r"saved:ease was trained on [\d,]+ test rows"):
        compared(konomi.train(TABLE, EASE), **asked)


@pytest.mark.parametrize("timed", [True, False])
def test_one_test_row_is_enough_to_refuse_a_model(timed):
    one = TEST.join(TRAIN, ["user_id", "item_id"], "anti").head(1)  # its pair comes again later
    model = konomi.train(pl.concat([TRAIN, one]).drop([] if timed else "timestamp"), EASE)
    with pytest.raises(KonomiError, match="trained on 1 test row" if timed else "trained on 2 test rows"):
        compared(model)


def test_a_comparison_of_outside_systems_alone_takes_the_usual_line_up():
    assert {"ease", "blend", "saved:ease"} <= set(
        runs(konomi.compare(TABLE, konomi.train(TRAIN, EASE), split=SPLIT, trials=0))
    )


def test_lists_estimate_no_ratings_and_the_verdict_says_so():
    log = konomi.generate(100, 50, 2000)
    konomi.train(log, "popular").recommend().write_csv("today.csv")
    result = konomi.compare(log, ["top-rated", "lists:file=today.csv"], metric="rmse", trials=0)
    assert "lists:file=today.csv estimates no ratings" in result.verdict


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("lists", "lists:file=PATH"),
        ("saved:path=old.konomi", "saved:file=PATH"),
        ("lists:file=absent.csv", "absent.csv"),
        ("saved:file=strangers.csv", "not a konomi model file"),
        ("lists:file=strangers.csv", "shares no users or no items"),
    ],
)
def test_a_system_that_cannot_be_compared_is_a_message(spec, message):
    own_lists().with_columns(col("user_id") + 1000).write_csv("strangers.csv")
    with pytest.raises(KonomiError, match=message):
        compared(spec)


def test_a_study_cannot_retrain_an_outside_system():
    with pytest.raises(KonomiError, match="Use compare"):
        konomi.study(TABLE, ["lists:file=today.csv"], vary="share")


def test_the_password_of_a_database_of_lists_is_in_no_result(monkeypatch):
    opened = []
    monkeypatch.setattr("konomi.experiments.outside.read_lists", lambda at, **_: opened.append(at) or own_lists())
    result = compared("lists:file=postgresql://me:secret@localhost/shop")
    assert opened == ["postgresql://me:secret@localhost/shop"]
    assert "lists:file=postgresql://me@localhost/shop" in result.verdict
    assert "secret" not in str(result.to_dict())
