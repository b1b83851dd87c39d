import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import made_up
import pytest

from konomi.cli import main
from konomi.models import REGISTRY

QUICK = "compare", "demo", "--trials", "0", "--cohort", "active:150"


@pytest.fixture
def konomi(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["konomi", *words])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


def test_the_table_and_the_verdict_fit_80_columns_without_colour(konomi):
    long = "user-knn:k=30,min_k=1,similarity=pearson_baseline,centering=mean,shrinkage=50"
    status, out, _ = konomi(*QUICK, "--model", "ease", "--model", long, "--model", "mf:learning_rate=50")
    shown, command = out.split("konomi train")
    assert status == 0
    assert max(map(len, shown.splitlines())) <= 80
    assert "\x1b" not in out
    assert "…" not in out
    assert all(words in " ".join(shown.split()) for words in ("nDCG@10", "95% interval", "popular", "diverged"))
    assert "--model" in command


def test_the_command_for_a_blend_with_weights_is_short_and_trains_that_blend(konomi, monkeypatch):
    monkeypatch.setattr("konomi.experiments.result.CohortResult.to_train", "blend")
    out = konomi(*QUICK, "--model", "ease", "--model", "item-knn", "--model", "blend")[1]
    command = out.splitlines()[-1].split()
    assert " ".join(command) == "konomi train demo --model konomi-results/results.json --out model.konomi"
    measured = json.loads(Path("konomi-results/results.json").read_text())["best"]
    assert "weights=" in measured
    assert json.loads(konomi(*command[1:], "--json")[1])["spec"] == measured


@pytest.mark.parametrize(("content", "words"), [(None, "Cannot read"), ("[1]", "no winner"), ("{", "no winner")])
def test_figures_without_a_winner_train_nothing(konomi, content, words):
    if content:
        Path("results.json").write_text(content)
    status, _, err = konomi("train", "demo", "--model", "results.json", "--out", "model.konomi")
    assert status == 2 and words in err


def test_the_encoding_holds_for_a_file_of_lists(konomi):
    Path("today.csv").write_text("user_id,item_id\n" + "".join(f"{user},5\n" for user in range(1200)), "utf-16")
    status, out, _ = konomi(*QUICK, "--model", "ease", "--model", "lists:file=today.csv", "--encoding", "utf-16")
    assert status == 0 and "lists:file=today.csv" in out


def test_json_is_all_that_standard_output_holds(konomi):
    status, out, err = konomi(*QUICK, "--model", "mf", "--metric", "rmse", "--split", "last:5", "--json")
    result = json.loads(out, parse_constant=pytest.fail)
    assert (status, result["metric"], result["cohorts"][0]["split"]) == (0, "rmse", "last:5")
    assert {row["model"] for row in result["table"]} == {"popular", "bias", "mf"}
    assert "generated" in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.csv", "missing.csv"),
        ("userless.csv", "--user-column"),
        ("demo --model eaze", "Did you mean ease?"),
        ("demo --model ease:recncy=1", "Did you mean recency?"),
        ("demo --model ease:l2=-1", "l2=-1"),
        ("demo --split last:0", "last:20"),
        ("demo --split time:2040-01-01", "The log runs from"),
        ("demo --cohort best:3", "active:300"),
        ("demo --metric ndcg@0", "ndcg@10"),
        ("demo --liked 9", "from 1 to 5"),
        ("demo --trials -1", "trials"),
        ("demo --budget nan", "budget"),
        ("demo --threads 0", "threads"),
        ("demo --seed -1", "seed"),
        ("demo --test missing.csv", "missing.csv"),
        ("demo --cluster nowhere", "cluster"),
    ],
)
def test_bad_input_is_one_message_and_status_2(konomi, words, message):
    Path("userless.csv").write_text("item,rating\n1,5\n")
    status, out, err = konomi("compare", *words.split())
    assert (status, out, err.count("konomi: ")) == (2, "", 1)
    assert message in err.split("konomi: ")[1]
    assert not Path("konomi-results").exists()


def test_models_describes_every_model_in_80_columns(konomi):
    listing = konomi("models")[1]
    for name, model in REGISTRY.items():
        status, page, _ = konomi("models", name)
        assert status == 0
        assert f"\n{name} " in f"\n{listing}"
        assert all(f"\n{key}=" in page for key in model.model_fields)
        assert max(map(len, (listing + page).splitlines())) <= 80


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_prints_the_models_that_have_finished(tmp_path):
    script = "import konomi.cli, made_up; konomi.models.REGISTRY['waiting'] = made_up.Waiting; konomi.cli.main()"
    command = [sys.executable, "-c", script, *QUICK, "--model", "ease", "--model", "waiting:folder=.", "--json"]
    environment = made_up.environment()
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=-1, stderr=-1, text=True) as program:
        made_up.until(lambda: list(tmp_path.glob("*.started")))
        program.send_signal(signal.SIGINT)
        out, err = program.communicate(timeout=120)
    assert program.returncode == 130
    assert {row["model"] for row in json.loads(out)["table"]} == {"popular", "ease"}
    assert "Interrupted" in err
    assert "Traceback" not in err
