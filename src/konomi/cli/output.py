"""What the commands on a model file share: opening it, and sending results to a file, a terminal or a pipe."""

import atexit
import gc
import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from konomi import files
from konomi.errors import KonomiError
from konomi.progress import note
from konomi.text import printable

if TYPE_CHECKING:
    import polars as pl

    from konomi.recommender.recommender import Recommender

ModelFile = Annotated[str, typer.Argument(metavar="FILE", help="A model file from konomi train.", show_default=False)]
K = Annotated[int, typer.Option("-k", "--k", metavar="N", min=1, help="How many items to list.")]
Out = Annotated[str | None, typer.Option(metavar="FILE", help="Write CSV, Parquet or JSON Lines, by extension.")]

_ROWS_ON_A_TERMINAL = 500


def opened(file: str, threads: int | None = None) -> "Recommender":
    # These commands are mostly imports, and searching those for garbage, then and at exit, is a fifth of their time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from konomi.recommender.recommender import load_model

    return load_model(file, threads=threads)


def check_text(words: Iterable[str]) -> None:
    """Refuse ids and names with bytes that the terminal's encoding does not have, which Python keeps as surrogates."""
    for word in words:
        if re.search("[\ud800-\udfff]", word):
            raise KonomiError(f"{word!a} is not text in this terminal's encoding. Give it as UTF-8.")


def check_out(out: str | None, inputs: Iterable[str | None], as_json: bool, force: bool) -> None:
    """Refuse, before any long work, a table that cannot be written or that the command reads."""
    if out is None:
        return
    if as_json:
        raise KonomiError("--json prints to standard output. Drop it, or drop --out; a .jsonl file holds JSON Lines.")
    files.check(out, "a table of results", force=force, inputs=inputs)


def emit(frames: "Iterable[pl.DataFrame]", out: str | None, as_json: bool, force: bool) -> None:
    from konomi.io.write import write_table

    if as_json:
        _json(frames)
    elif out is None and sys.stdout.isatty():
        _table(iter(frames))
    else:
        write_table(frames, out, force=force)


def show_facts(lines: list[tuple[str, str]]) -> None:
    width = max(len(label) for label, _ in lines)
    for label, text in lines:
        print(printable(f"{label:<{width}}  {' '.join(text.splitlines())}"))


def show_model(info: dict[str, Any], as_json: bool, trained_at: str | None) -> None:
    """The JSON leaves out when it was trained, so that it is the same for the same log and seed."""
    if as_json:
        print(json.dumps(info, indent=2))
        return
    shown = {
        key: value
        for key, value in (info | {"trained_at": trained_at}).items()
        if key not in ("settings", "stores") and value is not None
    }
    if info["model"] == "blend":  # its spec would fill the screen with weights
        members = re.findall(r"(?:members=\[|\|)([a-z][\w-]*)", info["spec"])
        shown["spec"] = f"{', '.join(dict.fromkeys(members))}; --json gives their settings and weights"
    if "scale" in shown:
        shown["scale"] = " to ".join(map(_words, shown["scale"]))
    show_facts([(key.replace("_", " ").capitalize(), _words(value)) for key, value in shown.items()])


def _words(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int() | float():
            return f"{value:,}" if abs(value) >= 1000 or isinstance(value, int) else f"{value:.4g}"
        case dict():
            return ", ".join(f"{key} {_words(each)}" for key, each in value.items())
        case list() | tuple():
            return ", ".join([*map(_words, value[:8]), *["..."] * (len(value) > 8)])
    return str(value)


def _json(frames: "Iterable[pl.DataFrame]") -> None:
    """One array of rows, a frame at a time. Nothing is printed before the first frame, which may fail."""
    started = False
    for frame in frames:
        if frame.height:
            rows = frame.write_ndjson().rstrip("\n").replace("\n", ",\n")
            # JSON lets a few terminal controls through unescaped.
            rows = rows if printable(rows) == rows else rows.translate(_escapes(rows))
            sys.stdout.buffer.write(f"{',' if started else '['}\n{rows}".encode())
            started = True
    sys.stdout.buffer.write(b"\n]\n" if started else b"[]\n")
    sys.stdout.flush()


def _escapes(text: str) -> dict[int, str]:
    return {ord(each): f"\\u{ord(each):04x}" for each in set(text) if printable(each) != each}


def _table(frames: "Iterator[pl.DataFrame]") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    frame = next(frames)
    more, frame = frame.height > _ROWS_ON_A_TERMINAL or next(frames, None) is not None, frame.head(_ROWS_ON_A_TERMINAL)
    hidden = ["because", "basis"]  # the reason says both
    if "source" in frame.columns:
        hidden += ["source"] * frame["source"].eq("model").all() + ["user_id"] * (frame["user_id"].n_unique() <= 1)
    first = [name for name in ("user_id", "rank", "item_id", "name") if name in frame.columns]
    frame = frame[first + [name for name in frame.columns if name not in first]].drop(hidden, strict=False)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name, dtype in frame.schema.items():
        table.add_column(name, justify="right" if dtype.is_numeric() else "left", overflow="fold")
    for row in frame.iter_rows():
        cells = ("" if cell is None else f"{cell:,.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        table.add_row(*(Text(printable(" ".join(cell.splitlines()))) for cell in cells))
    Console().print(table)
    if more:
        note(f"These are the first {frame.height:,} rows. For all of them, give --out FILE or use a pipe.")
