"""JSON, and any other rows of Python objects."""

import ast
import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import polars as pl

from konomi.errors import KonomiError
from konomi.io import limits, names
from konomi.io.sources.base import Table

OPENING = re.compile(rb"""\s*(?P<array>\[\s*)?\{\s*u?(?P<quote>["'])""")
_LONGEST_LITERAL = 10_000_000  # Python's parser takes about a hundred bytes for each


def read_records(name: str, data: bytes) -> Table:
    """JSON Lines, one JSON document, or lines of Python's dictionaries, which some archives call JSON."""
    opening = OPENING.match(data)
    assert opening is not None
    whole = opening["array"] or not re.match(rb"[^\n]*\}[ \t\r]*\n\s*\{", data.lstrip()[: 1 << 24])
    frame = None
    if opening["quote"] == b'"' and (opening["array"] or not whole):
        with suppress(pl.exceptions.PolarsError):  # a field whose type varies needs the slow way below
            frame = (pl.read_json if whole else pl.read_ndjson)(io.BytesIO(data), infer_schema_length=None)
    if frame is None and whole:
        document = _parsed(name, data, 1)
        frame = from_records(name, document if isinstance(document, list) else _records_in(document))
    elif frame is None:
        lines = enumerate(data.split(b"\n"), 1)
        frame = from_records(name, [_parsed(name, line, number) for number, line in lines if line.strip()])
    return Table(name, frame.lazy(), lambda row: f"record {row + 1}")


def _parsed(name: str, text: bytes, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if len(text) < _LONGEST_LITERAL:
            with suppress(SyntaxError, ValueError, TypeError, MemoryError):  # the last is for deep nesting
                return ast.literal_eval(text.decode().strip())
        raise KonomiError(
            f"{name}, line {line + error.lineno - 1}: this is not valid JSON. Mend or remove it."
        ) from None


def _records_in(document: Any) -> list[Any]:
    """One object as records: it may map columns to their cells, or users to their items."""
    if not isinstance(document, dict) or not all(isinstance(value, dict | list) for value in document.values()):
        return [document]
    if names.suit("log", list(map(str, document))) or names.name_ids(list(map(str, document))):
        if not all(isinstance(cells, dict) for cells in document.values()):
            return [document]
        labels = dict.fromkeys(label for cells in document.values() for label in cells)  # as pandas writes a table
        return [{column: cells.get(label) for column, cells in document.items()} for label in labels]
    if len(document) == 1:
        (inner,) = document.values()
        return inner if isinstance(inner, list) and all(isinstance(one, dict) for one in inner) else [document]
    if all(isinstance(items, list) for items in document.values()):
        return [{"user": user, "items": items} for user, items in document.items()]
    return [document]


def from_records(name: str, records: Sequence[Any]) -> pl.DataFrame:
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise KonomiError(f"{name}, record {number}: this is not an object with named fields. Mend or remove it.")
    fields = dict.fromkeys(field for record in records for field in record)
    limits.check_shape(name, columns=len(fields))
    limits.check_bytes(f"The table of {name}", 8 * len(fields) * len(records))
    return pl.DataFrame([column_of(str(field), [record.get(field) for record in records]) for field in fields])


def column_of(name: str, cells: list[Any]) -> pl.Series:
    """Python's objects as a column. Where their types differ it holds their text, so that no digit is lost."""
    types = set(map(type, cells)) - {type(None)}
    if types == {dict}:
        fields = from_records(name, [cell or {} for cell in cells])
        return fields.to_struct(name) if fields.width else pl.Series(name, [None] * len(cells))
    if types and types <= {list, tuple}:
        members = column_of(name, [member for cell in cells for member in cell or ()])
        rows = pl.Series([row for row, cell in enumerate(cells) for _ in cell or ()], dtype=pl.Int64)
        lists = members.to_frame("list").with_columns(row=rows).group_by("row").agg("list")
        every = pl.int_range(len(cells), eager=True).to_frame("row")
        return every.join(lists, on="row", how="left", maintain_order="left")["list"].alias(name)
    if types == {int, float} and all(abs(cell) <= 2**53 for cell in cells if isinstance(cell, int)):
        return pl.Series(name, cells, pl.Float64, strict=False)
    if types == {Decimal} and any(len(cell.as_tuple().digits) > 38 for cell in cells if cell is not None):
        types = {str, Decimal}
    if len(types) <= 1:
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            if (column := pl.Series(name, cells)).dtype != pl.Object:
                return column
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
