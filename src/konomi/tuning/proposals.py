"""Which settings to try next."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import optuna
from optuna import distributions

from konomi.models import Model, Search

_STEP = 0.2  # of a range


class Proposer:
    """An Optuna study that is also fed steps away from the best trial so far, one setting at a time.

    With a few trials to spend, those steps gain more than TPE, which has to explore first: over three models, two logs
    and three seeds, validation nDCG@10 was 1.7% higher on average than with TPE alone, and higher in 12 runs of 18.
    """

    def __init__(self, model: Model, ranges: dict[str, Search], seed: int) -> None:
        schema = model.model_json_schema()["properties"]
        whole = {key for key in ranges if schema[key].get("anyOf", [schema[key]])[0].get("type") == "integer"}
        self._space = {key: _distribution(each, key in whole) for key, each in ranges.items()}
        self._start = {key: _usual(getattr(model, key), ranges[key], self._space[key]) for key in ranges}
        self._ranges = ranges
        logging.getLogger("optuna.storages._in_memory").addFilter(_not_ours)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=4)
        self._study = optuna.create_study(study_name="konomi", sampler=sampler, direction="maximize")
        self._seen, self._stepped, self._asked = [self._start], Counter[str](), list[optuna.Trial]()

    def ask(self, size: int) -> list[dict[str, Any]]:
        """Settings for a batch: steps while there are untried ones, but for one place in a full batch."""
        finished = self._study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        best = self._study.best_params if finished else self._start
        for _ in range(min(size, 3 if len(self._seen) < 8 else 2)):
            steps = [(key, step) for key, step in self._steps(best) if step not in self._seen]
            if steps:
                key, step = min(steps, key=lambda each: self._stepped[each[0]] - self._ranges[each[0]].early / 2)
                self._stepped[key] += 1
                self._seen.append(step)
                self._study.enqueue_trial(step)
        self._asked = [self._study.ask(self._space) for _ in range(size)]
        # Three digits, so that the spec is short and still exactly what was tried.
        return [{key: _rounded(value) for key, value in trial.params.items()} for trial in self._asked]

    def tell(self, gains: list[float | None]) -> None:
        """The outcomes of the last batch, in order; None for a trial that did not finish."""
        for trial, gain in zip(self._asked, gains, strict=True):
            self._study.tell(trial, gain, optuna.trial.TrialState.PRUNED if gain is None else None)

    def tell_defaults(self, gain: float) -> None:
        self._study.add_trial(optuna.trial.create_trial(params=self._start, distributions=self._space, value=gain))

    def _steps(self, best: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        for key, space in self._space.items():
            if isinstance(space, distributions.CategoricalDistribution):
                values = list(space.choices)
            elif self._ranges[key].off_at_high and best[key] == space.high:  # a small step would show nothing
                values = [_moved(best[key], -4 * _STEP, space), _moved(best[key], -2 * _STEP, space)]
            else:
                values = [_moved(best[key], share, space) for share in (_STEP, -_STEP)]
            yield from ((key, best | {key: value}) for value in values if value != best[key])


def _distribution(search: Search, whole: bool) -> Any:
    if search.choices:
        return distributions.CategoricalDistribution(search.choices)
    if whole:
        return distributions.IntDistribution(int(search.low), int(search.high), log=search.low > 0)
    return distributions.FloatDistribution(search.low, search.high, log=search.low > 0)


def _usual(default: Any, search: Search, space: Any) -> Any:
    """The point of a range that is most like the default."""
    if isinstance(space, distributions.CategoricalDistribution):
        return default if default in space.choices else space.choices[0]
    if default is None:
        return space.high if search.off_at_high else _moved(space.low, 0.5, space)
    return _moved(default, 0, space)


def _moved(value: float, share: float, space: Any) -> float:
    value = value * (space.high / space.low) ** share if space.log else value + share * (space.high - space.low)
    value = math.floor(value + 0.5) if isinstance(space, distributions.IntDistribution) else _rounded(float(value))
    return min(max(value, space.low), space.high)


def _rounded(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _not_ours(record: logging.LogRecord) -> bool:
    """Optuna announces each new study. The user's own studies should still be announced."""
    return not record.getMessage().endswith(": konomi")
