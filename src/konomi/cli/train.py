"""konomi train"""

import os
from typing import Annotated

import typer

from konomi.cli import options
from konomi.cli.output import check_out, show_model
from konomi.cli.reading import Source, reads_data
from konomi.errors import KonomiError
from konomi.progress import note


@reads_data
def train(
    data: Source,
    out: Annotated[str, typer.Option(metavar="FILE", help="The model file to write, such as model.konomi.")],
    model: Annotated[
        str,
        typer.Option(
            metavar="SPEC",
            help="name (tuned), name:key=value,... (as given), or auto: the best of all that suit the log.",
        ),
    ] = "auto",
    split: options.Split = "auto",
    metric: options.Metric = "ndcg@10",
    liked: options.Liked = None,
    trials: options.Trials = None,
    budget: options.Budget = None,
    repeats: options.Repeats = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
) -> None:
    """Fit a model on all of a log and write it to one file."""
    from konomi.recommender.tensors import is_model_file

    check_out(out, [*data.paths, data.options.get("items"), data.options.get("users")])
    if os.path.isfile(path := os.path.expanduser(out)) and os.path.getsize(path) and not is_model_file(path):
        raise KonomiError(f"{out} exists and is not a model file, so it is left alone. Give another name.")

    from konomi.experiments.train import train as run

    trained = run(
        data.load(),
        model,
        split=split,
        metric=metric,
        liked=liked,
        trials=trials,
        budget=budget,
        repeats=repeats,
        seed=seed,
        threads=threads,
        cluster=cluster,
    )
    trained.save(out)
    show_model(trained.info, as_json)
    note(f"Wrote {out}. It holds every user's history, so guard it as you do the log.")
