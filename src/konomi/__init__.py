"""Find out which recommender works best on a log, for whom and how surely, then ship it.

Names load on first use, so that importing konomi, and `konomi --help`, cost next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from konomi.errors import KonomiError as KonomiError

if TYPE_CHECKING:
    from konomi import models as models
    from konomi.data.generator import generate as generate
    from konomi.data.interactions import Interactions as Interactions
    from konomi.experiments.guard import Kept as Kept
    from konomi.experiments.train import train as train
    from konomi.io.load import load as load
    from konomi.recommender.recommender import Recommender as Recommender
    from konomi.recommender.recommender import load_model as load_model
    from konomi.report.notebook import Result as Result
    from konomi.report.notebook import compare as compare
    from konomi.report.notebook import study as study
    from konomi.report.write import write_report as write_report
    from konomi.report.write import write_results as write_results

__version__ = "0.2.0"

_HOMES = {
    "Interactions": "data.interactions",
    "Kept": "experiments.guard",
    "Recommender": "recommender.recommender",
    "Result": "report.notebook",
    "compare": "report.notebook",
    "generate": "data.generator",
    "load": "io.load",
    "load_model": "recommender.recommender",
    "study": "report.notebook",
    "train": "experiments.train",
    "write_report": "report.write",
    "write_results": "report.write",
}
__all__ = ["KonomiError", "models"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "models":
        return import_module("konomi.models")
    if name not in _HOMES:
        raise AttributeError(f"module 'konomi' has no attribute {name!r}")
    return getattr(import_module(f"konomi.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
