"""konomi compare"""

import json
from typing import Annotated

import typer

from konomi.cli import options
from konomi.cli.given import Given
from konomi.cli.reading import Source, reads_data
from konomi.progress import note


@reads_data
def compare(
    data: Source,
    model: options.Models = None,
    split: options.Split = "auto",
    replay: options.Replay = False,
    validation: options.Validation = None,
    test: options.Test = None,
    cohort: Annotated[
        list[str] | None,
        typer.Option("--cohort", metavar="COHORT", help="all, random:N or active:N users; may be repeated."),
    ] = None,
    metric: options.Metric = None,
    liked: options.Liked = None,
    trials: options.Trials = None,
    budget: options.Budget = None,
    repeats: options.Repeats = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
    out: options.Out = "konomi-results",
    show_ids: options.ShowIds = False,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Find out which recommender works best on a log, for whom and how surely."""
    from konomi.cli.scoreboard import show
    from konomi.experiments.compare import compare as run
    from konomi.report.recipes import Recipes
    from konomi.report.write import check_folder, write_results

    check_folder(out, force, [*data.paths, test, validation])
    log, given = data.load(), Given.of(data, split, test, validation)
    result = run(
        log,
        model,
        split=split,
        replay=replay,
        cohorts=cohort or ["all"],
        metric=metric or (),
        liked=liked,
        trials=trials,
        budget=budget,
        repeats=repeats,
        seed=seed,
        threads=threads,
        cluster=cluster,
        **given.load(data, log),
    )
    recipes = Recipes(data.arguments, *given)
    try:
        report = write_results(result, out, show_ids=show_ids, recipes=recipes, force=force)
    finally:  # a full disk must not cost the answer too
        if as_json:
            print(json.dumps(result.to_dict(), indent=2))
        else:
            show(result, recipes.train(result))
    note(f"The report is in {report}")
    if result.interrupted:
        note("Interrupted: this holds only the models that had finished.")
        raise typer.Exit(130)
