"""`konomi generate`: write a made-up log."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from konomi import files
from konomi.cli import options
from konomi.errors import KonomiError
from konomi.progress import note
from konomi.text import count

_ROWS_AT_A_TIME = 1_000_000


def generate(
    users: Annotated[int, Option(metavar="N", help="How many users.")],
    items: Annotated[int, Option(metavar="N", help="How many items.")],
    ratings: Annotated[int, Option(metavar="N", help="How many rows; no pair comes twice.")],
    out: Annotated[Path, Option(metavar="FILE", help="The log: CSV, Parquet or JSON Lines, by extension.")],
    kind: Annotated[Literal["ratings", "events"], Option(help="Ratings from 1 to 5, or bare events.")] = "ratings",
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same log.")] = 0,
    items_out: Annotated[Path | None, Option(metavar="FILE", help="Also write items' names, genres and years.")] = None,
    users_out: Annotated[Path | None, Option(metavar="FILE", help="Also write users' ages and regions.")] = None,
    force: options.Force = False,
) -> None:
    """Write a made-up log with planted tastes, trends and long tails."""
    import polars as pl

    from konomi.data import generator
    from konomi.io.write import write_table

    paths = [path for path in (out, items_out, users_out) if path]
    if len({path.expanduser().resolve() for path in paths}) < len(paths):
        raise KonomiError("--out, --items-out and --users-out name the same file. Give each its own.")
    for path in paths:
        files.check(path, "generated data", force=force)
    write = partial(write_table, kind="generated data", force=force)
    log = generator.generate(users, items, ratings, kind=kind, seed=seed)
    assert log.times is not None and log.item_attributes is not None and log.user_attributes is not None

    rows = pl.DataFrame({"user": log.users, "item": log.items, "value": log.values, "time": log.times})
    columns = {
        "user_id": pl.lit(log.user_ids).gather("user"),
        "item_id": pl.lit(log.item_ids).gather("item"),
        **({"rating": pl.col("value").cast(pl.Int8)} if kind == "ratings" else {}),
        "timestamp": pl.col("time") // 1_000_000,
    }
    write((part.select(**columns) for part in rows.iter_slices(_ROWS_AT_A_TIME)), out)
    if items_out:
        described = log.item_attributes.with_columns(pl.col("genres").list.join("|"))
        write([pl.DataFrame({"item_id": log.item_ids, "name": log.item_names}).hstack(described)], items_out)
    if users_out:
        write([log.user_ids.to_frame("user_id").hstack(log.user_attributes)], users_out)
    note(f"Wrote {count(len(log), 'generated row')} to {out}.")
