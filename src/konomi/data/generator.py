"""Made-up logs with planted tastes, long tails, attributes, trends and visits.

Items stand on shelves, a few per genre, and each shelf is a point in a small taste space. A user is a point there
too: nearness decides both which shelves they pick from and, with a bias on each side, how they rate what they pick.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import get_args

import numpy as np
import polars as pl

from konomi.data.interactions import Interactions, Kind
from konomi.errors import KonomiError, unknown
from konomi.machine import free_memory
from konomi.text import count, size

_GENRES = "Action Adventure Animation Comedy Crime Documentary Drama Fantasy Horror Mystery Romance Sci-Fi"
_ADJECTIVES = """Amber Ancient Autumn Blue Borrowed Bright Copper Crimson Crooked Distant Drifting Electric Emerald
Endless Faded Forgotten Frozen Gentle Glass Golden Hidden Hollow Ivory Last Little Lonely Lucky Midnight Misty Northern
Painted Paper Quiet Restless Secret Silver Sleeping Velvet Wandering Wild"""
_NOUNS = """Atlas Balloon Bridge Canyon Carousel Citadel Clock Comet Compass Crane Engine Falcon Ferry Forest Fox Garden
Harbour Heron Horizon Island Kite Lantern Letter Library Lighthouse Meadow Mirror Moon Mountain Orchard Parade Piano
River Signal Sparrow Station Teahouse Tide Umbrella Voyage"""

_TASTES = 10  # dimensions of the taste space; the first also runs from old to new items, and from old to young users
_SHELVES = 48
_START, _SPAN = 1_672_531_200, 730 * 86_400  # two years from 1 January 2023, in seconds
_CHUNK = 500_000  # rows made at a time


@dataclass(frozen=True)
class _Catalogue:
    """Items in shelf order, the most popular of each shelf first."""

    centres: np.ndarray  # shelves x tastes
    crowd: np.ndarray  # per shelf: its popularity
    shelf: np.ndarray
    reach: np.ndarray  # shelf + the share of that shelf's popularity up to and including this item
    tastes: np.ndarray  # items x tastes
    quality: np.ndarray
    peak: np.ndarray  # when it trends, as a share of the whole span
    fad: np.ndarray  # the share of its rows that fall near the peak
    turn: np.ndarray  # 0 to 1: how late in a visit it tends to come


def generate(users: int, items: int, ratings: int, *, kind: Kind = "ratings", seed: int = 0) -> Interactions:
    """A made-up log of exactly `ratings` rows, no pair twice, with integer ids from 1.

    Ratings run from 1 to 5; events have no value. Every user has a row if there are enough to go round.
    """
    _check(users, items, ratings, kind, seed)
    rng = np.random.default_rng(seed)
    catalogue = _catalogue(items, rng)
    counts = _activity(min(users, ratings), items, ratings, rng)
    tastes = rng.standard_normal((len(counts), _TASTES), np.float32)
    position = rng.permutation(items).astype(np.int32)  # so that an id says nothing about its item

    rows = np.empty(ratings, np.int32), np.ones(ratings, np.float32), np.empty(ratings, np.int64)
    starts = np.append(0, counts.cumsum())
    work = (counts + _SHELVES // 4).cumsum() // _CHUNK  # a user costs some memory even with few rows
    for first, last in pairwise([*np.unique(work, return_index=True)[1], len(counts)]):
        part = slice(starts[first], starts[last])
        user = np.repeat(np.arange(last - first), counts[first:last])
        item = _pick(catalogue, tastes[first:last], counts[first:last], user, rng)
        item, seconds = _visit(catalogue, counts[first:last], user, item, rng)
        rows[0][part], rows[2][part] = position[item], seconds * 1_000_000
        if kind == "ratings":
            rows[1][part] = _rate(catalogue, tastes[first:last], user, item, rng)

    return Interactions(
        kind,
        np.repeat(np.arange(len(counts), dtype=np.int32), counts),
        *rows,
        user_ids=pl.Series("id", np.arange(1, len(counts) + 1)),
        item_ids=pl.Series("id", np.arange(1, items + 1)),
        item_names=_names(items, rng),
        item_attributes=_item_attributes(catalogue, rng)[np.argsort(position)],
        user_attributes=_user_attributes(tastes, rng),
        source="generated data",
        notes=("This log is generated: its users, items and tastes are made up.",),
    )


def demo() -> Interactions:
    """The small generated log that `demo` names. Its ids are text, as if read from a file."""
    log = generate(1200, 400, 40_000)
    user_ids, item_ids = log.user_ids.cast(pl.String), log.item_ids.cast(pl.String)
    return replace(log, user_ids=user_ids, item_ids=item_ids, source="demo (generated data)")


def _check(users: int, items: int, ratings: int, kind: str, seed: int) -> None:
    if kind not in get_args(Kind):
        raise unknown("kind", str(kind), get_args(Kind))
    for name, value in [("users", users), ("items", items), ("ratings", ratings)]:
        if not isinstance(value, int | np.integer) or not 1 <= value < 2**31:
            raise KonomiError(f"{name} must be a whole number from 1 to {2**31 - 1:,}; got {value!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise KonomiError(f"seed must be a whole number, 0 or more; got {seed!r}.")
    users, items, ratings = int(users), int(items), int(ratings)  # NumPy's integers would overflow below
    if ratings > users * items:
        raise KonomiError(
            f"{count(users, 'user')} and {count(items, 'item')} make only {count(users * items, 'pair')}, "
            f"too few for {ratings:,} ratings. Ask for fewer ratings, or more users or items."
        )
    needed = 20 * ratings + 130 * min(users, ratings) + 400 * items
    if needed > free_memory():
        raise KonomiError(f"This log needs about {size(needed)}, and {size(free_memory())} is free. Ask for less.")


def _catalogue(items: int, rng: np.random.Generator) -> _Catalogue:
    shelves, genres = min(_SHELVES, -(-items // 12)), len(_GENRES.split())
    centres = rng.normal(size=(genres, _TASTES))[np.arange(shelves) % genres]
    centres += 0.7 * rng.normal(size=centres.shape)
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    shelf = np.arange(items) * shelves // items
    fame = rng.normal(size=items)
    fame = fame[np.lexsort((-fame, shelf))]
    # Log-normal, with the very top pressed down: even the best-known item is not everybody's.
    weight = 1 / (np.exp(-1.55 * fame) + 20 / items)
    crowd = np.bincount(shelf, weight)
    return _Catalogue(
        centres,
        crowd,
        shelf,
        reach=(weight / crowd[shelf]).cumsum(),
        tastes=(centres[shelf] + 0.2 * rng.normal(size=(items, _TASTES))).astype(np.float32),
        quality=0.18 * fame + 0.38 * rng.normal(size=items),
        peak=rng.random(items),
        fad=rng.beta(1, 2, items),
        turn=rng.random(items),
    )


def _activity(users: int, items: int, ratings: int, rng: np.random.Generator) -> np.ndarray:
    """Rows per user: log-normal, from 1 to `items`, summing to `ratings`."""
    weight = np.minimum(rng.lognormal(-0.5, 1, users), max(1, 0.6 * items * users / ratings))
    counts = np.ones(users, np.int64)
    while left := ratings - counts.sum():
        room = np.flatnonzero(counts < items)
        counts[room] = np.minimum(counts[room] + rng.multinomial(left, weight[room] / weight[room].sum()), items)
    return counts


def _pick(
    catalogue: _Catalogue, tastes: np.ndarray, counts: np.ndarray, user: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Distinct items for each user: shelves by taste, then items by popularity."""
    liking = catalogue.crowd * np.exp(1.1 * tastes @ catalogue.centres.T)
    taken = rng.multinomial(counts, liking / liking.sum(axis=1, keepdims=True))
    shelf = np.repeat(np.tile(np.arange(taken.shape[1]), len(taken)), taken.ravel())
    items = len(catalogue.shelf)
    wanted = np.searchsorted(catalogue.reach, shelf + rng.random(len(user))).clip(max=items - 1)
    # In rising order, a repeat moves on to the next free item. So one pass does, however dense the log.
    offset, step = user * 2 * items, _steps(counts)
    lifted = np.maximum.accumulate(np.sort(offset + wanted) - step) - offset
    return np.minimum(lifted, items - counts[user]) + step


