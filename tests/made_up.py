"""Small logs, matrices and models for the core's tests."""

import os
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import polars as pl
from hypothesis import strategies
from scipy.sparse import csr_array

import konomi
from konomi.evaluation.cache import SplitCache, SplitKey
from konomi.evaluation.dataset import Dataset
from konomi.evaluation.folds import Fold
from konomi.evaluation.splits import Split
from konomi.execution.jobs import Workspace
from konomi.kernels.csr import Csr
from konomi.models import Model, Search, setting
from konomi.models.scorers.plain import Chart
from konomi.recommender import prepare

rngs = strategies.integers(0, 2**32).map(np.random.default_rng)
widths = strategies.sampled_from([1, 2, 7, 8, 9, 17, 63, 64, 77, 131])


def cells(rng, rows, width, density=0.3):
    """A dense matrix of the values 1 to 5, so full of ties, with 0 for missing. A fifth of its rows are empty."""
    present = (rng.random((rows, width)) < density) & (rng.random((rows, 1)) < 0.8)
    return (present * rng.integers(1, 6, (rows, width))).astype(np.float32)


def sparse(dense):
    return Csr.from_scipy(csr_array(dense))


def dense(matrix):
    return matrix.scipy().toarray()


def log(users, items, values=None, seconds=None, kind=None):
    """A log from columns: ratings if there are values, else events."""
    columns = {"user_id": users, "item_id": items}
    kind = kind or ("events" if values is None else "ratings")
    if values is not None:
        columns["rating" if kind == "ratings" else "count"] = np.asarray(values, float)
    if seconds is not None:
        columns["timestamp"] = np.asarray(seconds, np.int64) + 1_600_000_000
    return konomi.load(pl.DataFrame(columns), kind=kind)


def table(log):
    """A log's rows as a table, with times as Unix seconds."""
    columns = {"user_id": log.user_ids.gather(log.users), "item_id": log.item_ids.gather(log.items)}
    if log.kind == "ratings":
        columns["rating"] = log.values
    return pl.DataFrame(columns | ({} if log.times is None else {"timestamp": log.times // 10**6}))


def shop(users=120, seed=0):
    """A table of orders. Each customer favours one of six shelves of ten items, and often takes an item again."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        for second in np.sort(rng.integers(200 * 86_400, size=rng.integers(1, 7))) + 1_600_000_000:
            items = np.where(rng.random(4) < 0.7, user % 6 * 10 + rng.integers(10, size=4), rng.integers(60, size=4))
            rows += [(user, int(item), int(second), f"order {user}-{second}") for item in dict.fromkeys(items)]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "order"], orient="row")


def shelves():
    """The item table of `shop`."""
    items = np.arange(60)
    return pl.DataFrame({"item_id": items, "shelf": [f"shelf {item // 10}" for item in items]})


def visits(users=500, seed=0):
    """A table of clicks by visitors who never come back. Each click tends to be on the item after the last."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        start, steps = 1_600_000_000 + 7200 * user, rng.choice([1, 1, 1, 2, 0, 17], rng.integers(1, 8))
        items = (rng.integers(60) + steps.cumsum()) % 60
        rows += [(user, int(item), start + 40 * at) for at, item in enumerate(items)]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")


def positions(table):
    """The table with each user's times replaced by 1, 2, 3, ..."""
    return table.with_columns(position=pl.col("timestamp").rank("dense").over("user_id")).drop("timestamp")


def rows(log):
    """A log's rows as a sorted list of (user id, item id, value, time)."""
    times = [0] * len(log) if log.times is None else log.times.tolist()
    ids = log.user_ids.gather(log.users), log.item_ids.gather(log.items)
    return sorted(zip(*ids, log.values.tolist(), times, strict=True))


def figures(result, metric="ndcg@10"):
    return dict(result.table.filter(pl.col("metric") == metric).select("model", "value").iter_rows())


def runs(result):
    return {run.name: run for run in result.cohorts[0].runs}


class Power(Model):
    """Popularity to a power: a model as a user would write one."""

    power: Annotated[float, Search(0, 2)] = setting(0, "At 0 all items tie.")

    def fit(self, train, context):
        return Chart(train.counts.astype(np.float32) ** self.power)


class Greedy(Power):
    """Claims memory that it does not use."""

    gigabytes: float = 1e6

    def memory(self, train):
        return int(self.gigabytes * 1e9)


class Fatal(Power):
    def fit(self, train, context):
        os._exit(1)


class Waiting(Power):
    """Leaves a file named after its process in `folder`, then waits until one named `go` is there too."""

    folder: str = ""

    def fit(self, train, context):
        Path(self.folder, f"{os.getpid()}.started").touch()
        try:
            while not Path(self.folder, "go").exists():
                context.step(0, 1)
                time.sleep(0.02)
        finally:
            Path(self.folder, "ended").touch()
        return super().fit(train, context)


def until(condition, seconds=120):
    """What `condition` returns, once that is true. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def environment(*paths):
    """For a program of its own, which can then import this module and anything in `paths`."""
    paths = [*paths, Path(__file__).parent, *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def training(log, repeats=False):
    """A whole log as a model gets it."""
    return prepare.training(prepare.compact(log), log.scale, log.liked(), repeats)


def fold(log, split, seed=0, repeats=False):
    return SplitCache(Dataset.of(log, repeats=repeats)).fold(SplitKey(seed, Split.parse(split)))


def fold_of(train, test, repeats=False):
    """The fold of two sides that were cut from one log."""
    return Fold.of(Dataset.of(train, repeats=repeats), train, test, Split("random", 0.2), unfiltered_rows=len(train))


def fit(model, rows, threads=1, free_memory=2**40):
    """The ranker of a model that is fitted to these `training` rows."""
    workspace = Workspace(SimpleNamespace(training=lambda key: rows), threads, lambda: free_memory)
    return workspace.fit(model, None, 0).system.ranker
