"""Options that compare, study and train share."""

from typing import Annotated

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
