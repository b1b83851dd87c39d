"""What a study can vary, and how training rows are taken away to vary it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from konomi import text
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError, unknown
from konomi.kernels import noise
from konomi.models import Model, Training
from konomi.models.base import as_text
from konomi.recommender.catalog import listed

MOST_POINTS = 30
_SPELLINGS = {
    "history": "history history-length histories length",
    "users": "users user n-users num-users user-count number-of-users",
    "share": "share ratings rows events data density fraction share-of-ratings ratings-kept",
}
_TITLES = {"history": "Items in each user's history", "users": "Users in training", "share": "Share of rows kept"}
_ROUND = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


@dataclass(frozen=True)
class Variable:
    """`key` is history, users or share; or with `is_setting`, a setting of `model` (of every model, if that is "")."""

    key: str
    values: tuple[Any, ...] = ()
    is_setting: bool = False
    model: str = ""

    @classmethod
    def parse(cls, vary: Any) -> "Variable":
        """From `history`, `history=5,10`, `ease.l2=10,100`, `{"ease.l2": [10, 100]}` or `("share", [0.5, 1])`."""
        match list(vary.items()) if isinstance(vary, Mapping) else vary:
            case str():
                name, given = re.split(r"=|[:\s](?=\s*[\d.[])|$", vary.strip(), maxsplit=1)
            case [(str(name), given)] | (str(name), given):
                pass
            case _:
                raise KonomiError(f"A study varies one thing, such as 'history' or 'ease.l2=10,100'; got {vary!r}.")
        values = re.findall(r"[^\s,;|()[\]]+", given) if isinstance(given, str) else listed(given)
        if len(values) > MOST_POINTS:
            raise KonomiError(f"A study takes at most {MOST_POINTS} values; got {len(values):,}.")
        name = re.sub(r"[\s_]+", "-", name.strip().lower())
        for key, spellings in _SPELLINGS.items():
            if name in spellings.split():
                return cls(key, _shares(values) if key == "share" else _counts(key, values))._checked(bool(values))
        model, _, key = name.replace(":", ".").rpartition(".")
        return cls(key.replace("-", "_"), tuple(values), True, model)

    def __str__(self) -> str:
        return f"{self.model}.{self.key}" if self.model else self.key

    @property
    def title(self) -> str:
        return f"{self.model} {self.key}".strip() if self.is_setting else _TITLES[self.key]

    @property
    def ordered(self) -> bool:
        return not any(isinstance(value, str | bool | None) for value in self.values)

    def words(self, values: list[Any], joint: str = "") -> str:
        """`5, 10 and 20 items per user`, or with a `joint`, `5 to 20 items per user`."""
        shown = [
            as_text(each) if self.is_setting else f"{100 * each:g}%" if self.key == "share" else f"{each:,}"
            for each in values
        ]
        said = joint.join(shown) if joint else text.series(shown)
        if self.is_setting:
            return f"{self.key}={said}"
        plural = "" if values == [1] else "s"
        unit = {"history": f"item{plural} per user", "users": f"user{plural}", "share": "of the rows"}[self.key]
        return f"{said} {unit}"

    def on_log(self, train: Training, lengths: np.ndarray) -> "Variable":
        """With its values chosen or checked, given the history `lengths` of the users who can be judged."""
        values, n = self.values, train.n_users
        if self.key == "history":
            reach = max(np.median(lengths), np.sort(lengths)[-300:][0], 2)
            values = values or tuple(each for each in _ROUND if each <= reach)[-5:]
            if values[-1] > lengths.max():
                raise KonomiError(
                    f"No tested user has a history of {values[-1]:,} items: the longest has {lengths.max():,}. "
                    "Give shorter lengths, or vary users."
                )
        elif self.key == "users":
            halved = [n >> times for times in range(4, -1, -1) if n >> times >= (100 if times > 1 else 1)]
            values = tuple(sorted({n if each == np.inf else each for each in values or halved}))
            if values[-1] > n:
                raise KonomiError(f"Cannot train on {values[-1]:,} users: there are {n:,}. Write all for that many.")
        return replace(self, values=values or (0.05, 0.1, 0.2, 0.5, 1.0))._checked()

    def on_model(self, model: Model, train: Training, for_ratings: bool) -> "Variable":
        """With its values as `model` reads them; by default, five across the range that tuning searches."""
        fields = type(model).model_fields
        if self.key not in fields:
            raise unknown(f"{model.name} setting", self.key, fields)
        values, span = self.values, model.search(train, for_ratings).get(self.key)
        if not values and isinstance(getattr(model, self.key), bool):
            values = False, True
        elif not values and span:
            steps = () if span.choices else (np.geomspace if span.low else np.linspace)(span.low, span.high, 5)
            whole = "int" in str(fields[self.key].annotation)
            values = span.choices or tuple(round(each) if whole else float(f"{each:.2g}") for each in steps)
        elif not values:
            raise KonomiError(f"{model.name} has no usual range for {self.key} here. Give values: {self}=A,B,C.")
        read = (
            getattr(model.with_settings(**{self.key: None if each == "auto" else each}), self.key) for each in values
        )
        axis = replace(self, values=tuple(dict.fromkeys(read)))
        if any(isinstance(each, tuple) for each in axis.values):
            raise KonomiError(f"{self} is a list, which a study cannot vary. Compare the specs instead.")
        return (replace(axis, values=tuple(sorted(axis.values))) if axis.ordered else axis)._checked()

    def _checked(self, final: bool = True) -> "Variable":
        if final and len(self.values) < 2:
            raise KonomiError(f"A study needs at least two different values of {self}, with commas between them.")
        return self


def _counts(key: str, values: list[Any]) -> tuple[Any, ...]:
    def read(value: Any) -> float:
        if key == "users" and value == "all":
            return np.inf
        if not (found := re.fullmatch(r"([1-9]\d{0,9})(?:\.0)?(k?)", str(value).lower())):
            raise KonomiError(f"{key} takes whole numbers from 1, as in {key}=50,100,200; got {value!r}.")
        return int(found[1]) * (1000 if found[2] else 1)

    return tuple(sorted(set(map(read, values))))


def _shares(values: list[Any]) -> tuple[float, ...]:
    try:
        shares = [float(str(each).removesuffix("%")) / (100 if str(each).endswith("%") else 1) for each in values]
    except ValueError:
        shares = [0]
    if all(share > 1 for share in shares):
        shares = [share / 100 for share in shares]
    if not all(0 < share <= 1 for share in shares):
        given = ",".join(map(str, values))
        raise KonomiError(f"share takes values above 0 and up to 1, as in share=0.1,0.5,1 or 10%,50%; got {given!r}.")
    return tuple(sorted(set(shares)))


@dataclass(frozen=True)
class Thin:
    """One point on an axis of the log. Under one seed, each point's rows are among those of every larger one."""

    key: str
    size: Any
    seed: int
    first: bytes = b""  # for users: the int32 positions of those to take before any other

    def __call__(self, log: Interactions) -> Interactions:
        if self.key == "users":
            present = np.flatnonzero(np.bincount(log.users))
            draws = noise.uniform(self.seed, present, present) - np.isin(present, np.frombuffer(self.first, np.int32))
            return log.take(np.isin(log.users, present[np.argsort(draws)[: self.size]], kind="table"))
        draws = noise.uniform(self.seed, log.users, log.items)  # by pair, so that repeats stay or go together
        keys = (log.users.astype(np.int64) << 32) + (draws * 2**32).astype(np.int64)
        pairs = np.sort(keys)
        pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
        starts = np.searchsorted(pairs, np.arange(len(log.user_ids) + 1, dtype=np.int64) << 32)
        ends = np.minimum(starts[:-1] + (self.size if self.key == "history" else 1), starts[1:])
        among_first = keys <= pairs[ends - 1][log.users]
        return log.take(among_first if self.key == "history" else among_first | (draws < self.size))
