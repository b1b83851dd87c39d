"""`konomi inspect`."""

import json
from typing import Annotated

import typer

from konomi.cli.reading import Source, reads_data
from konomi.text import printable


@reads_data
def inspect(
    data: Source,
    liked: Annotated[
        float | None, typer.Option(help="The least rating that counts as liked. [default: the scale's top quarter]")
    ] = None,
    seed: Annotated[int, typer.Option(help="Taken as by other commands; nothing here is random.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Show what a log holds, and which rows were left out."""
    from konomi.data.summary import facts, summarize

    summary = summarize(data.load(), liked)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    lines = facts(summary)
    width = max(len(label) for label, _ in lines)
    for label, text in lines:
        print(f"{label:<{width}}  {printable(' '.join(text.splitlines()))}")
