from konomi.report.recipes import Recipes


def test_given_rows_train_too_and_their_passwords_stay_out(result):
    recipes = Recipes(["log.csv", "--kind", "ratings"], "postgresql://me:secret@localhost/shop", "tuning.csv")
    train, repeat = recipes.train(result), recipes.repeat("compare", result)
    assert train.index("tuning.csv") < train.index("localhost/shop") < train.index("--kind")
    assert "--validation tuning.csv" in repeat and "localhost/shop" in repeat
    assert "secret" not in train + repeat
