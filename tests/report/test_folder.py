"""What lands on disk."""

import html
import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import konomi
from konomi.experiments import compare
from konomi.report import write

FILES = ["report.html", "results.json", "user-scores.parquet"]
QUICK = "compare", "demo", "--model", "item-knn", "--trials", "0"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def recipes(report):
    return [html.unescape(each) for each in re.findall("<pre>(.*?)</pre>", Path(report).read_text(encoding="utf-8"))]


@pytest.mark.parametrize("kind", ["result", "study"])
def test_user_ids_are_written_only_on_request(request, tmp_path, kind):
    found = request.getfixturevalue(kind)
    konomi.write_results(found, tmp_path)
    assert sorted(contents(tmp_path)) == FILES
    scores = pl.read_parquet(tmp_path / FILES[2])
    assert not any(b"example.org" in each for each in [*contents(tmp_path).values(), scores.write_csv().encode()])
    konomi.write_results(found, tmp_path, show_ids=True)
    assert pl.read_parquet(tmp_path / FILES[2]).equals(found.user_scores)
    assert (b"example.org" in contents(tmp_path)[FILES[0]]) == (kind == "result")


def test_numbered_users_keep_their_rows_and_tell_nothing_of_their_ids(result, tmp_path):
    def people(scores, column):
        return sorted(str(each.drop(column).rows()) for each in scores.partition_by(column))

    renamed = result.user_scores.with_columns(pl.col("user_id").str.reverse()).sort("cohort", "model", "user_id")
    written = []
    for scores in (result.user_scores.sort("cohort", "model", "user_id"), renamed):
        konomi.write_results(replace(result, user_scores=scores), tmp_path)
        written.append(pl.read_parquet(tmp_path / FILES[2]))
    assert written[0].equals(written[1])
    assert people(written[0], "user") == people(renamed, "user_id")


def test_a_rerun_replaces_its_own_files_and_leaves_the_rest(result, study, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    konomi.write_results(result, tmp_path)
    konomi.write_results(study, tmp_path)
    assert json.loads(contents(tmp_path)["results.json"]) == {"generator": "konomi", **study.to_dict()}
    assert sorted(contents(tmp_path)) == ["notes.txt", *FILES]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("parquet", [False, True])
def test_another_programs_file_is_refused_before_the_log_is_read(run, name, parquet):
    pl.DataFrame({"a": [1]}).write_parquet(name) if parquet else Path(name).write_text('{"about": "konomi"}')
    before = contents(".")
    status, _, told = run("compare", "absent.csv", "--out", ".")
    assert status == 2 and f"{name} exists and is not konomi's" in told
    assert contents(".") == before


@pytest.mark.parametrize("out", ["file", "file/below", "long" * 100])
@pytest.mark.parametrize("command", [["compare"], ["study", "--vary", "share"]])
def test_an_unusable_folder_is_refused_before_the_log_is_read(run, command, out):
    Path("file").write_text("mine")
    status, _, told = run(*command, "absent.csv", "--out", out)
    assert status == 2 and "Cannot write" in told


def test_a_page_never_replaces_data(run, log, result):
    konomi.train(log, "popular").save("model.konomi")
    before = contents(".")
    assert run("map", "model.konomi", "--out", "model.konomi")[0] == 2
    with pytest.raises(konomi.KonomiError, match="not konomi's"):
        konomi.write_report(result, "model.konomi")
    assert contents(".") == before


def test_a_full_disk_keeps_the_old_results_and_still_gives_the_answer(run, result, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    konomi.write_results(result, "konomi-results")
    before = contents("konomi-results")
    monkeypatch.setattr(write, "_parquet", full)
    status, shown, told = run(*QUICK)
    assert status == 2 and "No space left" in told and "item-knn" in shown
    assert contents("konomi-results") == before


def test_a_run_that_fails_leaves_no_folder(run):
    assert run("compare", "absent.csv")[0] == 2
    assert not contents(".")


def test_an_interrupted_comparison_writes_what_finished(run, monkeypatch):
    def interrupted(*arguments, whole=compare.select):
        yield next(whole(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(compare, "select", interrupted)
    assert run(*QUICK)[0] == 130
    written = contents("konomi-results")
    assert b"Interrupted." in written["report.html"]
    assert {row["model"] for row in json.loads(written["results.json"])["table"]} == {"popular"}


@pytest.mark.parametrize("options", [QUICK, ("study", *QUICK[1:], "--vary", "share=0.5,1", "--samples", "1")])
def test_the_reports_commands_run_and_repeat_its_figures(run, options):
    status, shown, _ = run(*options, "--liked", "5", "--seed", "3", "--json", "--out", "first")
    assert status == 0
    for line in recipes("first/report.html"):
        assert run(*shlex.split(line)[1:])[0] == 0
    assert json.loads(contents("konomi-results")["results.json"])["table"] == json.loads(shown)["table"]
    assert Path("model.konomi").exists() == (options == QUICK)


def test_the_reports_python_runs_and_repeats_its_figures(log, result, tmp_path):
    konomi.write_report(result, tmp_path / "report.html")
    names = {"konomi": konomi, "data": log}
    exec("\n".join(recipes(tmp_path / "report.html")), names)
    assert names["result"].table.equals(result.table)
    assert names["model"].spec == result.best
