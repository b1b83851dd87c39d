"""konomi recommend"""

import os
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from konomi import progress
from konomi.cli import options, output, rules
from konomi.errors import KonomiError, to_install
from konomi.text import count

if TYPE_CHECKING:
    import polars as pl

    from konomi.recommender.catalog import Catalog
    from konomi.recommender.incoming import History
    from konomi.recommender.recommender import Recommender

_TABLES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".gz")


def recommend(
    file: output.ModelFile,
    user: Annotated[list[str] | None, typer.Option(metavar="ID", help="Whom to list for; may be repeated.")] = None,
    history: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ITEM[=RATING]|FILE",
            help="An item of someone new, by id or name; repeat it, oldest first. With --user, a fresh event. Or one "
            "file of events, whose users each get a list.",
        ),
    ] = None,
    cart: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="An item that the list is to go with; may be repeated.")
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="List for every user of the log.")] = False,
    k: output.K = 10,
    repeats: Annotated[
        Literal["never", "allow", "only"] | None,
        typer.Option(help="Whether to list what the user already has; only gives reorders. By default, as trained."),
    ] = None,
    only: rules.Only = None,
    exclude: rules.Exclude = None,
    where: rules.Where = None,
    max_per: rules.MaxPer = None,
    diversity: rules.Diversity = None,
    explain: Annotated[bool, typer.Option("--explain", help="Name the history items behind each one.")] = False,
    encoding: rules.Encoding = None,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
    out: output.Out = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """List the best items for known users, for someone new, for a cart, or for everyone."""
    if (everyone and (user or history)) or not (everyone or user or history or cart):
        raise KonomiError(
            "Say whom the lists are for: --user ID, --history ITEM or --cart ITEM, or else --all. "
            "An id that is not in the log gets a stranger's list."
        )
    if cluster is not None and not everyone:
        raise KonomiError("--cluster spreads everyone's lists over workers. Add --all, or leave it out.")
    if cluster is not None and not find_spec("distributed"):
        raise KonomiError(f"A cluster needs the cluster extra; {to_install('cluster')}.")
    typed = rules.Typed(only, exclude, where, max_per, diversity)
    output.check_text([*(user or []), *(history or []), *(cart or [])])
    output.check_out(out, [file, *typed.files, *(history or [])], as_json, force)

    model = output.opened(file, threads)
    if user and (strangers := [each for each, row in zip(user, model.histories.rows(user), strict=True) if row < 0]):
        instead = f"The {'cart' if cart else 'history'} alone decides the list"
        instead = instead if history or cart else "Popular items stand in"
        progress.note(f"The model has not seen {count(len(strangers), 'user')}, such as {strangers[0]!r}. {instead}.")
    batches = model.batches
    if cluster is not None:
        from konomi.execution import lists

        batches = partial(lists.batches, model, cluster)
    frames = batches(
        model.user_ids.gather(model.histories.customers) if everyone and cart else user or None,
        k,
        history=_history(history, model, encoding) if history else None,
        cart=cart or None,
        repeats=repeats,
        explain=explain,
        **typed.read(encoding, model.catalog.has),
    )
    output.emit(_counted(frames, len(model.user_ids)) if everyone and out else frames, out, as_json, force)


def _history(typed: list[str], model: "Recommender", encoding: str | None) -> "History":
    """The events in a file, or those that were typed. An item's id or name wins over a file's."""
    from konomi.recommender import incoming

    catalog, first = model.catalog, typed[0]
    names_a_file = first == "-" or os.path.isfile(os.path.expanduser(first)) or Path(first).suffix in _TABLES
    if len(typed) == 1 and names_a_file and not catalog.has(first):
        return incoming.read_table(first, catalog, model.histories.feedback, encoding=encoding)
    return [_entry(each, catalog) for each in typed]


def _entry(typed: str, catalog: "Catalog") -> tuple[str, float | None]:
    """An item and its rating. An id or a name may itself hold an equals sign."""
    item, equals, rating = typed.rpartition("=")
    if not equals or catalog.has(typed):
        return typed, None
    try:
        return item.strip(), float(rating)
    except ValueError:
        if not catalog.has(item.strip()):
            return typed, None
        raise KonomiError(f"--history takes ITEM or ITEM=RATING, and {rating!r} is not a number.") from None


def _counted(frames: "Iterator[pl.DataFrame]", total: int) -> "Iterator[pl.DataFrame]":
    done = 0
    with progress.bar("Listing") as show:
        for frame in frames:
            show(done := done + frame["user_id"].n_unique(), total)
            yield frame
