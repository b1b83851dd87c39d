"""What a model file holds. docs/model-file.md describes the format."""

import io
import json
import os
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl

import konomi
from konomi.errors import KonomiError
from konomi.kernels.csr import Csr
from konomi.models.scorers.base import Scorer, Shape
from konomi.models.training import Training
from konomi.recommender import tensors
from konomi.recommender.catalog import Catalog
from konomi.recommender.packing import UnknownScorer, Unpacker, pack
from konomi.recommender.ranker import Ranker

_MANIFEST: dict[str, Any] = {
    "konomi": str,
    "spec": str,
    "facts": dict,
    "kind": Literal["ratings", "events"],
    "scale": tuple[float, float],
    "liked": float,
    "repeats": bool,
    "histories": Annotated[Csr, Shape("users items")],
    "times": Annotated[np.ndarray | None, Shape("rows", "int64")],
    "counts": Annotated[np.ndarray, Shape("items", "int32")],
    "min_item_count": int,
    "described": Annotated[np.ndarray, Shape("items", "bool")],
    "estimates": bool,
    "scorer": Scorer,
}


class Contents(NamedTuple):
    spec: str
    ranker: Ranker
    user_ids: pl.Series
    catalog: Catalog
    facts: dict[str, Any]


def write(path: str | os.PathLike[str], contents: Contents, force: bool = False) -> None:
    try:
        arrays = _packed(*contents)
        _unpacked(arrays)  # better to fail now than to leave a file that never opens
    except (ValueError, TypeError) as error:
        raise KonomiError(f"Cannot save {contents.spec}: {error}. Its fields must match their annotations.") from error
    tensors.write(path, arrays, force)


def read(path: str | os.PathLike[str], mapped: bool = False) -> Contents:
    arrays = tensors.read(path, mapped)
    with tensors.refusing(path):
        try:
            return _unpacked(arrays)
        except UnknownScorer as error:
            raise KonomiError(
                f"{path} holds a kind of scorer, {error}, that this konomi does not know. "
                "Upgrade konomi; or, if the class is your own, import it first."
            ) from error


def _packed(spec: str, ranker: Ranker, user_ids: pl.Series, catalog: Catalog, facts: dict[str, Any]) -> tensors.Tensors:
    train, arrays = ranker.train, {}
    values = {
        "konomi": konomi.__version__,
        "spec": spec,
        "facts": facts,
        "kind": train.kind,
        "scale": tuple(train.scale),
        "liked": train.liked,
        "repeats": train.repeats,
        "histories": train.matrix,
        "times": train.times,
        "counts": ranker.counts,
        "min_item_count": ranker.floor,
        "described": ranker.described,
        "estimates": ranker.estimates,
        "scorer": ranker.scorer,
    }
    arrays["users"] = _parquet(user_ids.to_frame("id"))
    arrays["items"] = _parquet(
        pl.DataFrame({"id": catalog.ids} | ({} if catalog.names is None else {"name": catalog.names}))
    )
    if catalog.attributes is not None and catalog.attributes.width:
        arrays["attributes"] = _parquet(catalog.attributes)
    manifest = json.dumps({name: pack(value, name, arrays) for name, value in values.items()}, default=_plain)
    return arrays | {"manifest": np.frombuffer(manifest.encode(), np.uint8)}


def _unpacked(arrays: tensors.Tensors) -> Contents:
    manifest, users, items = json.loads(arrays["manifest"].tobytes()), _table(arrays["users"]), _table(arrays["items"])
    attributes = _table(arrays["attributes"]) if "attributes" in arrays else None
    names = items.get_column("name", default=None)
    if (attributes is not None and attributes.height != items.height) or (
        names is not None and names.dtype != pl.String
    ):
        raise ValueError("its items' names or attributes do not match their ids")
    unpacker = Unpacker(arrays, users.height, items.height)
    found = {name: unpacker.value(manifest[name], hint, name) for name, hint in _MANIFEST.items()}
    train = Training(*(found[name] for name in ("kind", "histories", "times", "scale", "liked", "repeats")))
    _check_histories(train)
    if found["counts"].min() < 0 or found["counts"].sum() != train.n_rows:
        raise ValueError("its counts do not match its histories")
    ranker = Ranker(
        found["scorer"], train, *(found[name] for name in ("counts", "min_item_count", "described", "estimates"))
    )
    return Contents(found["spec"], ranker, _ids(users), Catalog(_ids(items), names, attributes), found["facts"])


def _check_histories(train: Training) -> None:
    indptr, indices = train.matrix[:2]
    rising = np.ones(train.n_rows + 1, bool)
    np.greater(indices[1:], indices[:-1], out=rising[1:-1])
    rising[indptr] = True
    if not train.n_rows or not rising.all():
        raise ValueError("its histories are empty or out of order")
    if train.times is not None and len(train.times) != train.n_rows:
        raise ValueError("its times do not match its histories")
    if train.scale[0] > train.scale[1]:
        raise ValueError("its scale is upside down")


def _ids(table: pl.DataFrame) -> pl.Series:
    ids = table.to_series()
    if not (ids.dtype.is_integer() or ids.dtype == pl.String) or ids.has_nulls() or ids.n_unique() < len(ids):
        raise ValueError("its ids are blank or repeated")
    return ids


def _parquet(table: pl.DataFrame) -> np.ndarray:
    table.write_parquet(buffer := io.BytesIO())
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _table(array: np.ndarray) -> pl.DataFrame:
    try:
        return pl.read_parquet(io.BytesIO(array.tobytes())).rechunk()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError("a table of ids or attributes cannot be read") from error


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a model file cannot hold a {type(value).__name__}")
