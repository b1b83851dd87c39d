"""The one exception that users see."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class KonomiError(Exception):
    """A mistake that the user can mend. The message names the thing, the rule and the fix."""


def to_install(extra: str) -> str:
    """How to get an extra, wherever konomi came from. `konomi[extra]` could ask a package index for konomi itself."""
    from importlib.metadata import distributions

    needs = [each.partition(";") for found in distributions(name="konomi") for each in found.requires or ()]
    packages = {f'"{package.strip()}"' for package, _, marker in needs if extra in re.findall(r"\w+", marker)}
    return f"run pip install {' '.join(sorted(packages))}"


def unknown(what: str, name: str, known: Iterable[str]) -> KonomiError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return KonomiError(f"Unknown {what} {name!r}.{hint} The choices are {', '.join(choices)}.")
