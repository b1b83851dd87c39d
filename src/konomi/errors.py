"""The one exception that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class KonomiError(Exception):
    """A mistake that the user can mend. The message names the thing, the rule and the fix."""


def to_install(extra: str) -> str:
    """How to get an extra. It is installed from its folder: the bare name would ask a package index."""
    return f'in konomi\'s folder, run pip install ".[{extra}]"'


def unknown(what: str, name: str, known: Iterable[str]) -> KonomiError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return KonomiError(f"Unknown {what} {name!r}.{hint} The choices are {', '.join(choices)}.")
