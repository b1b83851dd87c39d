"""Curves with bands, and what can be said of where they cross."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
from scipy.special import stdtrit

from konomi import text
from konomi.evaluation.metrics import FEWEST_USERS, Metric
from konomi.experiments.study.variables import Variable

Cell = tuple[int, int]  # a point and a model


@dataclass(frozen=True, eq=False)
class Curves:
    """A value is the mean over samples. Its error has two sources: which users were judged, and which samples drawn."""

    sums: np.ndarray  # points x models x samples x users; NaN where a model failed
    weights: np.ndarray  # samples x users: the same at every point and for every model
    metric: Metric

    @cached_property
    def _means(self) -> np.ndarray:
        return self.sums.sum(axis=-1) / self.weights.sum(axis=-1)

    @cached_property
    def values(self) -> np.ndarray:
        """points x models."""
        return self.metric.finish(self._means).mean(axis=-1)

    def band(self, cell: Cell) -> tuple[float, float]:
        """A 95% interval."""
        margin = self._margin(*self._parts(cell), 0.05)
        most = np.inf if self.metric.is_error or self.metric.name == "novelty" else 1
        return float(np.maximum(self.values[cell] - margin, 0)), float(np.minimum(self.values[cell] + margin, most))

    def lead(self, a: Cell, b: Cell, claims: int) -> int:
        """1 if a is clearly better than b, -1 if worse, else 0. Paired, and 95% sure of all `claims` at once."""
        (means, pulls), (other_means, other_pulls) = self._parts(a), self._parts(b)
        gap = (self.values[a] - self.values[b]) * self.metric.sign
        margin = self._margin(means - other_means, pulls - other_pulls, 0.05 / claims)
        return int(np.sign(gap)) if abs(gap) > margin + 1e-6 else 0

    def _parts(self, cell: Cell) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's value, and how far each user pulls it (the delta method)."""
        means = self._means[cell][:, None]
        pulls = (self.sums[cell] - means * self.weights) / self.weights.sum(axis=1, keepdims=True)
        slope = 0.5 / np.sqrt(np.maximum(means, 1e-12)) if self.metric.name == "rmse" else 1
        return self.metric.finish(means[:, 0]), pulls * slope

    def _margin(self, means: np.ndarray, pulls: np.ndarray, risk: float) -> float:
        samples, users = pulls.shape
        if users < 2:
            return np.nan
        by_users = (pulls.mean(axis=0) ** 2).sum() * users / (users - 1)
        between = explained = 0.0
        if samples > 1:  # samples differ partly through their users, and that part is counted already
            between, explained = means.var(ddof=1) / samples, pulls.var(axis=0, ddof=1).sum() / samples
        variance = by_users + max(between - explained, 0)
        if variance < 1e-24:
            return 0.0
        freedom = variance**2 / (by_users**2 / (users - 1) + between**2 / max(samples - 1, 1))  # Satterthwaite
        return float(stdtrit(freedom, 1 - risk / 2) * np.sqrt(variance))


