"""konomi study"""

import json
import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from konomi.cli import options
from konomi.cli.given import Given
from konomi.cli.reading import Source, reads_data
from konomi.errors import KonomiError
from konomi.progress import note
from konomi.text import printable, score

if TYPE_CHECKING:
    import polars as pl

    from konomi.experiments.study.result import Study

_VARY = "history, users, share, or a setting such as ease.l2. Values may follow: history=5,10,20."
_MODELS = "name (tuned at each point) or name:key=value,...; may be repeated. By default, a few that suit the log."
_SAMPLES = "Repeats with other rows kept and other seeds. By default 5, or 3 above a million rows."


@reads_data
@options.spread
def study(
    data: Source,
    vary: Annotated[list[str], typer.Option("--vary", metavar="AXIS", help=_VARY, show_default=False)],
    model: Annotated[list[str] | None, typer.Option("--model", metavar="SPEC", help=_MODELS)] = None,
    samples: Annotated[int | None, typer.Option(help=_SAMPLES)] = None,
    *,
    asked: options.Asked,
    test: options.Test = None,
    cohort: Annotated[str, typer.Option("--cohort", metavar="COHORT", help="all, random:N or active:N users.")] = "all",
    out: options.Out = "konomi-results",
    show_ids: options.ShowIds = False,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Vary one thing and hold the rest, to see where the winner changes."""
    from konomi.experiments.study.run import study as run
    from konomi.report.recipes import Recipes
    from konomi.report.write import check_folder, write_results

    if len(vary) > 1:
        raise KonomiError("A study varies one thing at a time. Give --vary once, and run another for each other axis.")
    check_folder(out, force, [*data.paths, test, asked.validation])
    log, given = data.load(), Given.of(data, asked, test)
    result = run(log, model, vary=vary[0], samples=samples, cohort=cohort, **asked.keywords, **given.load(data, log))
    try:
        report = write_results(result, out, show_ids=show_ids, recipes=Recipes(data.arguments, *given), force=force)
    finally:  # a full disk must not cost the answer too
        if as_json:
            print(json.dumps(result.to_dict(), indent=2))
        else:
            _show(result)
    note(f"The report is in {report}")


def _show(result: "Study") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from konomi.evaluation.metrics import Metric
    from konomi.models.base import as_text

    console, table = Console(markup=False, highlight=False, emoji=False), Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(result.axis, justify="right")
    table.add_column("model", overflow="fold")
    for title in (result.metric.title, "95% band", *(Metric.parse(name).title for name in result.other_metrics)):
        table.add_column(title, justify="right", no_wrap=True)
    others = [_cells(each) for each in result.other_metrics.values()]
    largest = max(result.table["value"].drop_nulls())
    for point in result.table.drop_nulls("value").partition_by("x"):
        best_first = point.sort("value", descending=not result.metric.is_error)
        for place, (x, model, value, low, high) in enumerate(best_first.rows()):
            band = "" if low is None else f"{score(low, largest)} to {score(high, largest)}"
            rest = (cells.get((x, model), "") for cells in others)
            table.add_row("" if place else as_text(x), printable(model), score(value, largest), band, *rest)
        table.add_section()
    wrapped = textwrap.TextWrapper(min(console.width, 100), break_on_hyphens=False).fill
    console.print(wrapped(printable(" ".join(result.protocol))), style="dim", soft_wrap=True)
    console.print(table)
    console.print("\n".join(map(wrapped, printable(result.verdict).splitlines())), style="bold", soft_wrap=True)


def _cells(table: "pl.DataFrame") -> dict[tuple[Any, str], str]:
    """One metric's values as text, by point and model."""
    rows = table.drop_nulls("value").select("x", "model", "value").rows()
    largest = max((value for *_, value in rows), default=0)
    return {(x, model): score(value, largest) for x, model, value in rows}
