"""The accuracy tasks: public logs from the folder in KONOMI_DATA, split by code that shares nothing with konomi."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

LATER, THIS_VISIT, NO_TIMES = "time:0.15", "last:10,share=0.2", "random:0.2"

# name: the log, the split, the lowest liked rating (None for events), and the nDCG@10 to reach
TASKS = {
    "retail-later": ("online-retail", LATER, None, 0.155),
    "ml-1m-later": ("ml-1m-first-half", LATER, 4, 0.270),
    "ml-100k-visit": ("ml-100k", THIS_VISIT, 4, 0.190),
    "ml-1m-visit": ("ml-1m-first-half", THIS_VISIT, 4, 0.185),
    "steam": ("steam", NO_TIMES, None, 0.290),
    "ml-small-visit": ("ml-latest-small", THIS_VISIT, 4, None),
    "tweetings-later": ("movietweetings-10k", LATER, 8, None),
    "retailrocket": ("retailrocket", NO_TIMES, None, None),
    "book-crossing": ("book-crossing", NO_TIMES, None, None),
    "jester": ("jester", NO_TIMES, 5, None),
}


@dataclass(frozen=True)
class Task:
    """Both frames have user_id, item_id and, where the log has them, rating and timestamp."""

    train: pl.DataFrame
    test: pl.DataFrame  # only the liked rows of users with history
    split: str
    liked: float | None


def task(name: str, seed: int = 0) -> Task:
    """Each user's first row per item, split. The seed orders equal times and draws random splits."""
    log, split, liked, _ = TASKS[name]
    rows = read(log)
    rows = rows[np.random.default_rng(seed).permutation(len(rows))]  # so that file order gives nothing away
    if "timestamp" in rows.columns:
        rows = rows.sort("timestamp", maintain_order=True)
    return hold_out(rows.unique(["user_id", "item_id"], keep="first", maintain_order=True), split, liked)


def hold_out(rows: pl.DataFrame, split: str, liked: float | None) -> Task:
    """Split rows that are in time order, or without times in random order. On `train`, this gives a validation."""
    if split == LATER:
        held = pl.col("timestamp") > rows["timestamp"][int(0.85 * len(rows))]
    else:
        held = (pl.int_range(pl.len()).reverse() < (pl.len() // 5).clip(upper_bound=10)).over("user_id")
    train, test = rows.filter(~held), rows.filter(held)
    test = test.join(train, on="user_id", how="semi", maintain_order="left")
    return Task(train, test if liked is None else test.filter(pl.col("rating") >= liked), split, liked)


def read(log: str) -> pl.DataFrame:
    if not os.environ.get("KONOMI_DATA"):
        raise SystemExit("Set KONOMI_DATA to the folder that holds the public logs.")
    folder = Path(os.environ["KONOMI_DATA"]) / log
    match log:
        case "online-retail":
            rows = pl.read_csv(folder / "online_retail.csv.gz", infer_schema=False)
            rows = rows.filter(pl.col("CustomerID").is_not_null(), pl.col("Quantity").cast(int) > 0)
            return rows.select(
                user_id="CustomerID", item_id="StockCode", timestamp=pl.col("InvoiceDate").str.to_datetime()
            )
        case "steam" | "retailrocket":
            files = sorted(folder.glob("game_play.dat" if log == "steam" else "*_ecommerce.dat"))
            rows = pl.concat(pl.read_csv(path, separator="\t") for path in files)
            return rows.select(user_id=pl.nth(0), item_id=pl.nth(1))
        case "book-crossing":  # every row counts as a read, whatever its rating
            rows = pl.read_csv(
                folder / "BX-Book-Ratings.csv", separator=";", has_header=False, infer_schema=False, encoding="latin-1"
            )
            return rows.select(user_id=pl.nth(0), item_id=pl.nth(1))
        case "jester":
            cells = np.loadtxt(folder / "jester-data-1.csv.gz", delimiter=",")[:, 1:]
            users, items = np.nonzero(cells != 99)
            return pl.DataFrame({"user_id": users, "item_id": items, "rating": cells[users, items]})
        case "ml-100k":
            rows = pl.read_csv(folder / "u.data", separator="\t", has_header=False)
        case "ml-latest-small":
            rows = pl.read_csv(folder / "ratings.csv")
        case _:
            rows = pl.read_csv(folder / "ratings.dat", separator=":", has_header=False)[:, ::2]
    return rows.select(user_id=pl.nth(0), item_id=pl.nth(1), rating=pl.nth(2), timestamp=pl.from_epoch(pl.nth(3)))
