"""A comparison, arranged for the templates."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from konomi.evaluation.metrics import FEWEST_USERS, Metric
from konomi.report import charts, item_map
from konomi.report.charts import Axis

if TYPE_CHECKING:
    from konomi.experiments.result import CohortResult, Result, Run

MEANINGS = {
    "ndcg": "liked items in the list, counting more the higher they stand; 1 is a perfect list",
    "recall": "the share of a user's liked test items that are in the list",
    "precision": "the share of the list that the user went on to like",
    "map": "precision at each liked item in the list, averaged; 1 is a perfect list",
    "hit": "the share of users whose list holds a liked item",
    "mrr": "one over the rank of the first liked item",
    "novelty": "how little known the listed items are, in bits",
    "rmse": "the root of the mean squared error of estimated ratings",
    "mae": "the mean absolute error of estimated ratings",
    "coverage": "the share of items that are in anybody's list",
    "gini": "0 if all items are listed equally often, near 1 if a few fill every list",
}
_SEGMENTS = {
    "repeats": ("New items and reorders", "Test items that are new to the user, and those they had before."),
    "history length": ("By history length", "Users, by their number of training rows."),
    "rating mean": ("By mean rating", "Users, from harsh to generous."),
    "rating spread": ("By rating spread", "Users, by the standard deviation of their ratings."),
    "item popularity": ("By item popularity", "Test items, in tiers that each hold a third of the training rows."),
}


def titled(metric: str) -> Metric:
    name, _, k = metric.partition("@")
    return Metric(name, int(k or 10))


@dataclass(frozen=True)
class Standing:
    """One cohort's figures. A row is a model with its label, its role in the verdict, and value, low and high."""

    result: "Result"
    cohort: "CohortResult"
    labels: dict[str, dict[str, str]]

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The models that finished, best first."""
        figures: dict[str, dict[str, Any]] = {}
        for row in self.result.table.filter(cohort=self.cohort.name).to_dicts():
            figures.setdefault(row["model"], {})[row["metric"]] = row
        rows = [
            {"run": run, **self.labels[run.name], "role": self._role(run), "figures": figures[run.name]}
            | figures[run.name][str(self.result.metric)]
            for run in self.cohort.runs
            if not run.problem
        ]
        sign = 1 if self.result.metric.is_error else -1
        return sorted(rows, key=lambda row: (row["value"] is None, sign * (row["value"] or 0)))

    @cached_property
    def scored(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if row["value"] is not None]

    @property
    def baseline(self) -> dict[str, Any]:
        return next(row for row in self.rows if row["model"] == self.cohort.baseline)

    @property
    def decided(self) -> bool:
        return self.cohort.verdict.users >= FEWEST_USERS

    @cached_property
    def columns(self) -> dict[str, Metric]:
        """The other metrics that any model has."""
        found = (key for row in self.rows for key, each in row["figures"].items() if each["value"] is not None)
        wanted = set(found) - {str(self.result.metric)}
        return {key: titled(key) for key in self.rows[0]["figures"] if key in wanted}

    @property
    def cost(self) -> dict[str, Any]:
        """Accuracy against seconds. The frontier joins the models that nothing quicker beats."""
        points = [row | {"x": row["run"].fit_seconds + row["run"].rank_seconds} for row in self.scored]
        frontier: list[dict[str, Any]] = []
        for point in points:
            if not frontier or point["x"] < frontier[-1]["x"]:
                frontier.append(point)
        x = Axis.of_seconds([point["x"] for point in points])
        y = Axis.linear(charts.bounds(points), from_zero=False)
        return charts.plot(x, y, [point | {"points": [point]} for point in points]) | {"frontier": frontier}

    @property
    def segments(self) -> list[dict[str, Any]]:
        """A table of models by segments for each way of dividing that gives more than one."""
        tables, mine = [], self.result.segments.filter(cohort=self.cohort.name).drop_nulls("value")
        for by in dict.fromkeys([*_SEGMENTS, *mine["by"]]):
            rows = mine.filter(by=by).to_dicts()
            users = {row["segment"]: row["users"] for row in rows}
            if len(users) < 2:
                continue
            metric, (title, about) = titled(rows[0]["metric"]), _SEGMENTS.get(by, (f"By {by}", ""))
            values = {name: [row["value"] for row in rows if row["segment"] == name] for name in users}
            best = min if metric.is_error else max
            tables.append(
                {
                    **{"title": title, "about": about, "metric": metric, "users": users},
                    "cells": {(row["model"], row["segment"]): row for row in rows},
                    "best": {name: best(each) for name, each in values.items() if min(each) < max(each)},
                    "rows": [each for each in self.rows if any(row["model"] == each["model"] for row in rows)],
                    "axis": Axis.linear(charts.bounds(rows), from_zero=not metric.is_error),
                }
            )
        return tables

    @cached_property
    def map(self) -> dict[str, Any] | None:
        cohort = self.cohort
        maps = {row["label"]: cohort.maps[row["model"]] for row in self.rows if row["model"] in cohort.maps}
        if not maps:
            return None
        if "attributes" in cohort.maps:
            maps = {"true attributes": cohort.maps["attributes"]} | maps
        return item_map.drawing(cohort.items["name"].to_list(), cohort.items["rows"], cohort.item_attributes, maps)

    def _role(self, run: "Run") -> str:
        verdict = self.cohort.verdict
        if run.name == verdict.pick and self.decided:
            return "pick"
        if run.name == self.cohort.baseline:
            return "baseline"
        return "tied" if self.decided and run.name in (verdict.best, *verdict.tied) else "other"


def view(result: "Result") -> dict[str, Any]:
    labels = charts.labels(run.name for cohort in result.cohorts for run in cohort.runs)
    standings = [Standing(result, cohort, labels) for cohort in result.cohorts]
    rows = [row for each in standings for row in each.scored]
    # Errors differ by little of their size, so they get dots on a close-up axis. Bars must start at zero.
    axis = Axis.linear(charts.bounds(rows), from_zero=not result.metric.is_error)
    return {"standings": standings, "axis": axis, "decimals": charts.decimals(rows), "meanings": MEANINGS}
