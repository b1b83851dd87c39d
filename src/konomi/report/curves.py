"""A study, arranged for the templates."""

from itertools import groupby
from typing import TYPE_CHECKING, Any

import polars as pl

from konomi.evaluation.metrics import Metric
from konomi.report import charts
from konomi.report.charts import Axis
from konomi.report.comparison import MEANINGS, titled

if TYPE_CHECKING:
    from konomi.experiments.study.result import Study


def view(study: "Study") -> dict[str, Any]:
    tables = {str(study.metric): study.table, **study.other_metrics}
    panels = [_panel(study, titled(metric), table) for metric, table in tables.items()]
    decimals = charts.decimals(study.table.drop_nulls("value").to_dicts())
    return {"panels": panels, "decimals": decimals, "meanings": MEANINGS}


def _panel(study: "Study", metric: Metric, table: pl.DataFrame) -> dict[str, Any]:
    """One metric's curves and table. A point with no result has a value of None."""
    values = table["x"].unique(maintain_order=True)
    if values.dtype.is_numeric() and values.is_finite().all():
        steps = {value: (value, _step(study, value)) for value in values.sort()}
    else:
        steps = {value: (at, str(value)) for at, value in enumerate(values)}
    rows = sorted((row | {"x": steps[row["x"]][0]} for row in table.to_dicts()), key=lambda row: row["x"])
    series = []
    for at, (name, label) in enumerate(charts.labels(table["model"]).items()):
        own = [row for row in rows if row["model"] == name]
        stretches = [list(run) for scored, run in groupby(own, lambda row: row["value"] is not None) if scored]
        series.append({"model": name, **label, "role": f"hue{at % 10}", "stretches": stretches})
    ticks, scored = dict(steps.values()), [row for row in rows if row["value"] is not None]
    axes = Axis.through(ticks), Axis.linear(charts.bounds(scored), from_zero=False)
    chart = charts.plot(*axes, [each for each in series if each["stretches"]])
    best = min if metric.is_error else max
    return {
        "metric": metric,
        "chart": chart,
        "rows": [*reversed(chart["series"]), *(each for each in series if not each["stretches"])],
        "steps": ticks,
        "cells": {(row["model"], row["x"]): row for row in scored},
        "best": {x: best((row["value"] for row in scored if row["x"] == x), default=None) for x in ticks},
    }


def _step(study: "Study", value: float) -> str:
    """As the study's sentences write it."""
    return f"{100 * value:g}%" if study.axis == "share" else f"{value:,.10g}"
