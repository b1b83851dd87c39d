"""Outside systems in a comparison: `lists:file=today.csv`, `saved:file=old.konomi`, or a `Recommender`."""

import os
import re
from typing import Any

from konomi import text
from konomi.errors import KonomiError
from konomi.evaluation.folds import Fold
from konomi.evaluation.foreign import GivenLists, Trained
from konomi.io.addresses import without_password
from konomi.io.tables import read_lists
from konomi.recommender.recommender import Recommender, load_model

Outside = GivenLists | Trained
_SPEC = re.compile(r"\s*(lists|saved)\s*(?::(.*))?", re.IGNORECASE | re.DOTALL)


def is_outside(given: Any) -> bool:
    return isinstance(given, Recommender) or (isinstance(given, str) and bool(_SPEC.fullmatch(given)))


def opened(given: list[Any], threads: int, encoding: str | None) -> dict[str, Outside]:
    """Each system by its label, which is its spec without any password."""
    systems: dict[str, Outside] = {}
    for each in given:
        if isinstance(each, Recommender):
            label = f"saved:{each.info['model']}"
            systems[f"{label} ({len(systems) + 1})" if label in systems else label] = Trained.of(each, threads)
            continue
        found = _SPEC.fullmatch(each)
        assert found
        kind, (key, _, path) = found[1].lower(), (found[2] or "").partition("=")
        if key.strip() != "file" or not path.strip():
            raise KonomiError(f"Write an outside system as {kind}:file=PATH.")
        path = path.strip()
        label = each.strip().removesuffix(path) + without_password(path)
        if kind == "lists":
            systems[label] = GivenLists(read_lists(os.path.expanduser(path), encoding=encoding))
        else:
            systems[label] = Trained.of(load_model(os.path.expanduser(path)), threads)
    return systems


def check(label: str, system: Outside, fold: Fold) -> None:
    """Refuse a system whose score would mean nothing."""
    if not system.knows_any(fold):
        raise KonomiError(f"{label} shares no users or no items with the test rows. Both must use the log's own ids.")
    if isinstance(system, Trained) and (seen := system.seen_test_rows(fold)):
        raise KonomiError(
            f"{label} was trained on {text.count(seen, 'test row')}, so its score would be flattered. "
            "Test on rows that came after it was trained, with --split time:DATE or --test."
        )
