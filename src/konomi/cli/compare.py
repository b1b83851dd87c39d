"""konomi compare"""

import json
import os
from dataclasses import replace
from typing import Annotated

import typer

from konomi.cli import options, rules
from konomi.cli.given import Given
from konomi.cli.reading import Source, reads_data
from konomi.progress import note


@reads_data
@options.spread
def compare(
    data: Source,
    model: options.Models = None,
    *,
    asked: options.Asked,
    test: options.Test = None,
    cohort: Annotated[
        list[str] | None,
        typer.Option("--cohort", metavar="COHORT", help="all, random:N or active:N users; may be repeated."),
    ] = None,
    only: rules.Only = None,
    exclude: rules.Exclude = None,
    where: rules.Where = None,
    max_per: rules.MaxPer = None,
    diversity: rules.Diversity = None,
    out: options.Out = "konomi-results",
    show_ids: options.ShowIds = False,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Find out which recommender works best on a log, for whom and how surely."""
    from konomi.cli.scoreboard import show
    from konomi.experiments.compare import compare as run
    from konomi.recommender.catalog import Catalog
    from konomi.recommender.rules import Rules
    from konomi.report.recipes import Recipes
    from konomi.report.write import FIGURES, check_folder, write_results

    typed = rules.Typed(only, exclude, where, max_per, diversity)
    check_folder(out, force, [*data.paths, test, asked.validation, *typed.files])
    log, given = data.load(), Given.of(data, asked, test)
    catalog = Catalog.of(log)
    encoding = data.options.get("encoding")
    ruled = typed.read(encoding, catalog.has)
    checked, skipped = Rules.of(catalog, ruled)
    for remark in [*catalog.on_skipped(skipped, "filters"), *checked.remarks]:
        note(remark)
    result = run(
        log, model, cohorts=cohort or ["all"], encoding=encoding, **ruled, **asked.keywords, **given.load(data, log)
    )
    recipes = Recipes(data.arguments, *given, typed.words)
    try:
        written = replace(recipes, figures=os.path.join(out, FIGURES))
        report = write_results(result, out, show_ids=show_ids, recipes=written, force=force)
        recipes = written  # only now, or the command would train the winner of an earlier run
    finally:  # a full disk must not cost the answer too
        if as_json:
            print(json.dumps(result.to_dict(), indent=2))
        else:
            show(result, recipes)
    for said in dict.fromkeys(each.facts.get("variety") for group in result.cohorts for each in group.runs):
        if said and diversity != 0:
            note(f"In these lists, as in those of the model that you train, {said}.")
    note(f"The report is in {report}")
    if result.interrupted:
        note("Interrupted: this holds only the models that had finished.")
        raise typer.Exit(130)
