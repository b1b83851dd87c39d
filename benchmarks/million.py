"""A million items: the default `train`, and its lists beside a full scan and beside implicit with faiss.

The log is generated, with 4M events to train on and 400,000 later ones to judge by. konomi lists for every user; the
slower sides are timed on a sample. Each indexed side is also compared with its own model's full scan, on 2,000 users.
"""

import json
import os
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np
from harness import K

SIZES = 400_000, 1_000_000, 4_400_000  # users, items, events
JUDGED, COMPARED, SINGLES = 10_000, 2000, 200  # users
THREADS = int(os.environ.get("OMP_NUM_THREADS", 1))  # as the harness sets it for a side


def prepare(folder, scale):
    """The log for konomi, and the same rows as arrays. Positions are the generator's ids less 1."""
    import konomi

    log = konomi.generate(*(int(size * scale) for size in SIZES), kind="events")
    later = log.times > np.quantile(log.times, 10 / 11)
    Path(folder, "log.pickle").write_bytes(pickle.dumps(log.take(~later)))
    judged = np.intersect1d(log.users[later], log.users[~later])
    np.savez(
        Path(folder, "rows.npz"),
        users=log.users,
        items=log.items,
        later=later,
        shape=[len(log.user_ids), len(log.item_ids)],
        judged=np.random.default_rng(0).permutation(judged)[:JUDGED],
    )


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def one_list(make, users):
    """The median of the seconds that one list takes."""
    return float(np.median([timed(lambda user=user: make(user))[1] for user in users[:SINGLES].tolist()]))


def ndcg(rows, lists):
    later = rows["later"]
    return float(harness.ndcg(lists, rows["judged"][: len(lists)], rows["users"][later], rows["items"][later]).mean())


def share(served, exact):
    return float((served[: len(exact), :, None] == exact[:, None]).any(axis=2).mean())


def accuracy(rows, served, exact):
    against = f"{ndcg(rows, served[: len(exact)]):.5f} against {ndcg(rows, exact):.5f}"
    return {"ndcg": ndcg(rows, served), "share": share(served, exact), "against": against}


def konomi_train(folder, rows):
    import konomi

    log = pickle.loads(Path(folder, "log.pickle").read_bytes())
    model, seconds = timed(lambda: konomi.train(log, threads=THREADS))
    model.save(Path(folder, "model.konomi"))
    return {"train": seconds, "spec": model.spec}


def konomi_lists(folder, rows):
    import konomi
    from konomi.models.scorers import index

    def as_array(table, users):
        order = np.argsort(users)
        return harness.listed(table, users[order] + 1)[np.argsort(order)] - 1

    model, judged = konomi.load_model(Path(folder, "model.konomi"), threads=THREADS), rows["judged"]
    model.recommend(judged[:COMPARED] + 1)  # builds the index and the tables of ids
    table, seconds = timed(model.recommend)
    times = {"one": one_list(lambda user: model.recommend([user + 1]), judged), "each": seconds / len(model.user_ids)}
    index.WIDE = np.inf
    exact, seconds = timed(lambda: model.recommend(judged[:COMPARED] + 1))
    exact = as_array(exact, judged[:COMPARED])
    scan = {"one": one_list(lambda user: model.recommend([user + 1]), judged), "each": seconds / len(exact)}
    return times | accuracy(rows, as_array(table, judged), exact) | {"scan": scan}


def numpy_scan(folder, rows):
    vectors = np.random.default_rng(0).standard_normal((rows["shape"][1], 64), np.float32)
    return {"one": one_list(lambda user: np.argpartition(vectors @ vectors[user], -K)[-K:], rows["judged"])}


def implicit_faiss(folder, rows):
    from implicit.als import AlternatingLeastSquares
    from implicit.ann.faiss import FaissModel
    from threadpoolctl import threadpool_limits

    earlier, judged = ~rows["later"], rows["judged"]
    seen = harness.matrix(rows["users"][earlier], rows["items"][earlier], rows["shape"])
    # The same trade between seen and unseen pairs as in konomi's `ials`, where implicit's default of 1 learns little.
    als = AlternatingLeastSquares(
        64, alpha=(seen.nnz / np.prod(rows["shape"])) ** -0.5, iterations=10, num_threads=THREADS, random_state=0
    )
    model = FaissModel(als, approximate_similar_items=False)
    with threadpool_limits(1, "blas"):
        seconds = timed(lambda: model.fit(seen, show_progress=False))[1]

    def measured(model, users):
        lists, seconds = timed(lambda: model.recommend(users, seen[users], K)[0])
        return lists, {
            "one": one_list(lambda user: model.recommend(user, seen[user], K), users),
            "each": seconds / len(users),
        }

    (served, times), (exact, scan) = measured(model, judged), measured(als, judged[:COMPARED])
    wider, few = {}, judged[:SINGLES]
    while wider.get("share", 0) < 0.95 and model.recommend_index.nprobe < model.nlist:
        model.recommend_index.nprobe = min(2 * model.recommend_index.nprobe, model.nlist)
        lists, wider = measured(model, few)
        wider |= {"share": share(lists, exact[: len(few)]), "cells": model.recommend_index.nprobe}
    return {"train": seconds, "scan": scan, "wider": wider} | times | accuracy(rows, served, exact)


def measure(python, side, folder, threads):
    """`side(folder, rows)` in a process of its own, with that process's peak memory."""
    import psutil

    sizes = [0]

    def watch(pid):
        with suppress(psutil.Error):
            sizes.append(psutil.Process(pid).memory_info().rss)

    if problem := harness.run(python, "million.py", "--side", side.__name__, folder, threads=threads, watch=watch):
        raise SystemExit(f"{side.__name__} failed: {problem}")
    return json.loads(Path(folder, "result.json").read_text()) | {"peak": max(sizes) / 1e9}


def show(name, found):
    formats = {"train": "{:.0f}", "peak": "{:.1f}", "one": "{:.2f}", "each": "{:.3f}", "ndcg": "{:.5f}"}
    formats |= {"share": "{:.1%}", "against": "{}"}
    found = found | {key: 1000 * found[key] for key in ("one", "each") if key in found}
    harness.row(name, *(form.format(found[key]) if key in found else "" for key, form in formats.items()))
    if "wider" in found:
        show(f"The same model, probing {found['wider']['cells']} cells to find 95%", found["wider"])
    if "scan" in found:
        show("The same model, scoring every item", found["scan"])


def main():
    arguments = harness.parser(__doc__)
    arguments.add_argument("--scale", type=float, default=1, help="of the users, items and events, for a quick look")
    options = arguments.parse_args()
    with TemporaryDirectory() as folder:
        prepare(folder, options.scale)
        times = "Train s", "Peak GB", "One list ms", "In a batch, ms a user"
        harness.header("Model", *times, "nDCG@10", "Of the full scan's items", "nDCG@10 beside the full scan's")
        show("NumPy, scanning 64 factors", {"one": measure(sys.executable, numpy_scan, folder, options.threads)["one"]})
        trained = measure(sys.executable, konomi_train, folder, options.threads)
        show("konomi's default", measure(sys.executable, konomi_lists, folder, options.threads) | trained)
        show("implicit's ALS with faiss, untuned", measure(options.peers, implicit_faiss, folder, options.threads))
    print(f"\nkonomi chose {trained['spec']}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        side, folder = globals()[sys.argv[2]], sys.argv[3]
        Path(folder, "result.json").write_text(json.dumps(side(folder, dict(np.load(Path(folder, "rows.npz"))))))
    else:
        main()
