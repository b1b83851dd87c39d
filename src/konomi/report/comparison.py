"""A comparison, arranged for the templates."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import polars as pl

from konomi.evaluation.metrics import FEWEST_USERS, Metric
from konomi.experiments.measure import WITHOUT_RULES
from konomi.report import charts, item_map
from konomi.report.charts import Axis

if TYPE_CHECKING:
    from konomi.experiments.result import CohortResult, Result, Run
    from konomi.models import Model

MEANINGS = {
    "ndcg": "liked items in the list, counting more the higher they stand; 1 is a perfect list",
    "recall": "the share of a user's liked test items that are in the list",
    "precision": "the share of the list that the user went on to like",
    "map": "precision at each liked item in the list, averaged; 1 is a perfect list",
    "hit": "the share of lists that hold a liked item",
    "mrr": "one over the rank of the first liked item",
    "novelty": "how little known the listed items are, in bits",
    "diversity": "how unlike one another the listed items are, from 0 to 1",
    "rmse": "the root of the mean squared error of estimated ratings",
    "mae": "the mean absolute error of estimated ratings",
    "coverage": "the share of items that are in anybody's list",
    "gini": "0 if all items are listed equally often, near 1 if a few fill every list",
}
_QUESTIONS = {
    "time": "What will users take on later visits?",
    "last": "What will each user take next?",
    "leave-one-out": "Which item will each user take next?",
    "last-basket": "What will be in each user's next basket?",
    "new-items": "Who will take the items that nobody has had yet?",
    "random": "Which items are missing from each user's history?",
    "folds": "Which items are missing from each user's history?",
}
_MOST_FEATURES = 12
_SEGMENTS = {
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
            | {"outside": run.name not in self.cohort.models}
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

    @property
    def question(self) -> str:
        split = self.cohort.question
        if self.result.metric.is_error:
            return "How will users rate the items that they take?"
        return "What will a user click next?" if split.replay else _QUESTIONS[split.kind]

    @property
    def ours(self) -> list[dict[str, Any]]:
        """The scored models that konomi trained, as against outside systems."""
        return [row for row in self.scored if not row["outside"]]

    @property
    def described(self) -> list[dict[str, Any]]:
        """The model to train and any blend, each with what it is, its members and the features that count most."""
        found = []
        for row in self.ours:
            model = self.cohort.models[row["model"]]
            members = [{"spec": each.spec, "about": _about(each)} for each in getattr(model, "members", ())]
            if members or row["model"] == self.cohort.to_train:
                features = list(row["run"].facts.get("features", {}).items())[:_MOST_FEATURES]
                found.append(row | {"about": _about(model), "members": members, "features": features})
        return found

    @property
    def duels(self) -> list[dict[str, Any]]:
        """The best of ours against each outside system, with how many users each serves better."""
        ours, metric = self.ours[0], self.result.metric
        scores = self.result.user_scores.filter(cohort=self.cohort.name)

        def gains(row: dict[str, Any]) -> pl.Series:
            """Every model has the users in the same order."""
            return scores.filter(model=row["model"])[str(metric)] * metric.sign

        found = []
        for theirs in (row for row in self.scored if row["outside"]):
            lead = gains(ours) - gains(theirs)
            users = {"better": (lead > 0).sum(), "worse": (lead < 0).sum(), "same": (lead == 0).sum()}
            found.append({"ours": ours, "theirs": theirs, **users})
        return found

    @cached_property
    def columns(self) -> dict[str, Metric]:
        """The other metrics that any model has."""
        found = (key for row in self.rows for key, each in row["figures"].items() if each["value"] is not None)
        wanted = set(found) - {str(self.result.metric)}
        return {key: titled(key) for key in self.rows[0]["figures"] if key in wanted}

    @property
    def cost(self) -> dict[str, Any]:
        """Accuracy against seconds. The frontier joins the models that nothing quicker beats."""
        points = [row | {"x": row["run"].fit_seconds + row["run"].rank_seconds} for row in self.ours]
        frontier: list[dict[str, Any]] = []
        for point in points:
            if not frontier or point["x"] < frontier[-1]["x"]:
                frontier.append(point)
        x = Axis.of_seconds([point["x"] for point in points])
        y = Axis.linear(charts.bounds(points), from_zero=False)
        return charts.plot(x, y, [point | {"stretches": [[point]]} for point in points]) | {"frontier": frontier}

    @property
    def segments(self) -> list[dict[str, Any]]:
        """A table for each way of dividing users or items. Repeats and rules have sections of their own."""
        tables = ((self._divided(by), title, about) for by, (title, about) in _SEGMENTS.items())
        return [table | {"title": title, "about": about} for table, title, about in tables if table]

    @cached_property
    def repeats(self) -> dict[str, Any] | None:
        return self._divided("repeats")

    @cached_property
    def rules(self) -> list[dict[str, Any]]:
        """The models with `free`, their score without the rules. Empty if there are no rules."""
        free = self.result.segments.filter(cohort=self.cohort.name, by="rules", segment=WITHOUT_RULES)
        values = dict(free.select("model", "value").iter_rows())
        return [row | {"free": values[row["model"]]} for row in self.scored if row["model"] in values]

    def _divided(self, by: str) -> dict[str, Any] | None:
        """A table of models by segments, if there is more than one segment."""
        rows = self.result.segments.filter(cohort=self.cohort.name, by=by).drop_nulls("value").to_dicts()
        users = {row["segment"]: row["users"] for row in rows}
        if len(users) < 2:
            return None
        metric = titled(rows[0]["metric"])
        values = {name: [row["value"] for row in rows if row["segment"] == name] for name in users}
        best = min if metric.is_error else max
        return {
            "metric": metric,
            "users": users,
            "cells": {(row["model"], row["segment"]): row for row in rows},
            "best": {name: best(each) for name, each in values.items() if min(each) < max(each)},
            "rows": [each for each in self.rows if any(row["model"] == each["model"] for row in rows)],
            "axis": Axis.linear(charts.bounds(rows), from_zero=not metric.is_error),
        }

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


def _about(model: "Model") -> str:
    """The first sentence of its class's docstring."""
    line = (type(model).__doc__ or "").strip().partition("\n")[0].replace("`", "")
    return re.split(r"(?<=\.) (?=[A-Z])", line)[0]


def _outside_label(spec: str, taken: dict[str, dict[str, str]]) -> str:
    """Its file's name, where that is enough to tell it from the others."""
    name = PurePath(spec.partition("=")[2]).name
    return name if name and all(each["label"] != name for each in taken.values()) else spec


def view(result: "Result") -> dict[str, Any]:
    labels = charts.labels(name for cohort in result.cohorts for name in cohort.models)
    for run in result.cohorts[0].runs:
        labels.setdefault(run.name, {"label": _outside_label(run.name, labels), "detail": "an outside system"})
    standings = [Standing(result, cohort, labels) for cohort in result.cohorts]
    rows = [row for each in standings for row in each.scored]
    # Errors differ by little of their size, so they get dots on a close-up axis. Bars must start at zero.
    axis = Axis.linear(charts.bounds(rows), from_zero=not result.metric.is_error)
    return {"standings": standings, "axis": axis, "decimals": charts.decimals(rows), "meanings": MEANINGS}
