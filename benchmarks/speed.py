"""konomi's speed beside its peers', on generated logs, with accuracy next to every time.

Each contender runs alone, in a process of its own, on the same rows and threads. The clock covers the job, not
putting the rows into the library's own container. contenders.py holds every setting.
"""

import hashlib
import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil
from harness import CACHE, header, ndcg, parser, row, run

from konomi.data import generator
from konomi.files import replacing
from konomi.text import size

SHAPES = {"1M": (6040, 3706, 1_000_209), "10M": (69_878, 10_677, 10_000_054), "smoke": (400, 300, 20_000)}

# job: the log, the measure of accuracy, the peers, and how many times as fast as the fastest konomi should be.
JOBS = {
    "user-knn": ("1M", "RMSE", ["Surprise", "LensKit"], 15),
    "mf": ("1M", "RMSE", ["Cornac", "Surprise"], 2),
    "ials": ("10M", "nDCG@10", ["irspack", "implicit", "LensKit"], 3),
    "ease": ("10M", "nDCG@10", ["irspack", "LensKit"], 4),
    "item-knn": ("10M", "nDCG@10", ["implicit", "LensKit", "irspack"], 2),
    "bpr": ("10M", "nDCG@10", ["implicit", "Cornac"], 2),
    "bayes-fm": ("1M", "RMSE", ["myFM"], 3),
    "bayes-fm-sets": ("1M", "RMSE", ["myFM"], 3),
    "top-10": ("10M", "nDCG@10", ["implicit"], 4),
    "load-csv": ("10M", "rows", ["Polars"], 0.25),
    "load-colons": ("10M", "rows", ["Polars"], 0.25),
}
OTHER_TARGETS = {("user-knn", "Surprise"): 500, ("mf", "Surprise"): 10}
FILES = {"load-csv": "log.csv", "load-colons": "log.dat"}

NOTES = """
Seconds are the median of the runs after a warm-up; a peer's first run counts if it takes 10 s or more. Memory is the
whole process's peak during the job. The ratio is the peer's time over konomi's. `~` marks a time scaled up from a
sample of users. LensKit's user kNN has only the centred cosine, and runs in one process. implicit and LensKit have one
iALS penalty for all rows, set to that of a typical row. In top-10 each side ranks with its own iALS factors. Both load
jobs stand beside Polars' bare read of the CSV."""


