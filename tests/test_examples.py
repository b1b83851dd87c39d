"""The examples, run as their pages say."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest

import konomi
from konomi.io import movielens

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def figures(printed, label):
    """The first number of each table row with this label."""
    return [float(each) for each in re.findall(rf"^\| {re.escape(label)} +\| (-?\d\S+)", printed, re.MULTILINE)]


def write_ratings(folder, item_ids):
    log = konomi.generate(150, len(item_ids), 7500)
    columns = [log.users + 1, item_ids.gather(log.items), log.values, log.times // 10**6]
    (folder / "ratings.dat").write_text("".join("::".join(map(str, row)) + "\n" for row in zip(*columns, strict=True)))


def test_movielens_prints_each_stage_and_draws_them(run, tmp_path):
    write_ratings(tmp_path, pl.Series(range(1, 201)))
    printed = run("movielens.py", tmp_path, "--users", 60, "--trials", 0, "--chart", tmp_path / "chart.svg")
    assert len(figures(printed, "FM + attributes")) == 3 and len(figures(printed, "tuned kNN - popular")) == 1
    assert "History length alone" in printed and "Traps removed" in (tmp_path / "chart.svg").read_text("utf-8")


def test_movielens_10m_works_with_its_real_films_and_tags(run, tmp_path, real_data, monkeypatch):
    folder = shutil.copytree(real_data / "ml-10m-metadata", tmp_path / "ml-10M100K", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    films = [line.split("::")[0] for line in (folder / "movies.dat").read_text("utf-8").splitlines()]
    write_ratings(folder, pl.Series(films[:200]))
    archive = Path(shutil.make_archive(tmp_path / "ml-10m", "zip", tmp_path, folder.name))
    monkeypatch.setattr(movielens, "download", lambda size: archive)
    assert len(konomi.load("movielens:10m").tags) > 90_000
    printed = run("movielens.py", "movielens:10m", "--users", 60, "--trials", 0)
    assert len(figures(printed, "FM + attributes")) == 3
    assert figures(printed, "FM + attributes") != figures(printed, "FM")


def test_pokemon_runs_on_generated_data(run, tmp_path):
    printed = run("pokemon.py", "--chart", tmp_path / "chart.svg")
    assert (
        figures(printed, "nmf")[0]
        < figures(printed, "item mean")[0]
        < float(re.search(r"has RMSE (\d\.\d+)", printed)[1])
    )
    assert "Best unrated for Trainer 2" in printed and "true stats" in (tmp_path / "chart.svg").read_text("utf-8")


def test_pokemon_reproduces_the_articles_values(run, real_data):
    printed = run("pokemon.py", real_data / "pokemon")
    assert (
        figures(printed, "pca")[0] == 0.591
        and "0.508967784318" in printed
        and "RMSE 2.091" in printed
        and "ミュウツー 4.56" in printed
    )


def test_the_shop_shows_every_surface_and_keeps_a_cut_off_export_out(run, real_data):
    printed = run("shop.py", real_data / "online-retail" / "online_retail.csv.gz", "--model", "item-knn:k=50")
    assert "REGENCY TEACUP" in printed.partition("bought together")[2][:100] and "POSTAGE" not in printed
    assert "Status 3" in printed and re.search(r"Replaced: ndcg@10|Status 4.*neither had seen", printed)


@pytest.mark.parametrize("name", ["movielens.py", "pokemon.py", "shop.py"])
def test_a_wrong_path_is_one_message(run, tmp_path, capsys, name):
    with pytest.raises(SystemExit, match="2"):
        run(name, tmp_path / "nowhere")
    assert "nowhere" in capsys.readouterr().err
