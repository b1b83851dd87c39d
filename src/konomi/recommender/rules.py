"""What may stand in a list."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict, get_args

import numpy as np

from konomi.errors import KonomiError, unknown
from konomi.recommender.catalog import Catalog, listed
from konomi.recommender.conditions import comparisons
from konomi.recommender.exclusions import Exclusions, read_exclusions

Repeats = Literal["never", "allow", "only"]


class RuleOptions(TypedDict, total=False):
    """Rules in the log's own ids, as `recommend`, `similar` and `compare` take them."""

    only: Iterable[Any] | None
    exclude: Any
    where: Mapping[str, Any] | None
    max_per: Mapping[str, int] | None
    diversity: float | None


@dataclass(frozen=True, eq=False)
class Rules:
    """The rules that hold for every query of a request."""

    allowed: np.ndarray | None = None  # bool per item; None allows all
    repeats: Repeats | None = None  # None is the model's default
    catalog: Catalog | None = None  # without one, no rule reads names or attributes
    exclusions: Exclusions | None = None
    caps: tuple[tuple[str, int], ...] = ()  # by attribute
    diversity: float | None = None  # None is the model's default
    cart: np.ndarray | None = None  # distinct items, at least one, and none of them allowed
    remarks: tuple[str, ...] = ()  # on rules that are probably not what was meant

    @classmethod
    def of(cls, catalog: Catalog, options: RuleOptions, repeats: Any = None) -> "tuple[Rules, list[Any]]":
        """The rules, and the items that they name and the catalogue lacks."""
        if isinstance(repeats, bool):
            repeats = "allow" if repeats else "never"
        if repeats is not None and repeats not in get_args(Repeats):
            raise unknown("rule for repeats", str(repeats), get_args(Repeats))
        masks, skipped, remarks, exclusions = [], list[Any](), [], None
        if catalog.available is not None:
            masks.append(catalog.available)
        if (only := options.get("only")) is not None:
            named, skipped = catalog.marked(only)
            masks.append(named)
        if (exclude := options.get("exclude")) is not None:
            for_everyone, exclusions, missing = read_exclusions(exclude, catalog)
            masks.append(~for_everyone)
            skipped = skipped + missing
        for name, wanted in _by_attribute(options, "where", "{'genres': 'Comedy', 'price': {'lt': 3}}").items():
            for comparison, values in comparisons(wanted).items():
                passes, remark = catalog.conditions.passing(str(name), str(comparison), tuple(map(str, listed(values))))
                masks.append(passes)
                remarks += [remark] if remark else []
        allowed = None
        for mask in masks:
            allowed = mask if allowed is None else allowed & mask
        caps, diversity = _caps(catalog, options), _diversity(options.get("diversity"))
        return cls(allowed, repeats, catalog, exclusions, caps, diversity, remarks=tuple(remarks)), skipped

    def without(self, items: np.ndarray) -> "Rules":
        assert self.catalog
        allowed = np.ones(len(self.catalog.ids), bool) if self.allowed is None else self.allowed.copy()
        allowed[items] = False
        return replace(self, allowed=allowed)

    def renumbered(self, rows: np.ndarray) -> "Rules":
        """For another catalogue, whose items have these `rows` in this one. One that is not here passes no filter."""
        changes: dict[str, Any] = {}
        if self.allowed is not None:
            changes["allowed"] = np.append(self.allowed, False)[np.minimum(rows, len(self.allowed))]
        if self.catalog is not None:
            rows = np.where(rows < len(self.catalog.ids), rows, -1)
            changes |= {
                "catalog": self.catalog.take(rows),
                "exclusions": self.exclusions and self.exclusions.take(rows),
            }
        return replace(self, **changes)


NO_RULES = Rules()


def _by_attribute(options: RuleOptions, name: str, example: str) -> Mapping[Any, Any]:
    given = options.get(name)
    if given is not None and not isinstance(given, Mapping):
        raise KonomiError(f"{name} maps attributes to values, such as {example}; got {given!r}.")
    return given or {}


def _caps(catalog: Catalog, options: RuleOptions) -> tuple[tuple[str, int], ...]:
    given = _by_attribute(options, "max_per", "{'brand': 2}")
    caps = tuple((str(name), checked_count(most, f"max_per for {name}")) for name, most in given.items())
    if caps:
        catalog.conditions.labels(caps)  # refuses an unknown attribute before any list is made
    return caps


def _diversity(given: Any) -> float | None:
    if given is None:
        return None
    if isinstance(given, bool) or not isinstance(given, int | float | np.number) or not 0 <= given <= 1:
        raise KonomiError(f"diversity must be a number from 0 to 1; got {given!r}.")
    return float(given)


def checked_count(k: Any, name: str = "k") -> int:
    if not isinstance(k, int | np.integer) or isinstance(k, bool) or k < 1:
        raise KonomiError(f"{name} must be a whole number, 1 or more; got {k!r}.")
    return int(k)
