"""The command line: one thin module per command. Heavy imports wait until a command runs."""

import errno
import io
import os
import signal
import sys
from typing import Annotated

import typer

from konomi import __version__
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


def _show_version(asked: bool) -> None:
    if asked:
        print(f"konomi {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Holds the options that belong to no command."""


def main() -> None:
    _unwind_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe or a file gets UTF-8 whatever the locale, as tables and JSON do. A terminal shows what it can.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        try:
            app()
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except KonomiError as error:
        note(f"konomi: {error}")
        sys.exit(2)
    except OSError as error:
        # Files' errors are KonomiErrors by now, so these are standard output's.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again at exit
        if error.errno != errno.EPIPE:  # a reader such as head has seen enough
            note(f"konomi: Cannot write the output: {error.strerror}.")
        sys.exit(2)


def _unwind_on_signals() -> None:
    """End by an exception, so that scratch files are removed and workers stopped. nohup keeps its effect."""
    for number in [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
