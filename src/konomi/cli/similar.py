"""konomi similar"""

from typing import Annotated, Literal

import typer

from konomi.cli import options, output, rules


def similar(
    file: output.ModelFile,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An item's id or name.", show_default=False)],
    k: output.K = 10,
    by: Annotated[
        Literal["model", "attributes", "together"],
        typer.Option(help="Compare by what the model learned, by attributes, or by being in one basket or visit."),
    ] = "model",
    only: rules.Only = None,
    exclude: rules.Exclude = None,
    where: rules.Where = None,
    max_per: rules.MaxPer = None,
    diversity: rules.Diversity = None,
    encoding: rules.Encoding = None,
    out: output.Out = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """List the items most like one item, or most often taken with it."""
    typed = rules.Typed(only, exclude, where, max_per, diversity)
    output.check_text([item])
    output.check_out(out, [file, *typed.files], as_json, force)
    model = output.opened(file)
    output.emit([model.similar(item, k, by=by, **typed.read(encoding, model.catalog.has))], out, as_json, force)