@dataclass(frozen=True, eq=False)
class Findings:
    """The sentences of a study. Every comparison that they could make is allowed for, so none is picked by luck."""

    curves: Curves
    axis: Variable
    names: list[str]
    baseline: int
    varied: list[int]  # the models whose setting is the axis

    def __str__(self) -> str:
        if (users := self.curves.weights.shape[1]) < FEWEST_USERS:
            return f"There are too few users to tell: {text.count(users, 'user')}, where it takes {FEWEST_USERS}."
        others = [at for at in self._models if at != self.baseline]
        main = [self._best_setting(at) for at in self._models if at in self.varied]
        if self.axis.ordered and others:
            main += list(self._crossings()) or ["No model clearly overtakes another."]
        if len(others) > 1 and not self.varied:
            main.append(self._leader())
        alike = _by_value({self.names[at]: self._against_baseline(at) for at in others})
        against = [f"{text.series(names)} {'are' if names[1:] else 'is'} {said}." for said, names in alike.items()]
        return "\n\n".join(" ".join(each) for each in (main, against) if each)

    @cached_property
    def _models(self) -> list[int]:
        return np.flatnonzero(~np.isnan(self.curves.values).all(axis=0)).tolist()

    @cached_property
    def _claims(self) -> int:
        points, models = len(self.axis.values), len(self._models)
        return max((points * models * (models - 1) + len(self.varied) * points * (points - 1)) // 2, 1)

    @cached_property
    def _gains(self) -> np.ndarray:
        return self.curves.values * self.curves.metric.sign

    def _leads(self, a: int, b: int) -> np.ndarray:
        return np.array([self.curves.lead((at, a), (at, b), self._claims) for at in range(len(self.axis.values))])

    def _at(self, points: np.ndarray) -> str:
        values = [self.axis.values[at] for at in points]
        if len(points) == len(self.axis.values):
            return "throughout"
        if self.axis.ordered and len(points) > 2 and (np.diff(points) == 1).all():
            return f"from {self.axis.words([values[0], values[-1]], ' to ')}"
        return f"at {self.axis.words(values)}"

    def _crossings(self) -> Iterator[str]:
        """Only where a model is clearly behind at one point and clearly ahead at a later one."""
        found: dict[tuple[int, int, int], list[str]] = {}
        for a, b in combinations(self._models, 2):
            leads = self._leads(a, b)
            for before, after in pairwise(np.flatnonzero(leads).tolist()):
                if leads[before] != leads[after]:
                    winner, loser = (a, b) if leads[after] > 0 else (b, a)
                    found.setdefault((after, before, winner), []).append(self.names[loser])
        for after, before in sorted({key[:2] for key in found}):
            span = self.axis.words([self.axis.values[before], self.axis.values[after]])
            passed = {self.names[key[2]]: text.series(found[key]) for key in found if key[:2] == (after, before)}
            for losers, winners in _by_value(passed).items():
                yield f"{text.series(winners)} overtake{'' if winners[1:] else 's'} {losers} between {span}."

    def _against_baseline(self, model: int) -> str:
        leads, baseline = self._leads(model, self.baseline), self.names[self.baseline]
        ahead, behind = np.flatnonzero(leads > 0), np.flatnonzero(leads < 0)
        if len(ahead):
            rest = f", and behind it {self._at(behind)}" if len(behind) else ""
            return f"clearly ahead of {baseline} {self._at(ahead)}{rest}"
        return (
            f"clearly behind {baseline} {self._at(behind)}" if len(behind) else f"nowhere clearly apart from {baseline}"
        )

    def _best_setting(self, model: int) -> str:
        best, points = (
            int(np.nanargmax(self._gains[:, model])),
            np.flatnonzero(~np.isnan(self._gains[:, model])).tolist(),
        )
        tied = [at for at in points if at != best and not self.curves.lead((best, model), (at, model), self._claims)]
        rest = (
            f"{self.axis.words([self.axis.values[at] for at in tied])} cannot be told apart from that" if tied else ""
        )
        where = self.axis.words([self.axis.values[best]])
        return (
            f"{self.names[model]} scores best at {where} ({self._score(best, model)}); {rest or 'the rest are worse'}."
        )

    def _leader(self) -> str:
        last = len(self.axis.values) - 1
        order = [at for at in np.argsort(-self._gains[last]).tolist() if not np.isnan(self._gains[last, at])]
        tied = [self.names[at] for at in order[1:] if not self.curves.lead((last, order[0]), (last, at), self._claims)]
        rest = f"{text.series(tied)} cannot be told apart from it" if tied else "it is clearly ahead of every other"
        where = self.axis.words([self.axis.values[last]])
        return f"At {where}, {self.names[order[0]]} scores best ({self._score(last, order[0])}); {rest}."

    def _score(self, point: int, model: int) -> str:
        return f"{self.curves.metric.title} {text.score(self.curves.values[point, model])}"


def _by_value(said: dict[str, str]) -> dict[str, list[str]]:
    """The models of which the same is said, so that one sentence serves them all."""
    return {value: [name for name in said if said[name] == value] for value in said.values()}
