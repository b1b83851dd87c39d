"""Scorers to JSON and named arrays, and back, as their fields' annotations direct.

Kernels check no bounds, so everything that comes back is checked here. A fault is a `ValueError`.
"""

import math
from dataclasses import fields
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from konomi.kernels.csr import Csr
from konomi.models import tree_blend  # noqa: F401  (no spec names it, so the registry does not import its scorer)
from konomi.models.scorers.base import Scorer, Shape
from konomi.recommender.tensors import Tensors


class UnknownScorer(ValueError):
    """The file may well be sound, but its scorer is not one that this program has."""


def scorer_classes(base: type[Scorer] = Scorer) -> dict[str, type[Scorer]]:
    """Every scorer imported so far, by its tag. A file can never cause an import."""
    found: dict[str, type[Scorer]] = {}
    for kind in base.__subclasses__():
        found |= {kind.tag: kind, **scorer_classes(kind)}
    return found


def pack(value: Any, name: str, tensors: Tensors) -> Any:
    """`value` as JSON. Its arrays go into `tensors`, named by their path from `name`."""
    if isinstance(value, np.ndarray):
        tensors[name] = value
        return {"shape": list(value.shape)}
    if isinstance(value, Csr):
        tensors |= {f"{name}.{part}": getattr(value, part) for part in Csr._fields[:3]}
        return {"shape": [value.height, int(value.width)]}
    if isinstance(value, Scorer):
        hints = get_type_hints(type(value), include_extras=True)
        held = {each.name: _narrowed(getattr(value, each.name), hints[each.name]) for each in fields(value)}
        packed = {key: pack(each, f"{name}.{key}", tensors) for key, each in held.items()}
        return {"class": value.tag, "fields": packed}
    if isinstance(value, tuple):
        return [pack(each, f"{name}.{at}", tensors) for at, each in enumerate(value)]
    return value


class Unpacker:
    """Rebuilds one scorer's fields. `sizes` holds the length of each named axis, fixed where it is first met."""

    def __init__(self, tensors: Tensors, users: int, items: int) -> None:
        self.tensors, self.sizes = tensors, {"users": users, "items": items}
        self.positions: list[tuple[str, np.ndarray, str]] = []

    def value(self, packed: Any, hint: Any, name: str, shape: Shape | None = None) -> Any:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            shape = next((each for each in arguments if isinstance(each, Shape)), shape)
            return self.value(packed, arguments[0], name, shape)
        if origin in (Union, UnionType):
            if packed is None and NoneType in arguments:
                return None
            return self.value(packed, next(each for each in arguments if each is not NoneType), name, shape)
        if origin is tuple:
            hints = [arguments[0]] * len(packed) if arguments[-1] is ... else arguments
            _require(len(hints) == len(packed), f"{name} has the wrong length")
            return tuple(self.value(packed[at], each, f"{name}.{at}", shape) for at, each in enumerate(hints))
        kind = origin or hint
        if kind in (np.ndarray, Csr):
            if shape is None:
                raise ValueError(f"{name} is not annotated with a Shape")
            return self._sparse(name, packed["shape"][1], shape) if kind is Csr else self._dense(name, shape)
        if isinstance(kind, type) and issubclass(kind, Scorer):
            return Unpacker(self.tensors, self.sizes["users"], self.sizes["items"])._scorer(packed, kind, name)
        _require(_suits(packed, kind, arguments), f"{name} cannot be {str(packed)[:40]}")
        return float(packed) if kind is float else packed

    def _scorer(self, packed: Any, base: type[Scorer], name: str) -> Scorer:
        kind, given = scorer_classes().get(packed["class"]), packed["fields"]
        if kind is None or given.keys() - {each.name for each in fields(kind)}:
            raise UnknownScorer(packed["class"])
        _require(issubclass(kind, base), f"{name} cannot be a {packed['class']}")
        hints = get_type_hints(kind, include_extras=True)
        made = [each.name for each in fields(kind) if each.init and each.name in given]
        values = {key: self.value(given[key], hints[key], f"{name}.{key}") for key in made}
        for axis in ("users", "items"):
            _require(values.get(f"n_{axis}", self.sizes[axis]) == self.sizes[axis], f"{name}.n_{axis} is wrong")
        for path, array, axis in self.positions:
            _require(_within(array, self.sizes[axis]), f"{path} points outside the {axis}")
        return kind(**values)

    def _dense(self, name: str, shape: Shape) -> np.ndarray:
        array = self._tensor(name, shape.dtype, shape.gaps)
        self._fit(name, array.shape, shape)
        if shape.into:
            self.positions.append((name, array, shape.into))
        return array

    def _sparse(self, name: str, width: Any, shape: Shape) -> Csr:
        indptr, indices = (self._tensor(f"{name}.{part}", "int32") for part in ("indptr", "indices"))
        data = self._tensor(f"{name}.data", "float32", shape.gaps)
        _require(type(width) is int and 0 <= width < 2**31, f"{name} has the wrong shape")
        _require(indptr.ndim == data.ndim == 1 and indices.shape == data.shape, f"{name} has the wrong shape")
        self._fit(name, (len(indptr) - 1, width), shape)
        ordered = indptr[0] == 0 and indptr[-1] == len(data) and (indptr[1:] >= indptr[:-1]).all()
        _require(ordered and _within(indices, width), f"{name} points outside itself")
        _require(np.diff(indptr).max(initial=0) <= width, f"{name} has a row longer than it is wide")
        return Csr(indptr, indices, data, width)

    def _tensor(self, name: str, dtype: str, gaps: bool = False) -> np.ndarray:
        array = self.tensors[name]
        _require(array.dtype == dtype, f"{name} holds {array.dtype}, not {dtype}")
        if array.dtype.kind == "f" and array.size:
            numbers = array[~np.isnan(array)] if gaps else array
            extremes = [numbers.min(initial=0), numbers.max(initial=0)]
            _require(np.isfinite(extremes).all(), f"{name} holds a number that is not finite")
        return array

    def _fit(self, name: str, lengths: tuple[int, ...], shape: Shape) -> None:
        axes = zip(shape.axes.split(), lengths, strict=False)
        wanted = tuple(int(axis) if axis.isdigit() else self.sizes.setdefault(axis, length) for axis, length in axes)
        _require(wanted == lengths and len(lengths) == len(shape.axes.split()), f"{name} has the wrong shape")


def _narrowed(value: Any, hint: Any) -> Any:
    """NumPy widens float32 at the first division by a count, which should not keep a user's scorer from saving."""
    single = any(isinstance(each, Shape) and each.dtype == "float32" for each in get_args(hint))
    return value.astype(np.float32) if single and isinstance(value, np.ndarray) and value.dtype == np.float64 else value


def _suits(value: Any, kind: Any, arguments: tuple[Any, ...]) -> bool:
    if kind is Literal:
        return value in arguments
    if kind is float:
        return type(value) in (int, float) and math.isfinite(value)
    if kind is int:  # sizes, counts and seeds
        return type(value) is int and 0 <= value < 2**63
    return type(value) is kind


def _within(positions: np.ndarray, size: int) -> bool:
    return positions.size == 0 or (positions.min() >= 0 and positions.max() < size)


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
