"""DATA and the reading options, for every command that reads a log."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

from konomi.io.addresses import without_password
from konomi.io.options import Reading, flag
from konomi.progress import note

if TYPE_CHECKING:
    from konomi.data.interactions import Interactions

_DATA = "The log: files or a folder, a database's address, movielens:100k|1m|10m|20m|25m|32m, demo, or - for stdin."
_OPTIONS: dict[str, Any] = {
    "items": {"metavar": "FILE", "help": "A table of item names and attributes: a file or an address.", "typed": str},
    "users": {"metavar": "FILE", "help": "A table of user attributes: a file or an address.", "typed": str},
    **{option.name: option.metadata for option in fields(Reading)},
}


@dataclass(frozen=True, repr=False)
class Source:
    """DATA as it was typed, with the options that were given."""

    paths: list[str]
    options: dict[str, Any]

    def load(self, tell_left_out: bool = True) -> "Interactions":
        from konomi.io.load import load

        return _told(load(self.paths, **self.options), tell_left_out)

    def load_test(self, path: str, like: "Interactions") -> "Interactions":
        from konomi.io.load import load_test

        return _told(load_test(path, like, **self.options))

    @property
    def arguments(self) -> list[str]:
        """The words of a command line that reads the same log. Passwords are left out, for the environment to give."""
        words = [f"./{path}" if path.startswith("-") and path != "-" else without_password(path) for path in self.paths]
        for name, value in self.options.items():
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            elif name in ("items", "users"):
                words += [flag(name), without_password(value)]
            else:
                for one in value if isinstance(value, list) else [value]:
                    words += [flag(name), str(one)]
        return words


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, `data: Source`, by the DATA argument and the reading options."""

    @functools.wraps(command)
    def run(data: list[str], **given: Any) -> None:
        options = {name: value for name in _OPTIONS if (value := given.pop(name)) is not None}
        command(Source(data, options), **given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    argument = Annotated[list[str], typer.Argument(metavar="DATA", help=_DATA, show_default=False)]
    _, *own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [inspect.Parameter("data", keyword, annotation=argument), *(one.replace(kind=keyword) for one in own)]
    for name, about in _OPTIONS.items():
        typed = about["typed"]
        spelling = f"{flag(name)}/{flag(f'no_{name}')}" if typed is bool else flag(name)
        option = typer.Option(spelling, metavar=about["metavar"] or None, help=about["help"], show_default=False)
        annotation: Any = Annotated[typed | None, option]
        parameters.append(inspect.Parameter(name, keyword, default=None, annotation=annotation))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def _told(log: "Interactions", tell_left_out: bool = True) -> "Interactions":
    from konomi.data.summary import left_out_text

    for line in log.notes:
        note(line)
    if tell_left_out:
        for out in log.left_out:
            note(f"Left out {left_out_text(**asdict(out))}.")
    return log
