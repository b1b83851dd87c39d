import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import konomi
from konomi.cli import main


@pytest.fixture(scope="session")
def awkward():
    """Item names that a page could mangle or run."""
    return [
        "ミュウツー",
        "</script><script>window.hacked=1</script>",
        '"><img src=x onerror="window.hacked=1">',
        "<!--<script>{{ 7 * 7 }} $x$ &amp;",
        "long" * 300,
    ]


@pytest.fixture(scope="session")
def log(awkward):
    """Its users are e-mail addresses, and every name, attribute and column is awkward."""
    made = konomi.generate(150, 60, 3000, seed=1)
    names = [f"{at:02} {awkward[at % len(awkward)]}" for at in range(60)]
    attributes = {
        awkward[2]: [[awkward[at % 3], awkward[3]] for at in range(60)],
        "price": [None, float("nan"), *np.linspace(1, 9, 58)],
        "blank": pl.Series([None] * 60, dtype=pl.String),
    }
    return replace(
        made,
        user_ids=pl.Series([f"person{at:03}@example.org" for at in range(150)]),
        item_names=pl.Series(names),
        item_attributes=pl.DataFrame(attributes),
        source=awkward[1],
    )


@pytest.fixture(scope="session")
def result(log):
    models = ["ease", "item-knn:k=20,similarity=cosine,shrinkage=5", "mf:learning_rate=9"]
    return konomi.compare(log, models, cohorts=["all", "active:80"], split="random:0.2", trials=0)


@pytest.fixture(scope="session")
def study(log):
    return konomi.study(log, ["ease"], vary="share=0.25,0.5,1", samples=2, split="random:0.2", trials=0)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command line in an empty folder, for its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["konomi", *words])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return command
