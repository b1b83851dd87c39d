"""Options that compare, study and train share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="SPEC",
        help="name (tuned) or name:key=value,... (as given); may be repeated. By default, all that suit the log. An "
        "outside system is lists:file=PATH or saved:file=PATH.",
    ),
]
Split = Annotated[
    str,
    typer.Option(
        "--split",
        metavar="SPLIT",
        help="time:0.1, time:2024-06-01, last:20, last:10,share=0.2, leave-one-out, last-basket, new-items:0.2, "
        "random:0.2, folds:5 or auto.",
    ),
]
Replay = Annotated[bool, typer.Option("--replay", help="Predict each test event from all that its user did before.")]
Test = Annotated[str | None, typer.Option(metavar="FILE", help="A log to test on, instead of a split.")]
Validation = Annotated[
    str | None, typer.Option(metavar="FILE", help="A log to tune on, instead of a cut of the training rows.")
]
Metric = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="METRIC",
        help="ndcg, recall, precision, map, hit or mrr with @k; or rmse or mae. It may be repeated, and the first "
        "decides. By default ndcg@10.",
    ),
]
Liked = Annotated[
    float | None, typer.Option(help="The lowest rating that counts as liked. By default, the top quarter of the scale.")
]
Trials = Annotated[
    int | None,
    typer.Option(help="Tuning trials per model; 0 takes the defaults. By default it follows the log's shape."),
]
Budget = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="A cap on tuning time. Results then depend on the machine's speed."),
]
Repeats = Annotated[
    bool | None,
    typer.Option(
        "--repeats/--no-repeats",
        help="Whether lists may hold items that the user already has. By default, if the log often has repeats.",
        show_default=False,
    ),
]
Seed = Annotated[int, typer.Option(help="Fixes every random choice.")]
Threads = Annotated[int | None, typer.Option(help="A cap on the cores to use.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on Dask: tcp://host:8786, or local:N for N workers.")
]
Out = Annotated[str, typer.Option(metavar="DIR", help="The folder for report.html, results.json and per-user scores.")]
Force = Annotated[bool, typer.Option("--force", help="Replace --out even if konomi did not write it.")]
ShowIds = Annotated[bool, typer.Option("--show-ids", help="Put user ids in the report and the per-user scores.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


class Asked(NamedTuple):
    """The options that set up an experiment. `spread` puts them on a command."""

    split: Split = "auto"
    replay: Replay = False
    validation: Validation = None
    metric: Metric = None
    liked: Liked = None
    trials: Trials = None
    budget: Budget = None
    repeats: Repeats = None
    seed: Seed = 0
    threads: Threads = None
    cluster: Cluster = None

    @property
    def keywords(self) -> dict[str, Any]:
        """For the library's function. `validation` is left for `Given`, which reads it as the log was read."""
        return {name: value for name, value in self._asdict().items() if name != "validation"}


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's keyword-only parameter, `asked: Asked`, by an option for each of its fields."""

    @functools.wraps(command)
    def run(data: Any, **given: Any) -> None:
        asked = Asked(**{name: given.pop(name) for name in Asked._fields})
        command(data, asked=asked, **given)

    fields = [one.replace(kind=one.KEYWORD_ONLY) for one in inspect.signature(Asked).parameters.values()]
    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [each for one in own for each in (fields if one.name == "asked" else [one])]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
