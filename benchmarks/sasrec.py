"""Seconds per epoch of `sasrec` and of RecTools' SASRec, on the public logs in KONOMI_DATA. It takes a few minutes.

    make .venv-rectools/.ready
    python benchmarks/sasrec.py --peers .venv-rectools/bin/python

Both sides train without each user's last two rows. konomi's time is the median of whole epochs. RecTools' is the median
of a few batches, times the batches in an epoch: they are padded to one shape. It runs at the settings of the eSASRec
paper's SASRec with sampled softmax (github.com/blondered/transformer_benchmark, configs/paper/loo), which on beauty is
four times as wide as konomi's default. It learns from each user's last 50 or 200 rows, and konomi from all of them.
"""

import json
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np

PEER_SETTINGS = {
    "beauty": {"n_factors": 256, "session_max_len": 50, "n_blocks": 1, "dropout_rate": 0.2},
    "ml-1m-first-half": {"n_factors": 64, "session_max_len": 200, "n_blocks": 2, "dropout_rate": 0.1},
}
# The default, and a network of the peer's size.
SPECS = {
    "beauty": ["sasrec", "sasrec:factors=256,heads=1,length=50"],
    "ml-1m-first-half": ["sasrec", "sasrec:blocks=2,heads=1,length=200"],
}


def read(log):
    """Rows by user, then time. `later` counts the user's rows after each."""
    import polars as pl
    import tasks

    if log == "beauty":
        rows = pl.read_parquet(Path(os.environ["KONOMI_DATA"], "benchmarks/beauty/log.parquet"))
        rows = rows.with_columns(times=pl.col("position").cast(pl.Int64) * 10**6)
    else:
        rows = tasks.read(log).with_columns(times=pl.col("timestamp").dt.epoch("us"))
    rows = rows.sort("user_id", "times", maintain_order=True).select(
        "times",
        users=pl.col("user_id").rank("dense").cast(pl.Int32) - 1,
        items=pl.col("item_id").rank("dense").cast(pl.Int32) - 1,
        later=pl.int_range(pl.len()).reverse().over("user_id"),
    )
    return {column.name: column.to_numpy() for column in rows}


def histories(rows, without):
    """Every user as a query, without their last rows."""
    from konomi.data.events import Events
    from konomi.models import Queries

    users, items, times = (rows[name][rows["later"] >= without] for name in ("users", "items", "times"))
    n_users, n_items = rows["users"].max() + 1, rows["items"].max() + 1
    events = Events.of(users, n_users, items, np.ones(len(items), np.float32), times)
    everyone = np.arange(n_users, dtype=np.int32)
    return Queries(*events.merged(n_items, add=True), everyone, np.zeros(n_users, bool), lambda: events, list)


def fit(rows, model, threads):
    """The scorer, the seconds that its fit took, and those of each epoch but the first."""
    from konomi.kernels import pool
    from konomi.models import Context, Training

    train, ends = Training("events", histories(rows, 2), (1, 1), 1), []
    context = Context(np.random.default_rng(0), threads, lambda *_: ends.append(time.perf_counter()))
    with pool.serial_blas():
        started = time.perf_counter()
        return model.fit(train, context), time.perf_counter() - started, np.diff(ends)


def konomi_epoch(rows, job):
    from konomi.models import parse

    return float(np.median(fit(rows, parse(job["spec"]).with_settings(epochs=job["epochs"] + 1), job["threads"])[2]))


def konomi_accuracy(rows, job):
    """The default's fit, with early stopping. Its history at the test includes the second last row."""
    from konomi.models import SASRec

    scorer, seconds, _ = fit(rows, SASRec(), job["threads"])
    asked, last = histories(rows, 1), rows["later"] == 0
    seen = harness.matrix(rows["users"][~last], rows["items"][~last], (len(asked), asked.matrix.width))
    lists = harness.top(lambda users: scorer.score(asked.take(users)), seen, asked.users)
    ndcg = harness.ndcg(lists, asked.users, rows["users"][last], rows["items"][last]).mean()
    return (
        f"nDCG@10 {ndcg:.4f} on the last rows, from a fit of {seconds:.0f} s that kept epoch {scorer.facts['epochs']}"
    )


def rectools_epoch(rows, job):
    import pandas as pd
    from pytorch_lightning import Trainer
    from pytorch_lightning.callbacks import LambdaCallback
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    table = pd.DataFrame({"user_id": rows["users"], "item_id": rows["items"], "weight": 1.0})
    table["datetime"] = pd.to_datetime(rows["times"], unit="us")
    ends = []
    model = SASRecModel(loss="sampled_softmax", n_negatives=256, n_heads=1, **PEER_SETTINGS[job["log"]])
    clock = LambdaCallback(on_train_batch_end=lambda *_: ends.append(time.perf_counter()))
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    model._trainer = Trainer(max_steps=job["batches"] + 1, accelerator="cpu", callbacks=[clock], **quiet)
    model.fit(Dataset.construct(table[rows["later"] >= 2]))
    return float(np.median(np.diff(ends))) * len(model.data_preparator.get_dataloader_train())


def measure(python, side, rows, **job):
    """`side(rows, job)`, in a process of its own."""
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "rows.npz"), **rows)
        arguments = "--side", side.__name__, folder, json.dumps(job)
        if problem := harness.run(python, "sasrec.py", *arguments, threads=job["threads"]):
            raise SystemExit(f"{side.__name__} failed: {problem}")
        return json.loads(Path(folder, "result.json").read_text())


def main():
    arguments = harness.parser(__doc__)
    arguments.add_argument("--logs", nargs="+", choices=SPECS, default=SPECS)
    arguments.add_argument("--batches", type=int, default=8, help="of RecTools to time, after one to warm up")
    arguments.add_argument("--epochs", type=int, default=3, help="of konomi to time, after one to warm up")
    arguments.add_argument("--no-accuracy", action="store_true", help="skip the whole default fit on beauty")
    options = arguments.parse_args()
    if not os.environ.get("KONOMI_DATA"):
        raise SystemExit("Set KONOMI_DATA to the folder that holds the public logs.")
    harness.header("Log", "Model", "Seconds per epoch", "Times as fast")
    for log in options.logs:
        rows, job = read(log), {"log": log, "threads": options.threads}
        peer = measure(options.peers, rectools_epoch, rows, batches=options.batches, **job)
        harness.row(log, f"RecTools, scaled from {options.batches} batches", f"{peer:.1f}", "")
        for spec in SPECS[log]:
            ours = measure(sys.executable, konomi_epoch, rows, spec=spec, epochs=options.epochs, **job)
            harness.row(log, f"`{spec}`", f"{ours:.2f}", f"{peer / ours:.1f}")
    if "beauty" in options.logs and not options.no_accuracy:
        print(
            "\n`sasrec` on beauty:", measure(sys.executable, konomi_accuracy, read("beauty"), threads=options.threads)
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        name, folder, job = sys.argv[2:]
        result = globals()[name](dict(np.load(Path(folder, "rows.npz"))), json.loads(job))
        Path(folder, "result.json").write_text(json.dumps(result))
    else:
        main()
