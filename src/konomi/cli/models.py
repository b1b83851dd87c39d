"""konomi models"""

import inspect
import textwrap
from typing import Annotated

import typer


def models(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="A model to describe in full.")] = None,
) -> None:
    """List the models and what they suit, or describe one with its settings."""
    from konomi.errors import unknown
    from konomi.models import REGISTRY, reference

    if name is None:
        for model in REGISTRY.values():
            start = f"{model.name:<12}{'/'.join(model.kinds):<16}{model.cost:<9}"
            print(textwrap.fill(reference.summary(model), 80, initial_indent=start, subsequent_indent=" " * len(start)))
        print("\nauto, the default of train, tunes those that suit the log and picks among them.")
        print("konomi models NAME shows a model's formula and settings.")
        return
    if name.lower() not in REGISTRY:
        raise unknown("model", name, REGISTRY)
    model = REGISTRY[name.lower()]
    print(f"{model.name}: for {' and '.join(model.kinds)}; {model.cost} to train and serve\n")
    for paragraph in (inspect.getdoc(model) or "").split("\n\n"):
        print(textwrap.fill(paragraph, 80), end="\n\n")
    for row in reference.settings(model):
        print(f"{row.name}={row.default}")
        tuned = f" Tuned over {row.tuned}." if row.tuned else ""
        print(textwrap.indent(textwrap.fill(f"{row.help} Takes {row.values}.{tuned}", 76), "    "))
