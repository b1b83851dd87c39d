import numpy as np

import konomi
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
