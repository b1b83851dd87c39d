"""`compare` and `study` as the package offers them, with results that show themselves in a notebook.

What is shown is the verdict, the chart and the table, with no script and with styles that stay inside.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from konomi.experiments import compare as comparing
from konomi.experiments import result
from konomi.experiments.study import result as study_result
from konomi.experiments.study import run
from konomi.report.render import render
from konomi.report.write import arranged

Arguments = ParamSpec("Arguments")
Shown = TypeVar("Shown")


class Result(result.Result):
    """The outcome of `konomi.compare`."""

    def _repr_html_(self) -> str:
        return render("notebook.html", **arranged(self))


class Study(study_result.Study):
    """The outcome of `konomi.study`."""

    def _repr_html_(self) -> str:
        return render("notebook.html", **arranged(self))


def _returning(kind: Callable[..., Shown], function: Callable[Arguments, Any]) -> Callable[Arguments, Shown]:
    @wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def shown(*arguments: Arguments.args, **options: Arguments.kwargs) -> Shown:
        return kind(**vars(function(*arguments, **options)))

    return shown


compare = _returning(Result, comparing.compare)
study = _returning(Study, run.study)
