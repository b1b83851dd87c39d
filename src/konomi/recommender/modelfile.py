"""What a model file holds. docs/model-file.md describes the format."""

import io
import json
import os
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl

import konomi
from konomi.data import ids
from konomi.data.events import Events
from konomi.errors import KonomiError
from konomi.kernels.csr import Csr
from konomi.models import Queries
from konomi.models.scorers.base import Scorer, Shape
from konomi.recommender import migrations, tensors
from konomi.recommender.catalog import Catalog
from konomi.recommender.histories import Feedback, Histories
from konomi.recommender.new_items import Links
from konomi.recommender.packing import UnknownScorer, Unpacker, pack
from konomi.recommender.ranker import Ranker
from konomi.recommender.strangers import Strangers

_MATRIX: dict[str, Any] = {
    "histories": Annotated[Csr, Shape("users items")],
    "times": Annotated[np.ndarray | None, Shape("rows", "int64")],
}
_EVENTS = {"items": "int32", "values": "float32", "times": "int64", "sessions": "int32", "types": "uint8"}
_LINKS: Any = Annotated[Csr, Shape("items items")]
_STRANGERS: Any = tuple[
    Annotated[Csr, Shape("strangers groups")],
    Annotated[np.ndarray, Shape("chart", "int32")],
    Annotated[np.ndarray, Shape("groups chart")],
]
_MANIFEST: dict[str, Any] = {
    "konomi": str,
    "spec": str,
    "facts": dict,
    "trained_at": str | None,
    # What the rows mean.
    "kind": Literal["ratings", "events"],
    "scale": tuple[float, float],
    "liked": float,
    "clock": bool,
    "timeline": bool,
    "event_weights": dict,
    "weighted": bool,
    # What changes without training, beside `_MATRIX` and the events.
    "changed": Annotated[np.ndarray, Shape("users", "bool")],
    "dismissed": Annotated[Csr | None, Shape("users items")],
    "available": Annotated[np.ndarray | None, Shape("items", "bool")],
    # What was learned, beside the scorer.
    "trained_users": int,
    "trained_items": int,
    "varied": bool,
    "responsive": bool,
    "rowless": bool,
    "links": tuple[_LINKS, _LINKS] | None,  # of new items to known ones
    "counts": Annotated[np.ndarray, Shape("items", "int32")],
    "min_item_count": int,
    "described": Annotated[np.ndarray, Shape("items", "bool")],
    "estimates": bool,
    "repeats": bool,
    "popularity": Annotated[np.ndarray, Shape("items")],
}


class Contents(NamedTuple):
    spec: str
    ranker: Ranker
    histories: Histories
    catalog: Catalog
    facts: dict[str, Any]
    trained_at: str | None


def write(path: str | os.PathLike[str], contents: Contents, force: bool = False) -> None:
    try:
        arrays = _packed(contents)
        _unpacked(tensors.VERSION, arrays)  # better to fail now than to leave a file that never opens
    except (ValueError, TypeError) as error:
        raise KonomiError(f"Cannot save {contents.spec}: {error}. Its fields must match their annotations.") from error
    tensors.write(path, arrays, force)


def read(path: str | os.PathLike[str], mapped: bool = False) -> Contents:
    version, arrays = tensors.read(path, mapped)
    with tensors.refusing(path):
        try:
            return _unpacked(version, arrays)
        except UnknownScorer as error:
            raise KonomiError(
                f"{path} holds a kind of scorer, {error}, that this konomi does not know. "
                "Upgrade konomi; or, if the class is your own, import it first."
            ) from error


