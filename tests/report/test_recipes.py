from dataclasses import replace

import numpy as np

import konomi
from konomi.cli.rules import Typed
from konomi.experiments.result import Result, Winner
from konomi.models import parse
from konomi.models.tree_blend import TreeBlend
from konomi.report.recipes import Recipes


def test_given_rows_train_too_and_their_passwords_stay_out(result):
    recipes = Recipes(["log.csv", "--kind", "ratings"], "postgresql://me:secret@localhost/shop", "tuning.csv")
    train, repeat = recipes.train(result), recipes.repeat("compare", result)
    assert train.index("tuning.csv") < train.index("localhost/shop") < train.index("--kind")
    assert "--validation tuning.csv" in repeat and "localhost/shop" in repeat
    assert "secret" not in train + repeat


def test_in_python_given_rows_train_too(log):
    held = np.arange(len(log)) % 5 == 0
    names = {"konomi": konomi, "data": log.take(~held), "test": log.take(held)}
    exec(Recipes().train(konomi.compare(names["data"], ["popular"], test=names["test"])), names)
    assert names["model"].info["rows"] == len(log)


def test_the_passwords_of_rules_stay_out():
    address = "postgresql://me:secret@localhost/shop"
    assert Typed(address, address, None, None, None).words[1::2] == ["postgresql://me@localhost/shop"] * 2


def test_a_blend_with_trees_is_said_to_be_learned_again(result, monkeypatch):
    trees = TreeBlend.of((parse("ease"), parse("item-knn")), (1, 1))
    monkeypatch.setattr(Result, "best", Winner.of(trees, {}))
    recipes = Recipes(["log.csv"], figures="out/results.json")
    named, usual = (replace(result, settings=result.settings | {"models": each}) for each in (["ease", "blend"], None))
    assert "--model out/results.json --split" in recipes.train(named) and "trees again" in recipes.caveat(named)
    assert "--model blend --split" in recipes.train(usual) and "tunes the members" in recipes.caveat(usual)
    assert "result.best" in Recipes().train(usual) and Recipes().caveat(usual) is None


def test_the_report_says_which_rows_tuning_used(log, tmp_path):
    held = np.arange(len(log)) % 5 == 0
    konomi.write_report(konomi.compare(log.take(~held), ["popular"], validation=log.take(held)), tmp_path / "a.html")
    assert "Any tuning used the given validation rows" in (tmp_path / "a.html").read_text()
