"""From each model's per-user scores to tables with intervals, and the verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from konomi import text
from konomi.evaluation.bootstrap import Resampled, resample
from konomi.evaluation.evaluate import TIERS, UserMetric
from konomi.evaluation.metrics import FEWEST_USERS, OVERALL, Metric
from konomi.evaluation.segments import TestUsers
from konomi.evaluation.verdict import Verdict, against, decide
from konomi.experiments.measure import VIEWS, WITHOUT_RULES, Measured

_FIGURES = {"model": pl.String, "metric": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64}
Scores = dict[str, UserMetric]  # by model


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """The models that finished on one cohort."""

    users: TestUsers
    measured: dict[str, list[Measured]]  # by model, one per fold
    metrics: list[Metric]  # the first decides
    seed: int

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    def table(self) -> pl.DataFrame:
        rows: list[tuple] = []
        for metric in self.metrics:
            if metric.name in OVERALL:
                values = {name: [each.overall[str(metric)] for each in folds] for name, folds in self.measured.items()}
                found: dict[str, tuple] = {name: (np.mean(each), None, None) for name, each in values.items()}
            else:
                found = {row[0]: row[2:] for row in self._figures(self._scores(metric), metric)}
            rows += [(name, str(metric), *found.get(name, (None, None, None))) for name in self.measured]
        return pl.DataFrame(rows, _FIGURES, orient="row")

    def segments(self) -> pl.DataFrame:
        main = self._scores(self.metric)
        judged = next(iter(main.values())).weights > 0
        groups = [(by, name, main, self.metric, inside) for by, name, inside in self.users.segments(judged)]
        everyone = np.ones_like(judged)
        by_item = self.metric if self.metric.is_error else Metric("recall", self.metric.k)
        for tier in TIERS:
            groups.append(
                ("item popularity", tier, self._pooled(lambda each: each.tiers, tier, False), by_item, everyone)
            )
        groups += [("repeats", view, self._view(view), self.metric, everyone) for view in VIEWS]
        if free := self._view(WITHOUT_RULES):
            groups.append(("rules", WITHOUT_RULES, free, self.metric, everyone))
            groups.append(("rules", "with the rules", main, self.metric, everyone))
        rows = [
            (by, name, int(((scores[row[0]].weights > 0) & inside).sum()), *row)
            for by, name, scores, metric, inside in groups
            for row in self._figures(scores, metric, inside)
        ]
        return pl.DataFrame(rows, {"by": pl.String, "segment": pl.String, "users": pl.Int64} | _FIGURES, orient="row")

    def user_scores(self) -> pl.DataFrame:
        columns: dict[str, dict[str, Any]] = {name: {} for name in self.measured}
        for metric in self.metrics:
            for name, (sums, weights) in self._scores(metric).items():
                values = metric.finish(np.divide(sums, weights, out=np.full(len(sums), np.nan), where=weights > 0))
                columns[name][str(metric)] = pl.Series(values, dtype=pl.Float32).fill_nan(None)
        who = {"user_id": self.users.user_ids, "history": self.users.history}
        frames = [pl.DataFrame({"model": name, **who, **values}) for name, values in columns.items()]
        return pl.concat(frames, how="diagonal")

    def verdict(self, costs: dict[str, int], baseline: str, outside: list[str], failed: bool) -> Verdict:
        """On the same users as the table, so that a model has one score. `outside` names the systems not ours."""
        main = self._scores(self.metric)
        names, judged = list(main), main[baseline].weights > 0
        scores = resample(list(main.values()), self.metric, self.seed)
        warm = int((judged & (self.users.history > 0)).sum())
        # `popular` always takes part, so under an error metric its lack of a score is no news.
        unscored = [name for name in self.measured if name not in main and name != "popular"]
        classes = [costs[name] for name in names]
        found = decide(names, classes, baseline, scores, self.metric, warm, failed or bool(unscored))
        if unscored:
            found = found.adding(f"{text.series(unscored)} estimate{'' if unscored[1:] else 's'} no ratings.")

        if theirs := [name for name in outside if name in names]:
            ours = [at for at, name in enumerate(names) if name not in outside]
            best = names[max(ours, key=lambda at: self.metric.sign * scores.values[at])]
            if found.users >= FEWEST_USERS:
                found = found.adding(*(against(names, best, name, scores, self.metric) for name in theirs))
            found = replace(found, to_train=best if found.pick in outside else None)
        if cold := int(judged.sum()) - warm:
            found = found.adding(f"The scores include {text.count(cold, 'user')} with no history.")
        return replace(found, asides=tuple(self._leaders_by_view(main, baseline)))

    def _leaders_by_view(self, main: Scores, baseline: str) -> Iterator[str]:
        """Who leads on new items and on repeats, where those were scored apart."""
        for view in VIEWS:
            seen = self._view(view)
            is_main = all(np.array_equal(seen[name].sums, main[name].sums) for name in seen)
            if not is_main and (scores := self._resampled(seen, self.metric, None)):
                values, names = scores.values, list(seen)
                top, base = (text.score(each, values.max()) for each in (values.max(), values[names.index(baseline)]))
                leader = names[int(values.argmax())]
                beside = "" if leader == baseline else f"; {baseline} {base}"
                which = "items new to the user" if view == "new items" else "repeats"
                yield f"On {which} alone, {leader} scores highest ({top}{beside})."

    def _scores(self, metric: Metric) -> Scores:
        return self._pooled(lambda each: each.scores, str(metric), not metric.is_error)

    def _view(self, view: str) -> Scores:
        return self._pooled(lambda each: each.views, view, True)

    def _pooled(self, part: Callable[[Measured], dict[str, UserMetric]], key: str, average: bool) -> Scores:
        """For the models that have this one."""
        return {
            name: self.users.pooled([part(each)[key] for each in folds], average and len(folds) > 1)
            for name, folds in self.measured.items()
            if all(key in part(each) for each in folds)
        }

    def _resampled(self, scores: Scores, metric: Metric, among: np.ndarray | None) -> Resampled | None:
        if not scores or not (next(iter(scores.values())).weights * (1 if among is None else among)).any():
            return None
        return resample(list(scores.values()), metric, self.seed, among)

    def _figures(self, scores: Scores, metric: Metric, among: np.ndarray | None = None) -> Iterator[tuple]:
        if found := self._resampled(scores, metric, among):
            for name, *figures in zip(scores, found.values, *found.intervals(), strict=True):
                yield name, str(metric), *(None if np.isnan(each) else float(each) for each in figures)
