"""A made-up shop whose baskets, rhythms and families of products are known."""

import functools
from datetime import datetime, timedelta

import numpy as np
import polars as pl

import konomi

COLOURS = ["red", "blue", "green", "pink", "black", "white", "amber", "ivory"]
FAMILIES = ["lunch bag", "tea cup", "wall clock"]
PAIRS = [("torch", "batteries"), ("pasta", "pesto"), ("paint", "brush"), ("tent", "pegs")]
OTHERS = [
    "soap",
    "candle",
    "broom",
    "kettle",
    "pillow",
    "ladder",
    "mirror",
    "notebook",
    "umbrella",
    "whisk",
    "doormat",
    "vase",
]
START = datetime(2024, 1, 1)


def items():
    names = [f"{family} {colour}" for family in FAMILIES for colour in COLOURS]
    names += [name for pair in PAIRS for name in pair] + OTHERS + ["milk", "postage"]
    places = np.arange(len(names))
    return pl.DataFrame(
        {
            "item_id": [name.replace(" ", "-") for name in names],
            "name": [name.title() for name in names],
            "brand": [["Acme", "Birch", "Cobalt", "Dune", "Elm", None][at % 6] for at in places],
            "tags": [["home", "gift", "garden", "kitchen"][at % 4 : at % 4 + 1 + at % 2] for at in places],
            "price": 0.5 * (places + 1),
            "since": [(START + timedelta(days=int(at))).date() for at in places],
        }
    )


@functools.cache
def orders(n_users=120, seed=0):
    """Everyone orders weekly, with milk in every other order and postage in most. Lunch bags sell well, singly."""
    random, ids, rows = np.random.default_rng(seed), items()["item_id"].to_list(), []
    for user in range(n_users):
        for week in range(8):
            basket = {*PAIRS[(user + week // 6) % 4], *random.choice(OTHERS, 1), random.choice(ids[8:24])}
            basket |= {random.choice(ids[:8])} | ({"milk"} if week % 2 else set())
            basket |= {"postage"} if random.random() < 0.9 else set()
            time = START + timedelta(weeks=week, hours=user)
            rows += [(f"u{user}", str(item), time) for item in sorted(basket)]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")


@functools.cache
def model(spec="ease:l2=50", repeats=True):
    return konomi.train(konomi.load(orders(), items=items()), spec, repeats=repeats, trials=0)


def listed(table):
    return table["item_id"].to_list()
