from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import shop
from typer.testing import CliRunner

import konomi
from konomi.cli import app
from konomi.execution.jobs import Workspace
from konomi.experiments import guard

ORDERS = shop.orders()
EARLIER = ORDERS.filter(pl.col("timestamp") < shop.START + timedelta(weeks=5))
GOOD = "ease:l2=50"


@pytest.fixture
def live(tmp_path):
    konomi.train(EARLIER, GOOD, out=tmp_path / "live.konomi")
    return tmp_path / "live.konomi"


def command(rows, live, *words):
    rows.write_csv(live.with_name("log.csv"))
    before = live.read_bytes()
    result = CliRunner().invoke(app, ["train", str(live.with_name("log.csv")), "--out", str(live), *words])
    assert (live.read_bytes() == before) == (result.exit_code != 0)
    return result


@pytest.mark.parametrize(
    ("rows", "words"),
    [(EARLIER[:300], "users where it had 120"), (EARLIER.sort("timestamp")[:1200], "1,200 rows where it had")],
)
def test_a_cut_off_log_does_not_go_live_unless_forced(live, rows, words, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "fit", lambda *_: pytest.fail("it trained first"))
        refused = command(rows, live)
        with pytest.raises(konomi.Kept, match=words):
            konomi.train(rows, out=live)
    assert refused.exit_code == 3 and words in refused.stderr
    assert command(rows, live, "--model", "popular", "--force").exit_code == 0


def test_a_log_that_lost_a_little_and_a_damaged_old_file_stop_nothing(live):
    assert command(EARLIER[:3000], live, "--model", "popular").exit_code == 0
    live.write_bytes(live.read_bytes()[:-20])
    assert "cannot be checked" in command(EARLIER[:300], live, "--model", "popular", "--if-better").stderr


def test_a_worse_model_is_kept_out_and_a_good_one_is_trained_on_everything(live):
    worse = command(ORDERS, live, "--model", "random", "--if-better")
    assert worse.exit_code == 4 and "neither had seen" in worse.stderr
    found = konomi.train(ORDERS, GOOD, out=live, if_better=True).info["if_better"]
    assert found["new"] > 0.95 * found["old"] > 0
    assert konomi.load_model(live).recommend().equals(konomi.train(ORDERS, GOOD).recommend())


@pytest.mark.parametrize(
    ("rows", "words"),
    [(EARLIER, "has seen every row"), (pl.concat([EARLIER, ORDERS.filter(user_id="u1")]), "can judge 1 user")],
)
def test_with_too_little_to_judge_by_the_old_model_stays(live, rows, words):
    result = command(rows, live, "--model", GOOD, "--if-better")
    assert result.exit_code == 4 and words in result.stderr


@pytest.mark.parametrize("columns", [ORDERS.columns, ["user_id", "item_id"]])
def test_neither_model_nor_tuning_sees_the_rows_that_judge(tmp_path, monkeypatch, columns):
    old, log = konomi.train(EARLIER[columns], "popular", out=tmp_path / "m"), konomi.load(ORDERS[columns])
    held, sizes, fit = guard.held_out(old, log, 0, "m"), [], Workspace.fit
    rows = ORDERS.filter(held)[columns]
    assert 0 < len(rows) <= 0.11 * len(log) and rows.join(EARLIER, columns).is_empty()

    def counted(workspace, *arguments):
        sizes.append(len(workspace.cache.dataset.log))
        return fit(workspace, *arguments)

    monkeypatch.setattr(Workspace, "fit", counted)
    konomi.train(log, "ease", trials=2, out=tmp_path / "m", if_better=True)
    assert set(sizes[:-1]) == {np.count_nonzero(~held)} and sizes[-1] == len(log)


def test_the_first_model_needs_no_rival(tmp_path):
    konomi.train(EARLIER, "popular", out=tmp_path / "new.konomi", if_better=True)
    assert konomi.load_model(tmp_path / "new.konomi").info["users"] == 120
    with pytest.raises(konomi.KonomiError, match="Name that file"):
        konomi.train(EARLIER, "popular", if_better=True)