def prepared(shape):
    """A folder with the log as two text files, and as arrays with a random tenth of 2,000 users' rows held out."""
    folder = CACHE / f"{shape}-{hashlib.sha256(Path(generator.__file__).read_bytes()).hexdigest()[:12]}"
    if (folder / "rows.npz").exists():
        return folder
    log, rng = generator.generate(*SHAPES[shape]), np.random.default_rng(0)
    held = np.isin(log.users, rng.permutation(len(log.user_ids))[:2000]) & (rng.random(len(log)) < 0.1)
    for side in (log.users, log.items):  # libraries differ on unknown ids, so each keeps its first row
        held[np.unique(side, return_index=True)[1]] = False
    columns = {"users": log.users, "items": np.unique(log.items, return_inverse=True)[1].astype(np.int32)}
    columns |= {"values": log.values, "times": log.times}
    rows = {name: column[~held] for name, column in columns.items()}
    rows |= {f"test_{name}": column[held] for name, column in columns.items()}
    rows |= {"shape": [log.users.max() + 1, columns["items"].max() + 1]}
    rows |= {"judged": np.unique(rows["test_users"][rows["test_values"] >= 4])}

    folder.mkdir(parents=True, exist_ok=True)
    fields = [log.users + 1, log.items + 1, log.values.astype(np.int8), log.times // 1_000_000]
    table = pl.DataFrame(fields, schema=["user_id", "item_id", "rating", "timestamp"])
    table.write_csv(folder / "log.csv")
    table.select(pl.concat_str(pl.all(), separator="::")).write_csv(folder / "log.dat", include_header=False)
    with replacing(folder / "rows.npz", "generated data", force=True) as scratch:
        np.savez(scratch, **rows)
    return folder


def accuracy(measure, answer, folder):
    if measure == "rows":
        return f"{answer:,} rows"
    with np.load(folder / "rows.npz") as rows:
        if measure == "RMSE":
            return f"RMSE {np.sqrt(np.mean((answer.clip(1, 5) - rows['test_values']) ** 2)):.4f}"
        liked = rows["test_values"] >= 4
        return (
            f"nDCG@10 {ndcg(answer, rows['judged'], rows['test_users'][liked], rows['test_items'][liked]).mean():.4f}"
        )


def contend(job, name, folder, options):
    """What one contender measured, or the reason that it failed."""
    python = sys.executable if name in ("konomi", "Polars") else options.peers
    settings = json.dumps({"threads": options.threads, "runs": options.runs, "budget": options.budget})
    sizes = {}

    def watch(pid):  # from outside: a thread inside would miss whatever happens while a library holds the GIL
        with suppress(psutil.Error):
            sizes[time.time()] = psutil.Process(pid).memory_info().rss

    with TemporaryDirectory() as scratch:
        data, out = folder / FILES.get(job, "rows.npz"), Path(scratch, "out.npz")
        if error := run(python, "contenders.py", job, name, data, settings, out, threads=options.threads, watch=watch):
            return error
        result = dict(np.load(out))
    started, ended = result["span"]
    before = max(when for when in sizes if when <= started)
    return result | {"peak": max(used for when, used in sizes.items() if before <= when <= ended)}


def report(job, options):
    """Run the job and print its rows. Returns whether every contender finished."""
    shape, measure, peers, target = JOBS[job]
    shape = "smoke" if options.smoke else shape
    folder = prepared(shape)
    names = [name for name in ["konomi", *peers] if not options.contenders or name.lower() in options.contenders]
    results = {name: contend(job, name, folder, options) for name in names}
    seconds = {name: np.median(result["times"]) for name, result in results.items() if not isinstance(result, str)}
    fastest = min(seconds.keys() - {"konomi"}, key=seconds.get, default=None)
    for name, result in results.items():
        if name not in seconds:
            row(job, shape, name, "", "", "", f"failed: {result}", "", "")
            continue
        ratio = verdict = ""
        if name != "konomi" and "konomi" in seconds:
            times = seconds[name] / seconds["konomi"]
            ratio = f"{times:,.{0 if times >= 100 else 2}f}x"
            if wanted := OTHER_TARGETS.get((job, name), target if name == fastest else None):
                verdict = f"{wanted}x: {'met' if times >= wanted else 'missed'}"
        took = f"{'~' if result['scaled'] else ''}{seconds[name]:,.2f}"
        scored = accuracy(measure, result["answer"], folder)
        row(job, shape, name, took, len(result["times"]), size(result["peak"]), scored, ratio, verdict)
    return len(seconds) == len(results)


def main():
    libraries = sorted({"konomi", *(peer.lower() for _, _, peers, _ in JOBS.values() for peer in peers)})
    arguments = parser(__doc__)
    arguments.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS, metavar="JOB", help=", ".join(JOBS))
    arguments.add_argument("--contenders", nargs="+", choices=libraries, type=str.lower)
    arguments.add_argument("--runs", type=int, default=7, help="timed runs of each contender, at most")
    arguments.add_argument("--budget", type=float, default=10, help="stop repeating after this many timed seconds")
    arguments.add_argument("--smoke", action="store_true", help="a tiny log, to check that everything runs")
    options = arguments.parse_args()
    if options.runs < 1 or options.budget <= 0:
        arguments.error("--runs and --budget must be above 0")

    header("Job", "Log", "Contender", "Seconds", "Runs", "Memory", "Accuracy", "Ratio", "Target")
    finished = [report(job, options) for job in options.jobs]
    print(f"{NOTES} Threads: {options.threads}.")
    sys.exit(not all(finished))


if __name__ == "__main__":
    main()
