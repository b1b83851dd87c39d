"""konomi map"""

from typing import Annotated

import typer

from konomi import files
from konomi.cli import options
from konomi.progress import note


def item_map(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A model file, from konomi train.")],
    out: Annotated[str, typer.Option(metavar="PAGE", help="The HTML file to write.")],
    limit: Annotated[int, typer.Option(min=2, max=5000, help="How many of the most popular items to show.")] = 1000,
    force: options.Force = False,
) -> None:
    """Draw a model's items in two dimensions, as a page to search and explore."""
    from konomi.recommender.recommender import load_model
    from konomi.report.write import write_map

    files.check(out, "a page", force=force, inputs=[file])
    write_map(load_model(file), out, limit, force=force)
    note(f"The map is in {out}")
