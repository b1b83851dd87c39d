"""Which files konomi replaces."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from typer.testing import CliRunner

import konomi
from konomi import KonomiError
from konomi.cli import app

GENERATE = "generate --users 40 --items 30 --ratings 400"
TRAIN = "train log.csv --model bias --metric rmse --trials 0"
WRITERS = [
    f"{GENERATE} --out out.csv",
    f"{GENERATE} --out other.csv --items-out out.csv",
    "recommend m.konomi --all --out out.csv",
    "recommend m.konomi --all --out out.jsonl",
    "recommend m.konomi --all --out out.parquet",
    "similar m.konomi 1 --out out.csv",
    "predict m.konomi log.csv --out out.csv",
    "map m.konomi --out out.html",
    f"{TRAIN} --out out.konomi",
]


def run(line):
    assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0


def refused(line, reason):
    path = Path(line.split()[-1])
    before = path.read_bytes()
    with pytest.raises(KonomiError, match=reason):
        run(line)
    assert path.read_bytes() == before
    assert not list(Path().glob(".*"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(f"{GENERATE} --out log.csv")
    run(f"{TRAIN} --out m.konomi")


@pytest.mark.parametrize("line", WRITERS)
def test_a_users_file_goes_only_by_force_and_a_rerun_works(line):
    (path := Path(line.split()[-1])).write_text("mine")
    refused(line, "not konomi's to replace.*--force")
    run(f"{line} --force")
    assert path.read_bytes() != b"mine"
    run(line)


@pytest.mark.parametrize("line", WRITERS[:-1])
def test_a_file_that_was_edited_since_is_the_users(line):
    run(line)
    path = Path(line.split()[-1])
    Path("saved").write_bytes(path.read_bytes() + b"\n")
    Path("saved").replace(path)
    refused(line, "has changed since")


@pytest.mark.parametrize("command", ["compare", "study --vary share=0.5,1 --samples 1"])
def test_results_replace_other_files_only_by_force(command):
    line = f"{command} log.csv --model popular --out ."
    Path("results.json").write_text("mine")
    with pytest.raises(KonomiError, match=r"results\.json exists"):
        run(line)
    run(f"{line} --force")
    run(line)


def test_results_that_have_no_record_are_known_by_their_marks():
    run("compare log.csv --model popular --out first")
    shutil.copytree("first", "copy", copy_function=shutil.copyfile)
    run("compare log.csv --model popular --out copy --show-ids")
    assert Path("first/user-scores.parquet").read_bytes() != Path("copy/user-scores.parquet").read_bytes()


def test_a_generated_log_is_no_place_for_lists():
    run(f"{GENERATE} --out fresh.csv")
    refused("recommend m.konomi --all --out fresh.csv", "holds generated data")
    run(f"{GENERATE} --seed 1 --out fresh.csv")


def test_a_log_that_was_trained_on_can_be_generated_again_but_not_changed():
    run(f"{GENERATE} --out log.csv")
    refused(f"{GENERATE} --seed 1 --out log.csv", "was trained on it")


def test_not_even_force_replaces_an_input():
    refused(f"{TRAIN} --force --out log.csv", "this command reads")


def test_a_model_replaces_old_models_and_no_other_weights():
    model = konomi.load_model("m.konomi")
    shutil.copyfile(next((Path(__file__).parent / "recommender" / "version-1").glob("*.konomi")), "old.konomi")
    model.save("old.konomi")
    assert konomi.load_model("old.konomi").spec == model.spec
    save_file({"weights": np.ones(3)}, "llm.safetensors", {"format": "pt"})
    with pytest.raises(KonomiError, match="not a model file"):
        model.save("llm.safetensors")
    model.save("llm.safetensors", force=True)


def test_a_rerun_works_with_another_cache_folder(monkeypatch):
    try:
        os.getxattr("log.csv", "user.konomi")
    except (OSError, AttributeError):
        pytest.skip("this file system has no extended attributes")
    monkeypatch.setenv("KONOMI_CACHE", os.devnull)
    run(WRITERS[2])
    run(f"{WRITERS[2]} -k 1")
    assert len(Path("out.csv").read_text().splitlines()) == 41
