"""konomi predict"""

from dataclasses import fields
from typing import Annotated, Any

import typer

from konomi.cli import options, output
from konomi.io.options import Reading
from konomi.progress import note
from konomi.text import count


def _reading(name: str) -> Any:
    about = next(option.metadata for option in fields(Reading) if option.name == name)
    return typer.Option(metavar=about["metavar"] or None, help=about["help"], show_default=False)


def predict(
    file: output.ModelFile,
    pairs: Annotated[
        str, typer.Argument(metavar="PAIRS", help="A table of users, items and perhaps times, or - for standard input.")
    ],
    user_column: Annotated[str | None, _reading("user_column")] = None,
    item_column: Annotated[str | None, _reading("item_column")] = None,
    time_column: Annotated[str | None, _reading("time_column")] = None,
    time_format: Annotated[str | None, _reading("time_format")] = None,
    encoding: Annotated[str | None, _reading("encoding")] = None,
    threads: options.Threads = None,
    out: output.Out = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Estimate the rating of each pair of a user and an item."""
    from konomi.data.ids import positions

    output.check_out(out, [file, pairs], as_json, force)
    model = output.opened(file, threads)
    columns = {"user_column": user_column, "item_column": item_column, "time_column": time_column}
    table = model.predict(pairs, **columns, time_format=time_format, encoding=encoding)
    users, items = positions(model.user_ids, table["user_id"]), positions(model.catalog.ids, table["item_id"])
    if unknown := int(((users < 0) | (items < 0)).sum()):
        note(f"The model lacks the user or the item in {unknown:,} of {count(len(table), 'pair')}; averages stand in.")
    output.emit([table], out, as_json, force)
