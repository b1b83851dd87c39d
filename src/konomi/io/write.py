"""Tables out: CSV, Parquet or JSON Lines, a frame at a time."""

import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from konomi import files
from konomi.errors import KonomiError
from konomi.io.cells import is_formula, needs_guard

_Writer = Callable[[Iterator[pl.DataFrame], Path], None]


def write_table(
    frames: Iterable[pl.DataFrame],
    path: files.Where | None,
    kind: files.Kind = "a table of results",
    *,
    force: bool = False,
) -> None:
    """Write frames that share their columns as one table: in the format that `path` names, or as CSV to stdout."""
    if path is None:
        sys.stdout.flush()
        # Bytes, so that the result is UTF-8 whatever the locale; a notebook's stdout takes only text.
        raw = getattr(sys.stdout, "buffer", None)
        for text in _csv_texts(iter(frames)):
            raw.write(text.encode()) if raw else sys.stdout.write(text)
        sys.stdout.flush()
        return
    write = _WRITERS.get(Path(path).suffix.lower())
    if write is None:
        raise KonomiError(f"Cannot tell which format {path} should have. End its name in .csv, .parquet or .jsonl.")
    with files.replacing(path, kind, force=force) as scratch:
        write(iter(frames), scratch)


def _csv_texts(frames: Iterator[pl.DataFrame]) -> Iterator[str]:
    for number, frame in enumerate(frames):
        names = _inert(pl.Series(frame.columns, dtype=pl.String))
        yield pl.DataFrame(dict(zip(names, map(_inert, frame), strict=True))).write_csv(include_header=number == 0)


def _inert(column: pl.Series) -> pl.Series:
    """A column fit for CSV: lists joined, and an apostrophe before whatever a spreadsheet would run."""
    if column.dtype == pl.List:
        column = column.cast(pl.List(pl.String)).list.join("|")
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    column = column.cast(pl.String)
    distinct = column.unique()
    risky = distinct.filter((needs_guard if column.name.endswith("_id") else is_formula)(distinct))
    return column.replace(risky, "'" + risky) if len(risky) else column


def _csv(frames: Iterator[pl.DataFrame], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_csv_texts(frames))


def _json_lines(frames: Iterator[pl.DataFrame], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(frame.write_ndjson() for frame in frames)


def _parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    """Polars writes on another thread. The frames are made on this one, where signals and errors arrive as they are."""
    first = next(frames, pl.DataFrame())
    ready: queue.SimpleQueue[pl.DataFrame | None] = queue.SimpleQueue()
    room = threading.Semaphore()

    def source(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := ready.get()) is not None:
            room.release()
            yield frame

    with path.open("wb") as file, ThreadPoolExecutor(1) as thread:
        sink = thread.submit(register_io_source(source, schema=first.schema).sink_parquet, file)
        sink.add_done_callback(lambda _: room.release())
        try:
            for frame in chain([first], frames):
                room.acquire()
                if sink.done():
                    break
                ready.put(frame)
        finally:
            ready.put(None)
        try:
            sink.result()
        except pl.exceptions.ComputeError as error:  # as which Polars reports a full disk
            raise OSError(str(error).rpartition("error: ")[2]) from error


_WRITERS: dict[str, _Writer] = {".csv": _csv, ".parquet": _parquet, ".jsonl": _json_lines, ".ndjson": _json_lines}
