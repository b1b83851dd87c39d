"""Bringing the contents of an earlier model file up to the current version. Nothing else knows of earlier ones."""

from typing import Any

import numpy as np

from konomi.data.events import Events
from konomi.kernels.csr import Csr
from konomi.recommender.packing import pack, scorer_classes
from konomi.recommender.tensors import Tensors

_RENAMED = {"tastes": "n_factors", "rivals": "negatives"}


def from_version_1(manifest: dict[str, Any], arrays: Tensors, histories: Csr, times: np.ndarray | None) -> None:
    """Change both in place. Version 1 kept only the merged `histories`, so each of their entries becomes one event."""
    events = Events.of(histories.rows, histories.height, histories.indices, histories.data, times)
    added = {
        "clock": True,
        "timeline": True,
        "event_weights": {},
        "weighted": False,
        "trained_at": None,
        "trained_users": histories.height,
        "changed": np.zeros(histories.height, bool),
        "dismissed": None,
        "available": None,
        "trained_items": histories.width,
        "varied": False,
        "responsive": False,
        "rowless": False,
        "links": None,
        "superseded": None,
        "strangers": None,
        "popularity": arrays["counts"].astype(np.float32),
        **{f"events.{name}": column for name, column in events._asdict().items()},
    }
    manifest |= {name: pack(value, name, arrays) for name, value in added.items()}
    _scorer_from_version_1(manifest["scorer"], "scorer", arrays)


def _scorer_from_version_1(packed: Any, path: str, arrays: Tensors) -> None:
    if isinstance(packed, list):
        for at, each in enumerate(packed):
            _scorer_from_version_1(each, f"{path}.{at}", arrays)
    elif isinstance(packed, dict) and packed.keys() == {"class", "fields"}:
        fields, declared = packed["fields"], getattr(scorer_classes().get(packed["class"]), "__dataclass_fields__", {})
        for old, new in _RENAMED.items():
            if old in fields and old not in declared:  # a scorer of the user's own may have a field by that name
                fields[new] = fields.pop(old)
                if f"{path}.{old}" in arrays:
                    arrays[f"{path}.{new}"] = arrays.pop(f"{path}.{old}")
        if packed["class"] == "Dated":
            fields["curved"] = False
        for name, each in fields.items():
            _scorer_from_version_1(each, f"{path}.{name}", arrays)
