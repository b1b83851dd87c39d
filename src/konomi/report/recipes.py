"""How to train the winner and how to repeat a run: as a command line for a run that came from one, else as Python."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from konomi.experiments.result import Result

_FLAGS = {"models": "model", "cohorts": "cohort"}


@dataclass(frozen=True)
class Recipes:
    data: Sequence[str] | None = None  # the words that named the log on the command line
    test: str | None = None  # and the test set

    def train(self, result: "Result") -> str:
        settings, cohort = result.settings, result.deciding
        options: dict[str, Any] = {"model": cohort.models[cohort.verdict.pick].spec}
        if cohort.verdict.pick == "blend" and not settings["models"]:  # its weights are long, and best learned afresh
            split = {} if cohort.split == "given" else {"split": cohort.split}
            options = {"model": "blend", **split, "metric": settings["metric"], "trials": settings["trials"]}
        options |= {name: settings[name] for name in ("liked", "repeats")} | {"seed": settings["seed"] or None}
        if self.data is not None:
            return self._shell("train", options | {"out": "model.konomi"})
        spec = repr(options.pop("model"))
        return f"model = {_python('train', [spec if result.best.ours else 'result.best'], options)}"

    def repeat(self, verb: str, settings: dict[str, Any]) -> str:
        options = {name: value for name, value in settings.items() if name not in ("versions", "specs")}
        if self.data is not None:
            return self._shell(verb, options | {"test": self.test})
        given = settings.get("split", "") is None
        return f"result = {_python(verb, ['test=test'] * given, options)}"

    def _shell(self, verb: str, options: dict[str, Any]) -> str:
        words = ["konomi", verb, *(self.data or [])]
        for name, value in _given(options).items():
            flag = f"--{_FLAGS.get(name, name)}"
            for each in value if isinstance(value, list) else [value]:
                words += [flag] if each is True else [flag, f"{each:.10g}" if isinstance(each, float) else str(each)]
        return shlex.join(words)


def _python(verb: str, arguments: list[str], options: dict[str, Any]) -> str:
    keywords = (f"{name}={value!r}" for name, value in _given(options).items())
    return f"konomi.{verb}({', '.join(['data', *arguments, *keywords])})"


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}
