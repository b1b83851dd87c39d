"""Folders whose files have usual names, which tell the log from the tables that go with it."""

from typing import Any

from konomi.io.addresses import without_password
from konomi.io.sources.base import readable
from konomi.io.sources.databases import is_database
from konomi.io.sources.paths import Node, contents, is_delta, is_path, locate

_MOVIELENS = {
    "log": ["u.data", "ratings.dat", "ratings.csv"],
    "items": ["u.item", "movies.dat", "movies.csv"],
    "users": ["u.user", "users.dat"],
    "tags": ["tags.dat", "tags.csv"],
}
_RECBOLE = {".valid.inter": "validation", ".test.inter": "test", ".inter": "log", ".item": "items", ".user": "users"}
_STEMS = {
    "log": ["log", "interactions", "train"],
    "validation": ["valid", "validation", "val"],
    "test": ["test"],
    "items": ["items"],
    "users": ["users"],
}


def layout_of(source: Any) -> dict[str, Node]:
    """The files of a folder by their part: log, items, users, tags, validation, test. Empty for any other source."""
    if not is_path(source) or str(source) == "-" or is_database(source):
        return {}
    with readable(without_password(source)):
        folder = locate(source)
        if not folder.is_dir() or is_delta(folder):
            return {}
        inside = contents(folder)
    return _movielens(inside) or _recbole(inside) or _by_stem(inside)


def _movielens(inside: list[Node]) -> dict[str, Node]:
    present = {node.name.removesuffix(".gz"): node for node in inside}
    found = {part: present[name] for part, choices in _MOVIELENS.items() for name in choices if name in present}
    return found if "log" in found else {}


def _recbole(inside: list[Node]) -> dict[str, Node]:
    """RecBole's atomic files. A split is saved as `name.train.inter`, `name.valid.inter` and `name.test.inter`."""
    found: dict[str, Node] = {}
    for node in inside:
        name = node.name.removesuffix(".gz")
        part = next((part for ending, part in _RECBOLE.items() if name.endswith(ending)), None)
        if part in found:
            return {}
        found |= {part: node} if part else {}
    return found if "log" in found else {}


def _by_stem(inside: list[Node]) -> dict[str, Node]:
    """Every file must have a part of its own: one that was passed over might hold more of the log."""
    found = {part: node for node in inside for part, stems in _STEMS.items() if _stem(node) in stems}
    return found if "log" in found and len(found) == len(inside) > 1 else {}


def _stem(node: Node) -> str:
    return node.name.lower().split(".")[0]
