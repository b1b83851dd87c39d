"""What may stand in a list."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict, get_args

import numpy as np

from konomi.errors import unknown
from konomi.recommender.catalog import Catalog

Repeats = Literal["never", "allow"]


class RuleOptions(TypedDict, total=False):
    """Rules in the log's own ids, as `recommend` and `compare` take them."""

    only: Iterable[Any] | None
    exclude: Iterable[Any] | None
    where: Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Rules:
    """The rules that hold for every query. What one query alone must not get is in its `excluded`."""

    allowed: np.ndarray | None = None  # bool per item; None allows all
    repeats: Repeats | None = None  # None is the model's default

    @classmethod
    def of(cls, catalog: Catalog, options: RuleOptions, repeats: Any = None) -> "tuple[Rules, list[Any]]":
        """The rules, and the items that they name and the catalogue lacks."""
        if isinstance(repeats, bool):
            repeats = "allow" if repeats else "never"
        if repeats is not None and repeats not in get_args(Repeats):
            raise unknown("rule for repeats", str(repeats), get_args(Repeats))
        allowed, skipped = catalog.allowed(options.get("only"), options.get("exclude"), options.get("where"))
        return cls(allowed, repeats), skipped

    def renumbered(self, rows: np.ndarray) -> "Rules":
        """For another catalogue, whose items have these `rows` in this one. One that is not here passes no filter."""
        if self.allowed is None:
            return self
        return replace(self, allowed=np.append(self.allowed, False)[np.minimum(rows, len(self.allowed))])


NO_RULES = Rules()
