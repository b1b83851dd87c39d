"""The command line: one thin module per command. Heavy imports wait until a command runs."""

import sys

import typer

from konomi.cli.compare import compare
from konomi.cli.generate import generate
from konomi.cli.inspect import inspect
from konomi.cli.map import item_map
from konomi.cli.models import models
from konomi.cli.predict import predict
from konomi.cli.recommend import recommend
from konomi.cli.serve import serve
from konomi.cli.similar import similar
from konomi.cli.study import study
from konomi.cli.train import train
from konomi.errors import KonomiError
from konomi.progress import note

app = typer.Typer(
    help="Find out which recommender works best on your log, for whom and how surely, then ship it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(compare)
app.command()(study)
app.command()(train)
app.command()(recommend)
app.command()(predict)
app.command()(similar)
app.command("map")(item_map)
app.command()(serve)
app.command()(models)
app.command()(generate)
app.command()(inspect)


def main() -> None:
    try:
        app()
    except KonomiError as error:
        note(f"konomi: {error}")
        sys.exit(2)
