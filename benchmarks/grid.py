"""Time the grid of examples/movielens.py beside the same kNN and MF runs through Surprise.

konomi runs all of it: both cohorts and six models, the two FMs included, with the split, every metric, the intervals
and the verdict. Surprise runs only the two kNNs and MF, on the same training rows. Its lists are made for a sample of
the users, and that time is scaled to all of them. Neither side is charged for reading the file or for compiling.
"""

import argparse
import runpy
import time
from dataclasses import replace

import numpy as np
import surprise
from harness import HERE, K, header, row

import konomi
from konomi.evaluation.cache import SplitCache, SplitKey
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.dataset import Dataset
from konomi.evaluation.splits import Split

EXAMPLE = runpy.run_path(str(HERE.parent / "examples" / "movielens.py"))
MODELS, PROTOCOL = EXAMPLE["AS_INTENDED"], EXAMPLE["PROTOCOL"]


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def twin(model):
    """The same model in Surprise."""
    if model.name == "mf":
        return surprise.SVD(model.factors, model.epochs, False, lr_all=model.learning_rate, reg_all=model.l2)
    options = {"name": model.similarity, "shrinkage": model.shrinkage}
    return surprise.KNNWithMeans(model.k, model.min_k, options, verbose=False)


def lists(fitted, train, floor, users):
    """Through `predict`, which is how Surprise's manual makes a top ten. Only eligible items are asked for."""
    for user in users.tolist():
        items = np.setdiff1d(np.flatnonzero(train.counts >= floor), train.matrix.row(user)[0]).tolist()
        sorted(items, key=lambda item, user=user: -fitted.predict(user, item).est)[:K]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="a MovieLens folder or zip with times, or movielens:100k|1m|10m")
    parser.add_argument("--users", type=int, default=300, help="in each cohort")
    parser.add_argument("--sample", type=int, default=20, help="the users that Surprise ranks for")
    parser.add_argument("--threads", type=int, help="for konomi; all cores by default. Surprise uses one.")
    options = parser.parse_args()
    log = replace(konomi.load(options.data), item_attributes=None, user_attributes=None)
    cohorts = [f"random:{options.users}", f"active:{options.users}"]

    def grid():
        return konomi.compare(log, list(MODELS.values()), cohorts=cohorts, threads=options.threads, **PROTOCOL)

    grid()
    ours, theirs = np.median([timed(grid)[1] for _ in range(3)]), 0.0
    header("Cohort", "Surprise", "Fit", f"Lists (scaled from up to {options.sample} users)")
    cache = SplitCache(Dataset.of(log, liked=PROTOCOL["liked"]))
    for cohort in cohorts:
        fold = cache.fold(SplitKey(0, Split.parse(PROTOCOL["split"]), Cohort.parse(cohort)))
        matrix, users = fold.train.matrix, fold.users[fold.judged(for_ratings=False)]
        cells = zip(matrix.rows.tolist(), matrix.indices.tolist(), matrix.data.tolist(), strict=True)
        reader = surprise.Reader(rating_scale=log.scale)
        rows = surprise.Dataset(reader).construct_trainset([(*cell, None) for cell in cells])
        sample = np.random.default_rng(0).permutation(users)[: options.sample]
        for label in ("default kNN", "changed kNN", "MF"):
            fitted, fit = timed(twin(MODELS[label]).fit, rows)
            rank = timed(lists, fitted, fold.train, MODELS[label].min_item_count, sample)[1] * len(users) / len(sample)
            theirs += fit + rank
            row(cohort, label, f"{fit:.2f} s", f"{rank:.1f} s")
    print(f"\nSurprise: {theirs:.1f} s, with lists scaled. konomi: {ours:.2f} s (median of 3). {theirs / ours:.0f}x.")


if __name__ == "__main__":
    main()
