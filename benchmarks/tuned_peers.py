"""Tune irspack's models on a validation split, refit them, and save their lists. Runs in the peers' environment.

It is given the training rows and who needs a list, and never a test row.
"""

import json
import sys
from functools import cache

import irspack
import numpy as np
from harness import matrix, ndcg, top

# EASE is cubic in items, so on larger catalogues it covers the most popular. irspack's crashed on 27,000.
EASE_ITEMS = {"fit": 4000, "train": 16_000}

# For each setting, the value to start from and the values to walk along.
PEERS = {
    "EASE": (irspack.DenseSLIMRecommender, {"reg": (300, [3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000])}),
    "iALS": (
        irspack.IALSRecommender,
        {
            "reg": (0.01, [0.0003, 0.001, 0.003, 0.01, 0.02, 0.04, 0.1]),
            "n_components": (32, [4, 8, 16, 32, 64, 128, 256]),
            "alpha0": (0.3, [0.003, 0.01, 0.03, 0.1, 0.3, 1]),
        },
    ),
    "RP3beta": (
        irspack.RP3betaRecommender,
        {
            "beta": (0.3, [0, 0.15, 0.3, 0.45, 0.6, 0.75]),
            "top_k": (100, [10, 30, 100, 300, 1000]),
            "normalize_weight": (False, [False, True]),
        },
    ),
    "user kNN": (
        irspack.CosineUserKNNRecommender,
        {
            "top_k": (100, [10, 25, 50, 100, 200, 400, 1000]),
            "shrinkage": (0, [0, 10, 100, 1000]),
            "feature_weighting": ("NONE", ["TF_IDF", "NONE", "BM_25"]),
        },
    ),
}


def climb(quality, space):
    """Move one setting a step at a time for as long as any step helps."""
    judge = cache(lambda values: quality(dict(zip(space, values, strict=True))))
    best, before = tuple(start for start, _ in space.values()), None
    while best != before:
        before = best
        for at, (_, values) in enumerate(space.values()):
            for step in (1, -1):
                while 0 <= (index := values.index(best[at]) + step) < len(values):
                    moved = (*best[:at], values[index], *best[at + 1 :])
                    if judge(moved) <= judge(best):
                        break
                    best = moved
    return dict(zip(space, best, strict=True))


def lists(model, settings, rows, part, users):
    settings, most_items = dict(settings), EASE_ITEMS[part] if model is PEERS["EASE"][0] else None
    read = rows[f"{part}_liked"] if settings.pop("input") == "liked" else slice(None)
    seen = matrix(rows[f"{part}_users"], rows[f"{part}_items"], rows["shape"])
    counts = seen.getnnz(axis=0)
    items = np.sort(np.argsort(-counts)[: np.count_nonzero(counts)][:most_items])
    given = matrix(rows[f"{part}_users"][read], rows[f"{part}_items"][read], rows["shape"])
    fitted = model(given[:, items], **settings).learn()
    return items[top(fitted.get_score, seen[:, items], users)]


def tune(name, rows):
    model, space = PEERS[name]
    judges = np.unique(rows["valid_users"])

    def quality(settings):
        found = lists(model, settings, rows, "fit", judges)
        return ndcg(found, judges, rows["valid_users"], rows["valid_items"]).mean()

    inputs = ["presence"] if rows["train_liked"].all() else ["presence", "liked"]
    best = climb(quality, {"input": ("presence", inputs)} | space)
    return best, lists(model, best, rows, "train", rows["users"])


if __name__ == "__main__":
    given = dict(np.load(sys.argv[1]))
    tuned = {name: tune(name, given) for name in PEERS}
    chosen = json.dumps({name: settings for name, (settings, _) in tuned.items()})
    np.savez(sys.argv[2], settings=chosen, **{name: found for name, (_, found) in tuned.items()})
