"""Every model, every use, on shapes unlike MovieLens: a search for slow corners, and a check of memory estimates."""

import argparse
import ctypes
import re
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import header, row

import konomi
from konomi.evaluation.cache import SplitCache
from konomi.evaluation.dataset import Dataset

SHAPES = {
    "tiny": (40, 30, 400, "ratings"),
    "dense": (25_000, 100, 1_800_000, "ratings"),
    "shop": (1_000_000, 200_000, 3_000_000, "events"),
    "heavy": (6, 100_000, 300_000, "events"),
    "1M": (6040, 3706, 1_000_000, "ratings"),
}
SETTINGS = {"epochs": 3, "factors": 14, "max_items": 5000}  # short runs, and a count of factors that fits no vector
USERS = 2000


@contextmanager
def peak():
    """Yields a list that ends up holding the most memory used beyond the start. It needs Linux."""

    def high_water():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier is used again unseen
    Path("/proc/self/clear_refs").write_text("5")  # lowers the mark to what is in use now
    before = high_water()
    yield (grown := [])
    grown.append(high_water() - before)


def training(log, repeats):
    return SplitCache(Dataset.of(log, repeats=repeats)).training(None)


def timed(work):
    started = time.perf_counter()
    return work(), f"{1000 * (time.perf_counter() - started):,.1f}"


def uses(log, model, path):
    trained, fit = timed(lambda: konomi.train(log, model, repeats=model.name == "buy-again"))
    users, items = log.user_ids.head(USERS).to_list(), log.item_ids.gather(log.items[:20]).to_list()
    pairs = pl.DataFrame({"user_id": log.user_ids.gather(log.users), "item_id": log.item_ids.gather(log.items)})
    trained.recommend(users[:1])  # builds the tables of ids
    others = [
        lambda: trained.recommend(users),
        lambda: trained.predict(pairs.head(100_000)) if trained.info["estimates_ratings"] else None,
        lambda: trained.similar(items[0]),
        lambda: trained.recommend(history=items),
        lambda: trained.recommend(users[:1], explain=True),
        lambda: trained.save(path),
        lambda: konomi.load_model(path),
    ]
    return [fit, *(timed(work)[1] for work in others)]


def memory(rows, model):
    rows.counts, rows.events, rows.period  # noqa: B018  (all models share these)
    with peak() as grown:
        model.fit(rows, konomi.models.Context(np.random.default_rng(0), 2))
    return [f"{size / 1e6:,.0f}" for size in (grown[0], model.memory(rows))]


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    arguments.add_argument("--models", nargs="+", default=konomi.models.REGISTRY)
    arguments.add_argument(
        "--memory", action="store_true", help="measure memory, on Linux; set MALLOC_MMAP_THRESHOLD_=65536 too"
    )
    options = arguments.parse_args()
    steps = "Fit", "Lists", "Predict", "Similar", "New user", "Explain", "Save", "Load"
    header("Shape", "Model", *(["Peak MB", "Estimated MB"] if options.memory else steps))
    with TemporaryDirectory() as folder:
        for shape in options.shapes:
            *sizes, kind = SHAPES[shape]
            log = konomi.generate(*sizes, kind=kind)
            for name in options.models:
                declared, rows = konomi.models.REGISTRY[name], training(log, name == "buy-again")
                model = declared(**{key: value for key, value in SETTINGS.items() if key in declared.model_fields})
                if name == "blend":
                    members = konomi.models.IALS(epochs=3), konomi.models.RP3Beta(), konomi.models.NextItem()
                    model = declared(members=members, weights=(1,) * 22)
                if not model.unsuited(rows):
                    if options.memory:
                        model.fit(
                            training(konomi.generate(*SHAPES["tiny"][:3], kind=kind), True),
                            konomi.models.Context(np.random.default_rng(0)),
                        )
                    row(
                        shape,
                        name,
                        *(memory(rows, model) if options.memory else uses(log, model, Path(folder, "model"))),
                    )
    print(f"\nMilliseconds. Lists are for up to {USERS:,} users, and predict is of up to 100,000 pairs.")


if __name__ == "__main__":
    main()
