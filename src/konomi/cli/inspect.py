"""`konomi inspect`."""

import json
from typing import Annotated

import typer

from konomi.cli.output import opened, show_facts, show_model
from konomi.cli.reading import Source, reads_data


@reads_data
def inspect(
    data: Source,
    liked: Annotated[
        float | None, typer.Option(help="The least rating that counts as liked. [default: the scale's top quarter]")
    ] = None,
    seed: Annotated[int, typer.Option(help="Taken as by other commands; nothing here is random.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Show what a log holds and which rows were left out, or what a model file holds."""
    from konomi.data.summary import facts, summarize
    from konomi.recommender.tensors import is_model_file

    if len(data.paths) == 1 and is_model_file(data.paths[0]):
        model = opened(data.paths[0])
        return show_model(model.info, as_json, model.trained_at)
    summary = summarize(data.load(tell_left_out=as_json), liked)  # the text lists those rows itself
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    show_facts(facts(summary))