def _packed(contents: Contents) -> tensors.Tensors:
    ranker, catalog, queries = contents.ranker, contents.catalog, contents.histories.queries
    trained_users, strangers, superseded = int(queries.users.max()) + 1, ranker.strangers, None
    if (changed := queries.changed[:trained_users]).any():
        # Baskets and rhythms come from the training rows, so the file keeps those that fresh events have changed.
        superseded = ranker.fetch_rows().events.take(np.where(changed, np.arange(trained_users), -1))
    popularity = ranker.fetch_popularity()  # before the events are sorted, so that the two peaks do not add up
    values = {
        "konomi": konomi.__version__,
        "spec": contents.spec,
        "facts": contents.facts,
        "trained_at": contents.trained_at,
        **contents.histories.feedback._asdict(),
        "histories": queries.matrix,
        "times": queries.times,
        **{f"events.{name}": column for name, column in queries.events._asdict().items()},
        "changed": queries.changed,
        "dismissed": queries.excluded,
        "available": catalog.available,
        "trained_users": trained_users,
        "trained_items": ranker.trained_items,
        "varied": ranker.varied,
        "responsive": ranker.responsive,
        "rowless": ranker.rowless,
        "links": ranker.new and ranker.new.links,
        "strangers": strangers and (strangers.groups, strangers.items, strangers.lifts),
        "superseded": superseded is not None,
        **({} if superseded is None else {f"superseded.{name}": each for name, each in superseded._asdict().items()}),
        "counts": ranker.counts,
        "min_item_count": ranker.floor,
        "described": ranker.described,
        "estimates": ranker.estimates,
        "repeats": ranker.repeats,
        "popularity": np.pad(popularity, (0, len(ranker.counts) - len(popularity))),
        "scorer": ranker.scorer,
    }
    arrays = {
        "users": _parquet(contents.histories.ids.to_frame("id")),
        "items": _parquet(
            pl.DataFrame({"id": catalog.ids} | ({} if catalog.names is None else {"name": catalog.names}))
        ),
    }
    if catalog.attributes is not None and catalog.attributes.width:
        arrays["attributes"] = _parquet(catalog.attributes)
    if strangers is not None:
        arrays["strangers"] = _parquet(strangers.user_ids.to_frame("id"))
    manifest = json.dumps({name: pack(value, name, arrays) for name, value in values.items()}, default=_plain)
    return arrays | {"manifest": np.frombuffer(manifest.encode(), np.uint8)}


def _unpacked(version: int, arrays: tensors.Tensors) -> Contents:
    manifest, user_ids = json.loads(arrays["manifest"].tobytes()), _ids(_table(arrays["users"]))
    catalog = _catalog(arrays)
    unpacker = Unpacker(arrays, len(user_ids), len(catalog.ids))
    matrix, times = (unpacker.value(manifest[name], hint, name) for name, hint in _MATRIX.items())
    if not len(matrix.data) or not _ascends(matrix) or (times is not None and len(times) != len(matrix.data)):
        raise ValueError("its histories are empty, out of order or do not match their times")
    if version == 1:
        migrations.from_version_1(manifest, arrays, matrix, times)
    found = {name: unpacker.value(manifest[name], hint, name) for name, hint in _MANIFEST.items()}

    trained = found["trained_users"], found["trained_items"]
    if found["counts"].min() < 0 or not (0 < trained[0] <= len(user_ids) and 0 < trained[1] <= len(catalog.ids)):
        raise ValueError("its counts do not match its histories")
    if found["counts"][trained[1] :].any() or found["described"][trained[1] :].any():
        raise ValueError("it has learned of items that came after training")
    scorer = Unpacker(arrays, *trained).value(manifest["scorer"], Scorer, "scorer")
    events = _events(unpacker, manifest, "events", matrix.height, matrix.width)
    superseded = _events(unpacker, manifest, "superseded", *trained) if manifest["superseded"] else None
    histories = _histories(user_ids, matrix, times, events, found)
    if trained[1] < matrix.width:
        kept = ~histories.queries.changed
        if (
            max(events.items[kept[events.rows]].max(initial=0), matrix.indices[kept[matrix.rows]].max(initial=0))
            >= trained[1]
        ):
            raise ValueError("its training rows hold items that came after training")
    if superseded is None and found["changed"][: trained[0]].any():
        raise ValueError("it lacks the training rows of the histories that have changed")
    ranker = Ranker(
        scorer,
        **{name: found[name] for name in ("counts", "described", "estimates", "repeats", "varied", "responsive")},
        floor=found["min_item_count"],
        trained_items=trained[1],
        fetch_popularity=lambda: found["popularity"],
        fetch_rows=cache(partial(histories.as_trained, *trained, superseded)),
        strangers=None if manifest["strangers"] is None else _strangers(unpacker, manifest["strangers"]),
    )
    catalog = replace(catalog, available=found["available"])
    if found["links"] is not None or trained[1] < matrix.width:
        new = ranker.new_items(catalog, histories.feedback, found["links"] and Links(*found["links"]))
        ranker = replace(ranker, rowless=found["rowless"], new=new)
    return Contents(found["spec"], ranker, histories, catalog, found["facts"], found["trained_at"])


