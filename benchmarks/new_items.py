"""nDCG@10 among items that nobody has had, on online-retail, from their descriptions alone.

The rows are the distinct pairs with a customer, a positive quantity and a code that starts with five digits. An item's
text is its alphabetically first description, and it is new if the CRC-32 of its code is a multiple of 5. Training gets
the other items' rows. The new ones are then ranked for each customer who took one.
"""

import os
import time
import zlib
from pathlib import Path

import numpy as np
import polars as pl
from harness import K, listed, ndcg

import konomi


def pairs_and_items(data_folder):
    """Users and items are numbered, for the scoring."""
    orders = pl.read_csv(Path(data_folder, "online-retail", "online_retail.csv.gz"), infer_schema=False).filter(
        pl.col("CustomerID").is_not_null(),
        pl.col("Quantity").cast(int) > 0,
        pl.col("StockCode").str.contains(r"^\d{5}"),
    )
    orders = orders.with_columns(user_id=pl.col("CustomerID").cast(int), item_id=pl.col("StockCode").rank("dense"))
    items = orders.group_by("item_id", "StockCode").agg(name=pl.col("Description").min()).sort("item_id")
    new = pl.Series([zlib.crc32(code.encode()) % 5 == 0 for code in items["StockCode"]])
    return orders.select("user_id", "item_id").unique(maintain_order=True), items.select("item_id", "name", new=new)


def run(data_folder, model="auto", threads=None):
    """Each tested user's nDCG@10, and the seconds that it took to train and to add the new items."""
    pairs, items = pairs_and_items(data_folder)
    known, new = (items.filter(new=flag).drop("new") for flag in (False, True))
    train, test = (pairs.join(part, "item_id", "semi") for part in (known, new))
    started = time.perf_counter()
    trained = konomi.train(konomi.load(train, items=known), model, split="new-items:0.2", threads=threads)
    trained = trained.with_items(new)
    seconds = time.perf_counter() - started
    liked = test["user_id"].to_numpy(), test["item_id"].to_numpy()
    users = np.unique(liked[0])
    lists = listed(trained.recommend(users=users.tolist(), k=K, only=new["item_id"]), users)
    return ndcg(lists, users, *liked), seconds


if __name__ == "__main__":
    scores, seconds = run(os.environ["KONOMI_DATA"])
    print(f"nDCG@{K} {scores.mean():.4f} for {len(scores):,} users, after {seconds:.0f} s")
