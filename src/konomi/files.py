"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from konomi.errors import KonomiError


@contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write, which then takes the place of `path`. Any failure leaves the old file.

    A file that is replaced keeps its permissions. A new `private` one is for its owner alone.
    """
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise KonomiError(f"Cannot write {path}: it is not a plain file. Give the name of a file.")
    scratch = target.with_name(f".{secrets.token_hex(6)}.{target.name[-100:]}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch(0o600 if private else 0o666, exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, scratch)
            mode = scratch.stat().st_mode
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.chmod(mode)  # some writers put a file of their own in its place
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise KonomiError(f"Cannot write {path}: {error.strerror or error}.") from error
