"""konomi compare"""

import json
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from konomi.cli import options
from konomi.cli.reading import Source, reads_data
from konomi.progress import note

if TYPE_CHECKING:
    from konomi.experiments.result import Result


@reads_data
def compare(
    data: Source,
    model: options.Models = None,
    split: options.Split = "auto",
    test: Annotated[str | None, typer.Option(metavar="FILE", help="A log to test on, instead of a split.")] = None,
    cohort: Annotated[
        list[str] | None,
        typer.Option("--cohort", metavar="COHORT", help="all, random:N or active:N users; may be repeated."),
    ] = None,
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
    """Find out which recommender works best on a log, for whom and how surely."""
    from konomi.cli.scoreboard import show
    from konomi.experiments.compare import compare as run

    log = data.load()
    result = run(
        log,
        model,
        split=split,
        test=test and data.load_test(test, log),
        cohorts=cohort or ["all"],
        metric=metric,
        liked=liked,
        trials=trials,
        budget=budget,
        repeats=repeats,
        seed=seed,
        threads=threads,
        cluster=cluster,
    )
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        show(result, train_command(result, data))
    if result.interrupted:
        note("Interrupted: this holds only the models that had finished.")
        raise typer.Exit(130)


def train_command(result: "Result", data: Source) -> str:
    """The command line that trains the winner on all of the data."""
    words, settings = ["konomi", "train", *data.arguments, "--model", str(result.best)], result.settings
    cohort = result.cohorts[0]
    if cohort.verdict.pick == "blend" and not settings["models"]:  # its weights are long, and best learned afresh
        words[-1:] = ["blend", *["--split", cohort.split] * (cohort.split != "given"), "--metric", settings["metric"]]
    words += ["--liked", f"{settings['liked']:g}"] if settings["liked"] is not None else []
    words += ["--seed", str(settings["seed"])] if settings["seed"] else []
    return shlex.join([*words, *["--repeats"] * settings["repeats"], "--out", "model.konomi"])
