"""konomi with no settings beside the best published figures, on the splits that papers use.

`konomi.train(data, "auto")` is told only the question. Its lists are scored here, with no code of konomi's, and
the intervals resample users. The logs are read from KONOMI_DATA.

The figures found elsewhere are from each model's authors' repository, or for CM-GNN and GCE-GNN from notes on the
paper. Those of TIFU-KNN and LightFM are not published ones: they were run under these protocols.
"""

import argparse
import os
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from harness import header, row

import konomi


class Scored(NamedTuple):
    cases: pl.DataFrame  # user_id and value: a row for each list
    seconds: float  # to train


def trained(rows, **question):
    log = konomi.load(rows, order_column="position" if "position" in rows.columns else None)
    started = time.perf_counter()
    model = konomi.train(log, "auto", **question)
    return model, time.perf_counter() - started


def ndcg(lists, relevant, k):
    """For each user of `relevant`. The ideal list has min(k, their relevant items) hits."""
    relevant = relevant.select("user_id", "item_id").unique()
    gains = (
        lists.join(relevant, ["user_id", "item_id"])
        .group_by("user_id")
        .agg(gain=(1 / (pl.col("rank") + 1).log(2)).sum())
    )
    ideal = pl.lit(pl.Series(np.cumsum(1 / np.log2(np.arange(k) + 2)))).gather(pl.col("len").clip(upper_bound=k) - 1)
    users = relevant.group_by("user_id").len().join(gains, "user_id", "left")
    return users.select("user_id", value=pl.col("gain").fill_null(0) / ideal)


def next_item(folder):
    """Train without each user's last two rows. The second last is then given as history, and the last is the target."""
    rows = pl.read_parquet(folder / "log.parquet")
    back = pl.col("position").rank("ordinal", descending=True).over("user_id")
    model, seconds = trained(rows.filter(back > 2), split="leave-one-out")
    lists = model.recommend(history=rows.filter(back == 2).select("user_id", "item_id"))
    return Scored(ndcg(lists, rows.filter(back == 1), 10), seconds)


def next_click(folder):
    """Every prefix of a test session predicts the click after it, which may be a repeat."""
    model, seconds = trained(pl.read_parquet(folder / "train.parquet"), replay=True, repeats=True, metric="mrr@20")
    test = pl.read_parquet(folder / "test.parquet").sort("user_id", "position")
    cases = test.filter(pl.col("position") > pl.col("position").min().over("user_id"))
    cases = cases.with_columns(case=pl.format("case {}", pl.int_range(pl.len())))
    before = cases.select("user_id", "case", until="position").join(test, "user_id")
    before = before.filter(pl.col("position") < pl.col("until")).sort("case", "position")
    lists = model.recommend(k=20, history=before.select(user_id="case", item_id="item_id"))
    found = cases.join(lists.select("item_id", "rank", case="user_id"), ["case", "item_id"], "left")
    return Scored(found.select("user_id", value=(1 / pl.col("rank")).fill_null(0)), seconds)


def next_basket(folder):
    """Train without each user's last basket. All of it is relevant, repeats included."""
    rows, last = pl.read_parquet(folder / "log.parquet"), pl.col("position") == pl.col("position").max().over("user_id")
    model, seconds = trained(rows.filter(~last), split="last-basket", repeats=True)
    return Scored(ndcg(model.recommend(), rows.filter(last), 10), seconds)


def given_files(folder):
    model, seconds = trained(pl.read_parquet(folder / "train.parquet"), metric="ndcg@20")
    return Scored(ndcg(model.recommend(k=20), pl.read_parquet(folder / "test.parquet"), 20), seconds)


def new_items(folder):
    import new_items

    values, seconds = new_items.run(folder.parents[1])
    return Scored(pl.DataFrame({"user_id": np.arange(len(values)), "value": values}), seconds)


# log: the question, its protocol, the metric, the best figure found elsewhere, and the target.
RECORDS = {
    "beauty": ("Next item", next_item, "nDCG@10", "0.0611 BSARec", 0.067),
    "sports": ("Next item", next_item, "nDCG@10", "0.0323 eSASRec", 0.040),
    "diginetica": ("Next click", next_click, "MRR@20", "0.1919 CM-GNN; 0.1904 GCE-GNN", 0.210),
    "tafeng": ("Next basket", next_basket, "nDCG@10", "0.112 TIFU-KNN, rewritten", 0.153),
    "gowalla": ("No order, wide", given_files, "nDCG@20", "0.1617 NESCL; 0.1547 LightGCN", 0.158),
    "online-retail": ("New items", new_items, "nDCG@10", "0.323 LightFM, the better of two runs", 0.37),
}


def interval(cases):
    """95%, for the mean over the cases, of which one user may have many."""
    users = cases.group_by("user_id").agg(pl.col("value").sum(), pl.len())
    mean = cases["value"].mean()
    error = ((users["value"] - mean * users["len"]) ** 2).sum() ** 0.5 / len(cases)
    return mean - 1.96 * error, mean + 1.96 * error


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--logs", nargs="+", choices=RECORDS, default=RECORDS)
    print(__doc__)
    header("Question", "Log", "Metric", "Best found elsewhere", "konomi", "95% interval", "Target", "Seconds")
    for name in arguments.parse_args().logs:
        question, protocol, metric, record, target = RECORDS[name]
        cases, seconds = protocol(Path(os.environ["KONOMI_DATA"], "benchmarks", name))
        mean = cases["value"].mean()
        met = f"{target:.3f}: {'met' if mean >= target else 'missed'}"
        row(
            question,
            name,
            metric,
            record,
            f"**{mean:.4f}**",
            "{:.4f} to {:.4f}".format(*interval(cases)),
            met,
            f"{seconds:.0f}",
        )


if __name__ == "__main__":
    main()
