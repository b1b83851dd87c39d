"""How to train the winner and how to repeat a run: as a command line for a run that came from one, else as Python."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from konomi.io.addresses import without_password
from konomi.models.blend import Blend
from konomi.models.tree_blend import TreeBlend

if TYPE_CHECKING:
    from konomi.experiments.result import Result
    from konomi.experiments.study.result import Study

_FLAGS = {"models": "model", "cohorts": "cohort"}


@dataclass(frozen=True)
class Recipes:
    data: Sequence[str] | None = None  # the words that named the log on the command line
    test: str | None = None  # and the test set
    validation: str | None = None
    rules: Sequence[str] = ()  # the words that gave the rules for lists
    figures: str | None = None  # the path of the results.json that was written

    def train(self, result: "Result") -> str:
        """The command for the winner, with whatever the comparison settled. Given test rows train too."""
        settings, best = result.settings, result.best
        settled = {"liked": settings["liked"], "repeats": _repeats(result), "seed": settings["seed"] or None}
        if self.data is not None:
            given = [without_password(path) for path in (self.validation, self.test) if path]
            return self._shell("train", self._winner(result) | settled | {"out": "model.konomi"}, given)
        logs = ["data", *reversed(_given_logs(result))]
        data = f"[{', '.join(logs)}]" if logs[1:] else "data"
        spec = repr(str(best)) if best.ours and not isinstance(best.model, Blend) else "result.best"
        return f"model = {_python('train', [data, spec], settled)}"

    def caveat(self, result: "Result") -> str | None:
        """How the model that `train` gives differs from the one that was measured, if it does."""
        if self.data is None or not isinstance(result.best.model, TreeBlend):
            return None
        again = "learns the trees again" if result.settings["models"] else "tunes the members and blends them again"
        return (
            f"This {again}, so the model may differ a little from the one measured. To keep that one's settings and "
            "trees, compare in Python and call konomi.train(data, result.best)."
        )

    def _winner(self, result: "Result") -> dict[str, Any]:
        """The options that name the winner. A blend's spec would fill the screen, so it is read from the figures."""
        best, settings, question = result.best, result.settings, result.deciding.question
        if not isinstance(best.model, Blend):
            return {"model": str(best)}
        options: dict[str, Any] = {"model": self.figures or str(best)}
        if isinstance(best.model, TreeBlend):  # no spec holds trees, so they are learned again, for the same question
            options |= {"split": str(question), "replay": question.replay, "metric": str(result.metric)}
            if not settings["models"]:
                options |= {"model": "blend", "trials": settings["trials"], "budget": settings["budget"]}
        return options

    def repeat(self, verb: str, result: "Result | Study") -> str:
        hidden = "versions", "specs", "rules", "validation"
        options = {name: value for name, value in result.settings.items() if name not in hidden}
        options["repeats"] = _repeats(result)
        if self.data is not None:
            paths = {"test": self.test, "validation": self.validation}
            command = self._shell(
                verb, options | {name: without_password(path) for name, path in paths.items() if path}
            )
            return f"{command} {shlex.join(self.rules)}".rstrip()
        names = [*_given_logs(result), *result.settings.get("rules", ())]
        return f"result = {_python(verb, ['data', *(f'{name}={name}' for name in names)], options)}"

    def _shell(self, verb: str, options: dict[str, Any], more_data: Sequence[str] = ()) -> str:
        words = ["konomi", verb, *(self.data or [])]
        first_option = next((at for at, word in enumerate(words) if word.startswith("--")), len(words))
        words[first_option:first_option] = more_data
        for name, value in _given(options).items():
            flag = f"--{_FLAGS.get(name, name)}"
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, bool):
                    words.append(flag if each else f"--no-{name}")
                else:
                    words += [flag, f"{each:.10g}" if isinstance(each, float) else str(each)]
        return shlex.join(words)


def _python(verb: str, arguments: list[str], options: dict[str, Any]) -> str:
    keywords = (f"{name}={value!r}" for name, value in _given(options).items())
    return f"konomi.{verb}({', '.join([*arguments, *keywords])})"


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in options.items()
        if value is not None and (value is not False or name == "repeats")
    }


def _given_logs(result: "Result | Study") -> list[str]:
    """Which of `test` and `validation` were given."""
    given = {"test": result.settings["split"] is None, "validation": result.settings["validation"]}
    return [name for name in given if given[name]]


def _repeats(result: "Result | Study") -> bool | None:
    """Stated wherever the log could decide otherwise."""
    return result.settings["repeats"] or (
        False if result.data["kind"] == "events" and result.data["duplicates"] else None
    )
