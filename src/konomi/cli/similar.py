"""konomi similar"""

from typing import Annotated, Literal

import typer

from konomi.cli import options, output


def similar(
    file: output.ModelFile,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An item's id or name.", show_default=False)],
    k: output.K = 10,
    by: Annotated[
        Literal["model", "attributes"], typer.Option(help="Compare by what the model learned, or by attributes.")
    ] = "model",
    out: output.Out = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """List the items most like one item."""
    output.check_text([item])
    output.check_out(out, [file], as_json, force)
    output.emit([output.opened(file).similar(item, k, by=by)], out, as_json, force)
