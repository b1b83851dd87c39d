"""Where things go on a chart, in percent of its width and height, so that it fits any screen without a script."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from konomi import text

_LINE = 20  # pixels that a label needs


@dataclass(frozen=True)
class Axis:
    """Called with a value, it gives that value's place from 0 to 100."""

    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False

    def __call__(self, value: float) -> float:
        low, at, high = map(math.log if self.log else float, (self.low, max(value, self.low), self.high))
        return round(100 * (at - low) / (high - low), 2)

    @classmethod
    def linear(cls, values: Iterable[float | None], from_zero: bool) -> "Axis":
        """A little wider than the values, with a few round ticks."""
        known = [each for each in values if each is not None]
        if from_zero or not known:
            known.append(0.0)
        low, high = min(known), max(known)
        margin = 0.04 * (high - low if high - low > 1e-9 else abs(high) or 25)
        low, high = max(low - margin, min(low, 0)), high + margin
        power = math.floor(math.log10((high - low) / 5.5))
        step = next(each * 10.0**power for each in (1, 2, 5, 10, 20) if high - low <= 5.5 * each * 10.0**power)
        marks = [at * step for at in range(math.ceil(low / step), math.floor(high / step) + 1)]
        digits = max(0, -math.floor(math.log10(step) + 1e-9))
        return cls(low, high, {mark: f"{mark:,.{digits}f}" if mark else "0" for mark in marks})

    @classmethod
    def of_seconds(cls, values: list[float]) -> "Axis":
        first = math.floor(math.log10(max(min(values), 0.001)))
        last = max(math.ceil(math.log10(max(*values, 0.001))), first + 1)
        powers = range(first, last + 1, (last - first) // 5 + 1)
        ticks = {10.0**at: f"{10 ** (at + 3)} ms" if at < 0 else f"{10**at:,} s" for at in powers}
        return cls(10.0**first, 10.0**last, ticks, log=True)

    @classmethod
    def through(cls, labels: dict[float, str]) -> "Axis":
        """With ticks at these values, as far as there is room; logarithmic if that spreads them more evenly."""
        marks = sorted(labels)
        low, high = marks[0], marks[-1]
        if low == high:
            return cls(low - 1, high + 1, labels)
        axes = [cls(low, high, {}, log) for log in ([False, True] if low > 0 else [False])]
        axis = min(axes, key=lambda each: sum(abs(each(x) - 100 * at / (len(marks) - 1)) for at, x in enumerate(marks)))
        for mark in marks:
            if not axis.ticks or axis(mark) - axis(max(axis.ticks)) >= 11:
                axis.ticks[mark] = labels[mark]
        return axis


def plot(x: Axis, y: Axis, series: list[dict[str, Any]]) -> dict[str, Any]:
    """A plot with each series' label in the margin, level with its last point or as near as the others allow.

    A series has `stretches`: the unbroken parts of its line, as lists of points with x and value.
    """
    height = max(300, _LINE * len(series) + 40)
    gap = 100 * _LINE / height
    series = sorted(series, key=lambda each: each["stretches"][-1][-1]["value"])
    wanted = [y(each["stretches"][-1][-1]["value"]) for each in series]
    # Crowded labels are pushed up, and again down; halfway between, they sit evenly around their points.
    up = accumulate(wanted, lambda below, at: max(at, below + gap))
    down = [*accumulate(wanted[::-1], lambda above, at: min(at, above - gap))][::-1]
    places = [
        min(max((a + b) / 2, gap * rank), 100 - gap * (len(series) - 1 - rank))
        for rank, (a, b) in enumerate(zip(up, down, strict=True))
    ]
    labelled = [each | {"place": round(place, 2)} for each, place in zip(series, places, strict=True)]
    return {"x": x, "y": y, "height": height, "series": labelled}


def bounds(rows: Iterable[dict[str, Any]]) -> list[float | None]:
    return [row[key] for row in rows for key in ("value", "low", "high")]


def labels(specs: Iterable[str]) -> dict[str, dict[str, str]]:
    """By model, a `label` and its `detail`. Long specs become `user-knn #1`, with the settings that set them apart."""
    families: dict[str, dict[str, list[str]]] = {}
    found = {spec: {"label": spec, "detail": ""} for spec in specs}
    for spec in found:
        name, _, settings = spec.partition(":")
        if len(spec) > 24 and settings:
            families.setdefault(name, {})[spec] = settings.split(",")
    for name, family in families.items():
        for number, (spec, own) in enumerate(family.items(), 1):
            apart = [each for each in own if any(each not in other for other in family.values())]
            found[spec] = {"label": f"{name} #{number}", "detail": ", ".join(apart or own)}
    return found


def decimals(rows: Iterable[dict[str, Any]]) -> int:
    return text.decimals(max(row["value"] for row in rows))
