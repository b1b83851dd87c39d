"""konomi recommend"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from konomi import progress
from konomi.cli import options, output
from konomi.errors import KonomiError
from konomi.text import count

if TYPE_CHECKING:
    import polars as pl

    from konomi.recommender.catalog import Catalog


def recommend(
    file: output.ModelFile,
    user: Annotated[list[str] | None, typer.Option(metavar="ID", help="Whom to list for; may be repeated.")] = None,
    history: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ITEM[=RATING]",
            help="An item of someone new, by id or name; repeat it, oldest first. With --user, a fresh event.",
        ),
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="List for every user of the log.")] = False,
    k: output.K = 10,
    only: Annotated[str | None, typer.Option(metavar="FILE", help="List only the items in this file.")] = None,
    exclude: Annotated[str | None, typer.Option(metavar="FILE", help="Never list the items in this file.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE",
            help="List only items with this attribute. Any of a column's values will do; all columns must hold.",
        ),
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Name the history items behind each one.")] = False,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of the --only and --exclude files.")] = None,
    threads: options.Threads = None,
    out: output.Out = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """List the best items for known users, for someone new, or for everyone."""
    if everyone == bool(user or history):
        raise KonomiError("Say whom the lists are for: either --user ID or --history ITEM, or else --all.")
    output.check_out(out, [file, only, exclude], as_json, force)
    output.check_text([*(user or []), *(history or []), *(where or [])])
    conditions = _conditions(where or [])

    model = output.opened(file, threads)
    if user and (strangers := [each for each, row in zip(user, model.histories.rows(user), strict=True) if row < 0]):
        instead = "The history alone decides the list" if history else "Popular items stand in"
        progress.note(f"The model has not seen {count(len(strangers), 'user')}, such as {strangers[0]!r}. {instead}.")
    frames = model.batches(
        user or None,
        k,
        history=[_entry(each, model.catalog) for each in history] if history else None,
        only=_listed(only, encoding, model.catalog),
        exclude=_listed(exclude, encoding, model.catalog),
        where=conditions,
        explain=explain,
    )
    output.emit(_counted(frames, len(model.user_ids)) if everyone and out else frames, out, as_json, force)


def _conditions(where: list[str]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for condition in where:
        column, equals, value = condition.partition("=")
        if not equals:
            raise KonomiError(f"--where takes COLUMN=VALUE, such as genres=Comedy; got {condition!r}.")
        conditions.setdefault(column.strip(), []).append(value)
    return conditions


def _entry(typed: str, catalog: "Catalog") -> tuple[str, float | None]:
    """An item and its rating. An id or a name may itself hold an equals sign."""
    item, equals, rating = typed.rpartition("=")
    if not equals or catalog.rows([typed])[0] >= 0:
        return typed, None
    try:
        return item.strip(), float(rating)
    except ValueError:
        if catalog.rows([item.strip()])[0] < 0:
            return typed, None
        raise KonomiError(f"--history takes ITEM or ITEM=RATING, and {rating!r} is not a number.") from None


def _listed(path: str | None, encoding: str | None, catalog: "Catalog") -> list[str] | None:
    if path is None:
        return None
    from konomi.io.tables import read_ids

    return read_ids(path, encoding, lambda text: catalog.rows([text])[0] >= 0)


def _counted(frames: "Iterator[pl.DataFrame]", total: int) -> "Iterator[pl.DataFrame]":
    done = 0
    with progress.bar("Listing") as show:
        for frame in frames:
            show(done := done + frame["user_id"].n_unique(), total)
            yield frame