def _visit(
    catalogue: _Catalogue, counts: np.ndarray, user: np.ndarray, item: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The items regrouped into visits, and their times in seconds.

    A row falls while its item trends, or in one of three spells when the user is keen on its shelf.
    """
    rows = len(user)
    spell = (1 + catalogue.shelf[item] + _SHELVES * rng.integers(3, size=rows)) * rng.uniform(1, 99, len(counts))[user]
    trend = catalogue.peak[item] + rng.exponential(0.06, rows)
    when = np.where(rng.random(rows) < catalogue.fad[item], trend, spell + rng.random(len(counts))[user]) % 1
    slots = 6 + counts // 5
    visit = (slots.cumsum() - slots)[user] + (when * slots[user]).astype(np.int64)
    order = np.argsort(visit + 0.7 * catalogue.turn[item] + 0.29 * rng.random(rows))
    _, first, lengths = np.unique(visit[order], return_index=True, return_counts=True)
    opened = np.repeat((when[order[first]] * _SPAN).astype(np.int64), lengths)
    return item[order], _START + opened + 90 * _steps(lengths) + rng.integers(60, size=rows)


def _rate(
    catalogue: _Catalogue, tastes: np.ndarray, user: np.ndarray, item: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    match = np.einsum("ij,ij->i", tastes[user], catalogue.tastes[item])
    mood = rng.normal(3.0, 0.4, len(tastes))[user] + rng.normal(0, 0.7, len(user))
    return np.rint(mood + catalogue.quality[item] + 0.45 * match).clip(1, 5)


def _steps(lengths: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... within each of several runs laid end to end."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)


def _names(items: int, rng: np.random.Generator) -> pl.Series:
    """`The Amber Harbour`, and once the words run out, its sequels."""
    titles = pl.Series([f"The {adjective} {noun}" for adjective in _ADJECTIVES.split() for noun in _NOUNS.split()])
    part, title = np.divmod(rng.permutation(max(items, len(titles)))[:items], len(titles))
    sequel = (" " + pl.Series(part + 1).cast(pl.String)).replace(" 1", "")
    return (titles[title] + sequel).alias("name")


def _item_attributes(catalogue: _Catalogue, rng: np.random.Generator) -> pl.DataFrame:
    """The shelf's genre, often a second one that suits the item, and a year."""
    names = pl.Series(_GENRES.split())
    main = catalogue.shelf % len(names)
    suits = catalogue.tastes @ catalogue.centres[: len(names)].T
    second = (suits + rng.normal(0, 0.4, suits.shape)).argmax(axis=1)
    year = 2023 - np.exp(2.5 - catalogue.tastes[:, 0] * 1.5 + rng.normal(0, 0.3, len(main))).clip(max=90)
    genres = pl.concat_list(pl.lit(names[main]), pl.lit(names[second])).list.unique(maintain_order=True)
    return pl.select(genres=genres, year=pl.Series(year.astype(np.int64)))


def _user_attributes(tastes: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    age = np.exp(3.6 - 0.25 * tastes[:, 0] + rng.normal(0, 0.15, len(tastes))).clip(18, 90)
    side = tastes[:, 1:3] + rng.normal(0, 0.5, (len(tastes), 2)) > 0
    region = pl.Series(["north", "east", "south", "west"])[side @ [1, 2]]
    return pl.DataFrame({"age": age.astype(np.int64), "region": region})
