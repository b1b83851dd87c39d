"""konomi train"""

import json
from pathlib import Path
from typing import Annotated

import typer

from konomi import files
from konomi.cli import options
from konomi.cli.given import Given
from konomi.cli.output import show_model
from konomi.cli.reading import Source, reads_data
from konomi.errors import KonomiError
from konomi.progress import note


@reads_data
@options.spread
def train(
    data: Source,
    out: Annotated[str, typer.Option(metavar="FILE", help="The model file to write, such as model.konomi.")],
    model: Annotated[
        str,
        typer.Option(
            metavar="SPEC",
            help="name (tuned), name:key=value,... (as given), auto (the best of all that suit the log), or the path "
            "of a comparison's results.json (its winner).",
        ),
    ] = "auto",
    *,
    asked: options.Asked,
    if_better: Annotated[
        bool,
        typer.Option(
            "--if-better",
            help="Replace the model in --out only if the new one is not worse, on rows that neither has seen; or else "
            "exit with 4.",
        ),
    ] = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Replace --out even if konomi did not write it, or if the log has under half of that model's rows or "
            "users, which otherwise exits with 3.",
        ),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Fit a model on all of a log and write it to one file."""
    inputs = [*data.paths, asked.validation, data.options.get("items"), data.options.get("users")]
    files.check(out, "a model file", force=force, inputs=inputs)

    from konomi.experiments.guard import Kept
    from konomi.experiments.train import train as run

    spec = _winner_in(model) if model.endswith(".json") else model
    log, given = data.load(), Given.of(data, asked, None)._replace(test=None)
    try:
        trained = run(log, spec, out=out, if_better=if_better, force=force, **asked.keywords, **given.load(data, log))
    except Kept as error:
        note(f"konomi: {error}")
        raise typer.Exit(error.status) from None
    files.keep(inputs)
    show_model(trained.info, as_json, trained.trained_at)
    note(f"Wrote {out}. It holds every user's history, so guard it as you do the log.")


def _winner_in(path: str) -> str:
    """The winner's spec in a comparison's results.json."""
    try:
        return str(json.loads(Path(path).expanduser().read_bytes())["best"])
    except OSError as error:
        raise KonomiError(f"Cannot read --model {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise KonomiError(f"--model {path} names no winner. Give the results.json that konomi compare wrote.") from None