def _events(unpacker: Unpacker, manifest: dict[str, Any], name: str, n_users: int, n_items: int) -> Events:
    def column(part: str, kind: Any, shape: Shape) -> Any:
        return unpacker.value(manifest[f"{name}.{part}"], kind, f"{name}.{part}", shape)

    indptr = column("indptr", np.ndarray, Shape(str(n_users + 1), "int32"))
    kinds = {part: np.ndarray if part in ("items", "values") else np.ndarray | None for part in _EVENTS}
    events = Events(indptr, *(column(part, kinds[part], Shape(name, dtype)) for part, dtype in _EVENTS.items()))
    if (
        (indptr[0], indptr[-1]) != (0, len(events.items))
        or (indptr[1:] < indptr[:-1]).any()
        or not 0 <= events.items.min(initial=0) <= events.items.max(initial=0) < n_items
    ):
        raise ValueError("its events do not match its histories")
    return events


def _strangers(unpacker: Unpacker, packed: Any) -> Strangers:
    found = Strangers(_ids(_table(unpacker.tensors["strangers"])), *unpacker.value(packed, _STRANGERS, "strangers"))
    items = np.unique(found.items)
    inside = len(items) == len(found.items) > 0 and 0 <= items[0] <= items[-1] < unpacker.sizes["items"]
    if len(found.user_ids) != found.groups.height or not inside:
        raise ValueError("its lists for users with no rows do not match its users or items")
    return found


def _catalog(arrays: tensors.Tensors) -> Catalog:
    items, attributes = _table(arrays["items"]), _table(arrays["attributes"]) if "attributes" in arrays else None
    names = items.get_column("name", default=None)
    if (attributes is not None and attributes.height != items.height) or (
        names is not None and names.dtype != pl.String
    ):
        raise ValueError("its items' names or attributes do not match their ids")
    return Catalog(_ids(items), names, attributes)


def _histories(
    user_ids: pl.Series, matrix: Csr, times: np.ndarray | None, events: Events, found: dict[str, Any]
) -> Histories:
    if (events.lengths < matrix.lengths).any() or (events.times is None) != (times is None):
        raise ValueError("its events do not match its histories")
    if found["dismissed"] is not None and not _ascends(found["dismissed"]):
        raise ValueError("its dismissed items are out of order")
    feedback = Feedback(*(found[name] for name in Feedback._fields))
    if feedback.scale[0] > feedback.scale[1]:
        raise ValueError("its scale is upside down")
    if not all(type(weight) in (int, float) for weight in feedback.event_weights.values()):
        raise ValueError("its event weights are not numbers")
    users = np.arange(matrix.height, dtype=np.int32)
    users[found["trained_users"] :] = -1
    changed, fetch_ids = found["changed"] | (users < 0), partial(ids.at, user_ids)
    queries = Queries(matrix, times, users, changed, lambda: events, fetch_ids, found["dismissed"])
    return Histories(user_ids, queries, feedback)


def _ascends(matrix: Csr) -> bool:
    """Whether the columns rise within every row."""
    rising = np.ones(len(matrix.data) + 1, bool)
    np.greater(matrix.indices[1:], matrix.indices[:-1], out=rising[1:-1])
    rising[matrix.indptr] = True
    return bool(rising.all())


def _ids(table: pl.DataFrame) -> pl.Series:
    found = table.to_series()
    if not (found.dtype.is_integer() or found.dtype == pl.String) or found.has_nulls() or found.n_unique() < len(found):
        raise ValueError("its ids are blank or repeated")
    return found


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
