"""A study, arranged for the templates."""

from typing import TYPE_CHECKING, Any

from konomi.report import charts
from konomi.report.charts import Axis
from konomi.report.comparison import MEANINGS

if TYPE_CHECKING:
    from konomi.experiments.study.result import Study


def view(study: "Study") -> dict[str, Any]:
    table = study.table.drop_nulls("value")
    values = table["x"].unique(maintain_order=True)
    if values.dtype.is_numeric() and values.is_finite().all():
        steps = {value: (value, f"{value:,.6g}" if value < 1e6 else f"{value:,.0f}") for value in values.sort()}
    else:
        steps = {value: (at, str(value)) for at, value in enumerate(values)}
    labels, rows = charts.labels(table["model"]), [row | {"x": steps[row["x"]][0]} for row in table.to_dicts()]
    rows.sort(key=lambda row: row["x"])
    series = [
        {
            **{"model": name, **label, "role": f"hue{at % 10}"},
            "points": [row for row in rows if row["model"] == name],
        }
        for at, (name, label) in enumerate(labels.items())
    ]
    ticks = dict(steps.values())
    best = min if study.metric.is_error else max
    return {
        "curves": charts.plot(Axis.through(ticks), Axis.linear(charts.bounds(rows), from_zero=False), series),
        "steps": ticks,
        "cells": {(row["model"], row["x"]): row for row in rows},
        "best": {x: best(row["value"] for row in rows if row["x"] == x) for x in ticks},
        "decimals": charts.decimals(rows),
        "meanings": MEANINGS,
    }
