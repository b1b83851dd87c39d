"""A shop whose customers each favour one pattern, which only the items' names give away."""

import numpy as np
import polars as pl
import pytest

import konomi
from konomi.models import encoder

WORDS = {
    "English": (["red spot", "woodland", "spaceboy", "paisley"], "mug plate apron towel clock lantern bag card", " "),
    "Japanese": (
        ["水玉模様の", "森の動物", "宇宙飛行士", "桜柄"],
        "湯のみ 大皿 前掛け 手ぬぐい 時計 提灯 かばん はがき",
        "",
    ),
}
PATTERNS, KINDS = 4, 8
NEW = np.arange((KINDS - 1) * PATTERNS, KINDS * PATTERNS)
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def items(language="English"):
    """Item i has the pattern i % 4. The last four are of a kind that nobody has had."""
    patterns, kinds, space = WORDS[language]
    names = [f"{pattern}{space}{kind}" for kind in kinds.split() for pattern in patterns]
    return pl.DataFrame({"item_id": range(len(names)), "name": names})


def rows(kind="events", users=80):
    """User u favours the pattern u % 4: four such items, then one of any other, which as a rating is poor."""
    rng, found = np.random.default_rng(0), []
    for user in range(users):
        favoured = rng.choice(KINDS - 1, 4, replace=False) * PATTERNS + user % PATTERNS
        other = rng.integers(KINDS - 1) * PATTERNS + (user + rng.integers(1, PATTERNS)) % PATTERNS
        found += [(user, int(item), 5 if item != other else 1) for item in (other, *favoured)]
    table = pl.DataFrame(found, ["user_id", "item_id", "rating"], orient="row")
    table = table.with_columns(timestamp=1_700_000_000 + 3600 * pl.int_range(pl.len()))
    return table if kind == "ratings" else table.drop("rating")


def log(described, kind="events"):
    return konomi.load(rows(kind), items=described)


def synonyms():
    """The same items, but only their meaning says which pattern the last four have."""
    known, new = ["dog", "car", "ocean", "violin"], ["puppy", "automobile", "sea", "cello"]
    return items().with_columns(name=pl.Series(known * (KINDS - 1) + new))


def small_encoder():
    """The name of a real one. The test is skipped without the extra `text` or the hub."""
    try:
        encoder.encode(SMALL_ENCODER, [""], 1)
    except konomi.KonomiError as error:
        pytest.skip(str(error))
    return SMALL_ENCODER
