"""A model's declarations in words, for `konomi models` and the manual."""

import inspect
from typing import Any, NamedTuple

from konomi.models.base import Model, Search, as_text

_TYPES = {"integer": "a whole number", "number": "a number", "boolean": "true or false", "array": "a list"}
_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to"}


class Setting(NamedTuple):
    name: str
    default: str
    values: str
    tuned: str
    help: str


def summary(model: type[Model]) -> str:
    return (inspect.getdoc(model) or "").split("\n\n")[0]


def settings(model: type[Model]) -> list[Setting]:
    """Its own settings, then those that every model has."""
    schema, declared = model.model_json_schema()["properties"], model.searched()
    fields = sorted(model.model_fields.items(), key=lambda item: item[0] in Model.model_fields)
    return [
        Setting(key, as_text(field.default), _values(schema[key]), _range(declared.get(key)), field.description or "")
        for key, field in fields
    ]


def _values(schema: dict[str, Any]) -> str:
    schema = schema | schema.get("anyOf", [{}])[0]
    if "enum" in schema:
        return ", ".join(schema["enum"])
    bounds = [f"{word} {schema[key]:,.10g}" for key, word in _BOUNDS.items() if key in schema]
    return " ".join([_TYPES.get(schema.get("type", ""), "text"), *bounds])


def _range(search: Search | None) -> str:
    if search is None or search.choices:
        return ", ".join(map(as_text, search.choices)) if search else ""
    return f"{search.low:g} to {search.high:g}" + " times the log's span" * search.per_span
