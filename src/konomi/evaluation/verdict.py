"""What a comparison shows, and no more than it shows."""

from dataclasses import dataclass, replace

import numpy as np

from konomi import text
from konomi.evaluation.bootstrap import Resampled
from konomi.evaluation.metrics import FEWEST_USERS, Metric

_SAFE_LOSS = 0.05
_AS_TIMES = 5  # from this ratio on, "8 times better" is easier to take in than "700% better"


@dataclass(frozen=True)
class Verdict:
    """`pick` is the model to use: the best, or the baseline where nothing is shown to beat it."""

    pick: str
    sentences: tuple[str, ...]
    users: int = 0
    best: str | None = None
    beats_baseline: bool = False
    lift: tuple[float, float | None, float | None] | None = None  # over the baseline, as a share, with its interval
    tied: tuple[str, ...] = ()  # cannot be told apart from the best
    cheaper: str | None = None
    to_train: str | None = None  # where the pick is an outside system, the best of ours
    asides: tuple[str, ...] = ()  # who leads on new items alone, and on repeats alone

    def __str__(self) -> str:
        return " ".join(self.sentences + self.asides)

    def adding(self, *sentences: str) -> "Verdict":
        return replace(self, sentences=self.sentences + sentences)


def decide(
    names: list[str],
    costs: list[int],
    baseline: str,
    scores: Resampled,
    metric: Metric,
    warm: int,
    failed: bool = False,
) -> Verdict:
    """The verdict on the models in `names`.

    Args:
        costs: Each model's cost class.
        warm: How many of the users have history. Only they tell models apart.
        failed: Some other model gave no result.
    """
    sign, base = metric.sign, names.index(baseline)
    order = sorted(range(len(names)), key=lambda at: (-sign * scores.values[at], at != base, costs[at]))
    best, who = order[0], text.count(scores.users, "user")
    shown = [text.score(value, scores.values.max()) for value in scores.values]
    name, score = names[best], f"{metric.title} {shown[best]}"
    if len(names) == 1:
        sentence = f"Only {name} has a result ({score} on {who}), so nothing was compared."
        return Verdict(name, (sentence,), warm, name)
    if warm < FEWEST_USERS:
        sentence = (
            f"There are too few users to tell: {text.count(warm, 'user')} with history, where it takes {FEWEST_USERS}."
        )
        chance = f"{name} scores best ({score}), which may well be chance, so the safe choice is {baseline}."
        return Verdict(baseline, (sentence, chance), warm, name)

    def beats(a: int, b: int) -> bool:
        return min(sign * end for end in scores.difference(a, b)) > 0

    def safe(at: int) -> bool:
        ratio = scores.ratio(at, best)
        return ratio is not None and min(sign * (end - 1) for end in ratio) >= -_SAFE_LOSS

    tied = tuple(names[at] for at in order[1:] if not beats(best, at))
    lift, words = _lift(scores, best, base, sign)
    winners = [at for at in order if beats(at, base)]
    if not winners:
        sentences = [f"Nothing beats {baseline} ({metric.title} {shown[base]} on {who}), so use that."]
        if best != base:
            sentences.append(f"{name} comes out {words}, which is within the noise.")
        return Verdict(baseline, tuple(sentences), warm, name, False, lift, tied)
    sentences = [f"{name} {'scores best' if tied else 'is the best model'}: {score} on {who}."]
    sentences.append(f"Against {baseline}'s {shown[base]}, that is {words}.")
    if best not in winners:
        sentences.append(f"That gain is within the noise, but the smaller one of {names[winners[0]]} is not.")
    if tied:
        sentences.append(f"{text.series(list(tied))} cannot be told apart from it.")
    else:
        sentences.append(f"It is clearly ahead of every other{' that gave a result' if failed else ''}.")
    cheap = [at for at in winners if costs[at] < costs[winners[0]] and safe(at)]
    cheaper = names[min(cheap, key=costs.__getitem__)] if cheap else None
    if cheaper:
        sentences.append(f"{cheaper} is cheaper, also beats {baseline}, and gives up at most {_SAFE_LOSS:.0%}.")
    return Verdict(names[winners[0]], tuple(sentences), warm, name, best in winners, lift, tied, cheaper)


def against(names: list[str], ours: str, theirs: str, scores: Resampled, metric: Metric) -> str:
    """How one model stands against an outside system."""
    a, b = names.index(ours), names.index(theirs)
    if metric.sign * (scores.values[a] - scores.values[b]) < 0:
        a, b = b, a
    clear = min(metric.sign * end for end in scores.difference(a, b)) > 0
    sentence = f"{names[a]} is {_lift(scores, a, b, metric.sign)[1]} than {names[b]}"
    return f"{sentence}." if clear else f"{sentence}, which is within the noise."


def _lift(
    scores: Resampled, best: int, base: int, sign: int
) -> tuple[tuple[float, float | None, float | None] | None, str]:
    ratio, values = scores.ratio(best, base), scores.values
    gain = float(sign * (values[best] / values[base] - 1)) if values[base] else None
    if gain is None or ratio is None:  # the baseline is too near 0 for a percentage to mean anything
        ends = sorted(sign * end for end in scores.difference(best, base))
        amounts = (text.score(each, values.max()) for each in (abs(values[best] - values[base]), *ends))
        words = "{} better (95% interval {} to {})".format(*amounts)
        return None if gain is None else (gain, None, None), words
    low, high = sorted(float(sign * (end - 1)) for end in ratio)
    if gain + 1 >= _AS_TIMES:
        return (gain, low, high), f"{gain + 1:,.1f} times better (95% interval {low + 1:,.1f} to {high + 1:,.1f})"
    digits = ".1%" if np.abs([low, high]).max() < 0.1 else ".0%"
    return (gain, low, high), f"{gain:{digits}} better (95% interval {low:{digits}} to {high:{digits}})"
