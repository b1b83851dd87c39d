"""`graph` beside SANSA on a wide catalogue, and `text` beside LightFM on new items, on the logs in KONOMI_DATA.

    make .venv-catalogs/.ready
    python benchmarks/catalogs.py --peers .venv-catalogs/bin/python

Nothing is tuned, on either side. A time is that of one fit, after a fit on a few rows that compiles what needs it.
"""

import logging
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np

WARM_UP_USERS = 30


def gowalla():
    import polars as pl

    folder = Path(os.environ["KONOMI_DATA"], "benchmarks", "gowalla")
    train, test = (pl.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    return numbered(pl.concat([train, test]), np.arange(len(train) + len(test)) >= len(train))


def online_retail():
    import new_items

    pairs, items = new_items.pairs_and_items(os.environ["KONOMI_DATA"])
    held = pairs["item_id"].is_in(items.filter("new")["item_id"].implode()).to_numpy()
    return numbered(pairs, held) | {"new": items["new"].to_numpy(), "names": np.array(items["name"].fill_null(""), str)}


def numbered(pairs, held):
    """Training rows, and the test rows of users who have some."""
    users, items = (np.unique(pairs[name], return_inverse=True)[1] for name in ("user_id", "item_id"))
    tested = held & np.isin(users, users[~held])
    rows = {"users": users[~held], "items": items[~held], "test_users": users[tested], "test_items": items[tested]}
    return rows | {"shape": np.array([users.max() + 1, items.max() + 1]), "judged": np.unique(users[tested])}


def konomi(rows, threads):
    """Like each contender, it returns what is timed, and how to get lists from that."""
    import polars as pl

    import konomi

    pairs, spec, items, only = pl.DataFrame({"user_id": rows["users"], "item_id": rows["items"]}), "graph", None, None
    if "names" in rows:
        items = pl.DataFrame({"item_id": np.arange(len(rows["names"])), "name": rows["names"]})
        spec, only = "text:encoder=none", np.flatnonzero(rows["new"]).tolist()
    log = konomi.load(pairs, items=items)

    def lists(model):
        return harness.listed(model.recommend(rows["judged"].tolist(), k=harness.K, only=only), rows["judged"])

    return lambda: konomi.train(log, spec, trials=0, threads=threads), lists


def sansa(rows, threads):
    import sansa

    logging.disable(logging.INFO)
    seen = harness.matrix(rows["users"], rows["items"], rows["shape"])
    inverter = sansa.UMRUnitLowerTriangleInverterConfig(scans=1, finetune_steps=5)
    config = sansa.SANSAConfig(20.0, 5e-4, sansa.ICFGramianFactorizerConfig(), inverter)

    def fit():
        (model := sansa.SANSA(config)).fit(seen)
        return model

    return fit, lambda model: harness.top(lambda users: model.forward(seen[users]).toarray(), seen, rows["judged"])


def lightfm(rows, threads):
    from lightfm import LightFM
    from sklearn.feature_extraction.text import TfidfVectorizer

    seen, known = harness.matrix(rows["users"], rows["items"], rows["shape"]), ~rows["new"]

    def fit():
        words = TfidfVectorizer().fit_transform(rows["names"])
        model = LightFM(no_components=64, loss="warp", random_state=0)
        return model.fit(seen[:, known], item_features=words[known], epochs=30, num_threads=threads), words

    def lists(fitted):
        model, words = fitted
        biases, vectors = model.get_item_representations(words)
        biases[known] = -np.inf
        return harness.top(lambda users: model.user_embeddings[users] @ vectors.T + biases, seen, rows["judged"])

    return fit, lists


JOBS = {"graph": (gowalla, "SANSA"), "text": (online_retail, "LightFM")}


def side(name, data, threads, out):
    """Runs in the contender's own process."""
    rows, contender = dict(np.load(data)), globals()[name.lower()]
    few = rows["users"] < WARM_UP_USERS
    met, items = np.unique(rows["items"][few], return_inverse=True)  # SANSA fails on items without rows
    small = {"users": rows["users"][few], "items": items, "shape": (WARM_UP_USERS, len(met))}
    contender(rows | small | {name: rows[name][met] for name in rows.keys() & {"names", "new"}}, int(threads))[0]()
    fit, lists = contender(rows, int(threads))
    started = time.perf_counter()
    model = fit()
    np.savez(out, seconds=time.perf_counter() - started, lists=lists(model))


def main():
    arguments = harness.parser(__doc__)
    arguments.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    options = arguments.parse_args()
    harness.header("Job", "Log", "Contender", "Seconds", "nDCG@10", "Ratio")
    for job in options.jobs:
        (read, peer), threads, seconds = JOBS[job], options.threads, []
        rows = read()
        with TemporaryDirectory() as folder:
            data, out = Path(folder, "rows.npz"), Path(folder, "out.npz")
            np.savez(data, **rows)
            for name, python in ("konomi", sys.executable), (peer, options.peers):
                if error := harness.run(python, "catalogs.py", "--side", name, data, threads, out, threads=threads):
                    raise SystemExit(f"{name} failed: {error}")
                result = dict(np.load(out))
                seconds.append(result["seconds"])
                score = harness.ndcg(result["lists"], rows["judged"], rows["test_users"], rows["test_items"]).mean()
                ratio = f"{seconds[-1] / seconds[0]:.1f}x" if name == peer else ""
                harness.row(job, read.__name__.replace("_", "-"), name, f"{seconds[-1]:.2f}", f"{score:.4f}", ratio)


if __name__ == "__main__":
    side(*sys.argv[2:]) if sys.argv[1:2] == ["--side"] else main()
