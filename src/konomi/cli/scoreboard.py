"""A comparison as text for a terminal of 80 columns."""

import textwrap
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from konomi.evaluation.metrics import Metric
from konomi.experiments.result import CohortResult, Result, Run
from konomi.report.recipes import Recipes
from konomi.text import count, printable, score, series


def show(result: Result, recipes: Recipes) -> None:
    console = Console(markup=False, highlight=False, emoji=False)

    def say(text: str, style: str = "", hanging: int = 0) -> None:
        lines = textwrap.wrap(
            printable(text), min(console.width, 100), subsequent_indent=" " * hanging, break_on_hyphens=False
        )
        console.print("\n".join(lines), style=style, soft_wrap=True)

    for cohort in result.cohorts:
        console.print()
        if len(result.cohorts) > 1 or cohort.name != "all":
            say(f"Cohort {cohort.name}", "bold underline")
        say(" ".join(cohort.protocol), "dim")
        console.print(_table(result, cohort))
        if tuned := [run for run in cohort.runs if run.trials and not run.problem and run.name != "auto"]:
            say(f"Tuned in {count(sum(run.trials for run in tuned), 'trial')}:", "dim")
            for run in tuned:  # never wrapped, so that it can be pasted
                console.print(f"  {printable(run.spec)}", style="dim", soft_wrap=True)
        for run in cohort.runs:
            for remark in _remarks(run, cohort):
                say(remark, "dim", hanging=2)
        if short := _short_lists(cohort):
            say(f"Users with history whose lists the fallback had to fill: {series(short)}.", "dim", hanging=2)
        console.print()
        say(str(cohort.verdict), "bold")
    whose = f", the pick of cohort {result.deciding.name}," if len(result.cohorts) > 1 else ""
    console.print(printable(f"\nTo train {result.deciding.to_train}{whose} on everything:"), soft_wrap=True)
    console.print(f"  {printable(recipes.train(result))}", soft_wrap=True)
    if caveat := recipes.caveat(result):
        say(caveat, "dim")


def _table(result: Result, cohort: CohortResult) -> Table:
    figures = {(row["model"], row["metric"]): row for row in result.table.to_dicts() if row["cohort"] == cohort.name}
    main, rmse = result.metric, Metric("rmse")
    rated = any(row["value"] is not None for (_, metric), row in figures.items() if metric == "rmse")
    others = [Metric("ndcg" if main.is_error or main.name == "recall" else "recall", main.k)]
    others += [Metric("mae") if main == rmse else rmse] if rated else []
    others = list(result.metrics[1:]) or others
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("model", overflow="fold")
    for title in (main.title, "95% interval", *(each.title for each in others), "fit", "rank"):
        table.add_column(title, justify="right", no_wrap=True)

    def value(run: Run, metric: Metric, key: str = "value") -> Any:
        return figures[run.name, str(metric)][key]

    def place(run: Run) -> tuple[bool, float]:
        return value(run, main) is None, (value(run, main) or 0) * (1 if main.is_error else -1)

    finished = sorted((run for run in cohort.runs if not run.problem), key=place)

    def shown(run: Run, metric: Metric, key: str = "value") -> str:
        found = value(run, metric, key)
        return "" if found is None else score(found, max(value(each, metric) or 0 for each in finished))

    for run in finished:
        interval = " to ".join(filter(None, (shown(run, main, end) for end in ("low", "high"))))
        first, *rest = (shown(run, each) for each in (main, *others))
        fit = _seconds(run.fit_seconds) if run.name in cohort.models else ""  # an outside system is not fitted
        cells = first, interval, *rest, fit, _seconds(run.rank_seconds)
        table.add_row(Text(printable(run.name)), *cells, style="bold green" if run.name == cohort.verdict.pick else "")
    for run in cohort.runs:
        if run.problem:
            table.add_row(Text(printable(run.name)), "", "no result", style="yellow")
    return table


def _remarks(run: Run, cohort: CohortResult) -> list[str]:
    if run.problem or run.name not in cohort.models:  # the verdict speaks of these
        return []
    remarks = []
    if members := getattr(cohort.models[run.name], "members", None):
        remarks.append(f"{run.name} combines {series(list(dict.fromkeys(member.name for member in members)))}.")
    elif run.name == "auto":
        remarks.append(f"auto chose {run.spec}")
    if run.failed_trials:
        remarks.append(f"{run.failed_trials} of {run.name}'s {run.trials} trials failed.")
    return remarks + [f"{run.name} {verb} {run.facts[verb]}." for verb in ("covers", "ignores") if verb in run.facts]


def _short_lists(cohort: CohortResult) -> list[str]:
    """For each of our models that ran short of items for a user in a hundred or more, for how many."""
    cold, tested = cohort.accounts["cold_users"], cohort.accounts["tested_users"]
    short = {run.name: run.fallback_users - cold for run in cohort.runs if run.name in cohort.models}
    return [f"{users:,} under {name}" for name, users in short.items() if users > 0 and 100 * users >= tested]


def _seconds(seconds: float) -> str:
    return f"{seconds:.2f}s" if seconds < 10 else f"{seconds:.0f}s"
