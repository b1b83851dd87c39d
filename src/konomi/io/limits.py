"""The largest input that is read."""

import io
from typing import Any

from konomi.errors import KonomiError
from konomi.machine import free_memory
from konomi.text import size

ROWS = 1_000_000_000
COLUMNS = 50_000
ID_LENGTH = 1_000
TEXT_BYTES = 32_000_000_000
# Logs shrink 3 to 30 times when packed. Small files may do far better, so the ratio holds only past a floor.
UNPACKED_RATIO = 200
UNPACKED_FLOOR = 256_000_000


def most_bytes(packed: int | None = None) -> int:
    """The size that a file may have in memory, given its packed size if it is packed."""
    most = min(TEXT_BYTES, free_memory() // 3)  # the text, its table and the log are all held at once
    return most if packed is None else min(most, max(UNPACKED_FLOOR, UNPACKED_RATIO * packed))


def check_bytes(name: str, n_bytes: int, packed: int | None = None) -> None:
    if n_bytes > (most := most_bytes(packed)):
        raise _too_large(name, most)


def _too_large(name: str, most: int) -> KonomiError:
    return KonomiError(
        f"{name} holds more than {size(most)}. The limit is {size(TEXT_BYTES)}, a third of free memory, "
        f"or {UNPACKED_RATIO} times the packed size. Save the log as Parquet, or read a part of it."
    )


def read(name: str, stream: Any, packed: int | None = None) -> bytes:
    """All of a stream whose size is not known beforehand."""
    held, most = io.BytesIO(), most_bytes(packed)
    while held.write(stream.read(1 << 24)):
        if held.tell() > most:
            raise _too_large(name, most)
    return held.getvalue()


def check_shape(name: str, rows: int = 0, columns: int = 0) -> None:
    for found, most, what in [(rows, ROWS, "rows"), (columns, COLUMNS, "columns")]:
        if found > most:
            raise KonomiError(f"{name} has {found:,} {what}; the limit is {most:,}. Read a part of it.")
