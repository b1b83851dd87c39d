"""From each model's per-user scores to tables with intervals, and the verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from konomi import text
from konomi.evaluation import judge, metrics
from konomi.evaluation.judge import Tally
from konomi.evaluation.metrics import Metric
from konomi.evaluation.panel import Panel
from konomi.evaluation.statistics import Resampled, resample
from konomi.evaluation.verdict import Verdict, decide
from konomi.experiments import lineup
from konomi.experiments.measure import Measured

_FIGURES = {"model": pl.String, "metric": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64}


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """The models that finished on one cohort."""

    panel: Panel
    measured: dict[str, list[Measured]]  # by model, one per fold
    metric: Metric
    rated: bool  # the log holds ratings
    seed: int

    @cached_property
    def metrics(self) -> list[Metric]:
        names = [*metrics.RANKING, "novelty", *(metrics.ERRORS if self.rated else ())]
        return sorted((Metric(name, self.metric.k) for name in names), key=lambda each: each != self.metric)

    def tallies(self, key: str, field: str = "tallies") -> dict[str, Tally]:
        """By model, for those that have this one."""
        average = field != "tiers" and key not in metrics.ERRORS
        return {
            name: self.panel.pooled([getattr(each, field)[key] for each in folds], average)
            for name, folds in self.measured.items()
            if all(key in getattr(each, field) for each in folds)
        }

    def table(self) -> pl.DataFrame:
        rows = []
        for metric in self.metrics:
            found = {row[0]: row for row in self._figures(self.tallies(str(metric)), metric)}
            rows += [found.get(name, (name, str(metric), None, None, None)) for name in self.measured]
        for name, folds in self.measured.items():
            rows += [
                (name, key, np.mean([each.overall[key] for each in folds]), None, None) for key in folds[0].overall
            ]
        return pl.DataFrame(rows, _FIGURES, orient="row")

    def segments(self) -> pl.DataFrame:
        main, recall = self.tallies(str(self.metric)), Metric("recall", self.metric.k)
        judged = next(iter(main.values())).weights > 0
        groups = [(by, name, main, self.metric, inside) for by, name, inside in self.panel.segments(judged)]
        everyone, by_item = np.ones_like(judged), self.metric if self.metric.is_error else recall
        groups += [("item popularity", tier, self.tallies(tier, "tiers"), by_item, everyone) for tier in judge.TIERS]
        groups += [
            ("repeats", view, self.tallies(view, "views"), self.metric, everyone) for view in ("new items", "reorders")
        ]
        rows = [
            (by, name, int(((tallies[row[0]].weights > 0) & inside).sum()), *row)
            for by, name, tallies, metric, inside in groups
            for row in self._figures(tallies, metric, inside)
        ]
        return pl.DataFrame(rows, {"by": pl.String, "segment": pl.String, "users": pl.Int64} | _FIGURES, orient="row")

    def user_scores(self) -> pl.DataFrame:
        columns: dict[str, dict[str, Any]] = {name: {} for name in self.measured}
        for metric in self.metrics:
            for name, (sums, weights) in self.tallies(str(metric)).items():
                values = metric.finish(np.divide(sums, weights, out=np.full(len(sums), np.nan), where=weights > 0))
                columns[name][str(metric)] = pl.Series(values, dtype=pl.Float32, nan_to_null=True).fill_nan(None)
        who = {"user_id": self.panel.user_ids, "history": self.panel.history}
        frames = [pl.DataFrame({"model": name, **who, **values}) for name, values in columns.items()]
        return pl.concat(frames, how="diagonal")

    def verdict(self, costs: dict[str, int]) -> Verdict:
        main, baseline, title = self.tallies(str(self.metric)), lineup.baseline(self.metric), self.metric.title
        warm = self._resampled(main, self.metric, self.panel.history > 0)
        if warm is None:
            found = Verdict(baseline, ("There are too few users to tell: no tested user has any history.",))
        else:
            found = decide(list(main), [costs[name] for name in main], baseline, warm, self.metric)
        if cold := self._resampled({baseline: main[baseline]}, self.metric, self.panel.history == 0):
            who, score = text.count(cold.users, "user"), text.score(cold.values[0])
            found = found.adding(
                f"For the {who} with no history, every model falls back on {baseline} ({title} {score})."
            )
        for view in ("new items", "reorders"):
            tallies = self.tallies(view, "views")
            told = all(np.array_equal(tallies[name].sums, main[name].sums) for name in tallies)  # it is the main view
            if not told and (scores := self._resampled(tallies, self.metric, self.panel.history > 0)):
                names, best = list(tallies), int(scores.values.argmax())
                top, base = (text.score(scores.values[at], scores.values[best]) for at in (best, names.index(baseline)))
                beside = "" if names[best] == baseline else f"; {baseline} {base}"
                found = found.adding(f"On {view} alone, {names[best]} scores highest ({top}{beside}).")
        return found

    def _resampled(self, tallies: dict[str, Tally], metric: Metric, among: np.ndarray | None) -> Resampled | None:
        if not tallies or not (next(iter(tallies.values())).weights * (1 if among is None else among)).any():
            return None
        return resample(list(tallies.values()), metric, self.seed, among)

    def _figures(self, tallies: dict[str, Tally], metric: Metric, among: np.ndarray | None = None) -> Iterator[tuple]:
        if scores := self._resampled(tallies, metric, among):
            for name, *figures in zip(tallies, scores.values, *scores.intervals(), strict=True):
                yield name, str(metric), *(None if np.isnan(each) else float(each) for each in figures)
