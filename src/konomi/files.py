"""Writing a file whole or not at all, and the one rule for which files konomi may replace.

Without `force`, a file is replaced only if it is empty, or if konomi wrote it as the same kind of output and it has not
changed since. CSV has no room for a mark, so each file's kind and SHA-256 are recorded outside it, in two places: an
extended attribute, which stays with the file from one container or account to the next, and the user's cache folder,
which works on every file system. A file with no record is judged by the mark inside it, if its format has one.
"""

import hashlib
import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from platformdirs import user_cache_path

from konomi.errors import KonomiError

Where = str | os.PathLike[str]
Kind = Literal["a model file", "a table of results", "generated data", "a page", "figures", "per-user scores"]
_ATTRIBUTE = "user.konomi"


class _Record(NamedTuple):
    kind: str
    sha256: str
    trained_on: bool = False


def check(path: Where, kind: Kind, *, force: bool = False, inputs: Iterable[Where | None] = ()) -> None:
    """Refuse, before any long work, a file that could not be written after it. Not even `force` replaces `inputs`."""
    with _writing(path):
        target = _real(path)
        if target.exists():
            if any(source and os.path.exists(_real(source)) and target.samefile(_real(source)) for source in inputs):
                raise KonomiError(f"--out {path} would overwrite a file that this command reads. Give another name.")
            _check_existing(path, kind, force)
        folder = next(each for each in target.parents if each.exists())
        if not folder.is_dir():
            raise KonomiError(f"Cannot write {path}: {folder.name} is a file, not a folder. Give another name.")
        tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def replacing(path: Where, kind: Kind, *, force: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write, which then takes the place of `path`. Any failure leaves the old file.

    A file that is replaced keeps its permissions. A new model file holds histories, so it is for its owner alone.
    """
    check(path, kind, force=force)
    target = _real(path)
    scratch = target.with_name(f".{secrets.token_hex(6)}.{target.name[-100:]}")
    with _writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            scratch.touch(0o600 if kind == "a model file" else 0o666, exist_ok=False)
            if target.exists():
                shutil.copymode(target, scratch)
            mode = scratch.stat().st_mode
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.chmod(mode)  # some writers put a file of their own in its place
            record = None if kind == "a model file" else _Record(kind, _sha256(scratch))
            old = _current_record(target) if record and not force else None
            if record and old and old.trained_on:
                if old.sha256 != record.sha256:
                    raise _refusal(path, "a model was trained on it")
                record = old
            scratch.replace(target)
            if record:
                _remember(target, record)
        finally:
            scratch.unlink(missing_ok=True)


def keep(paths: Iterable[Where | None]) -> None:
    """Note that a model was trained on these files. Those that konomi wrote are no longer its to change."""
    for target in (_real(path) for path in paths if path):
        with suppress(OSError):  # DATA need not be a file
            if record := _current_record(target):
                _remember(target, record._replace(trained_on=True))


def _check_existing(path: Where, kind: Kind, force: bool) -> None:
    target = _real(path)
    if not target.is_file():
        raise KonomiError(f"Cannot write {path}: it is not a plain file. Give the name of a file.")
    if force or not target.stat().st_size:
        return
    if kind == "a model file":  # it has a checksum of its own, so nobody edits one
        if not _has_mark(target, kind):
            raise _refusal(path, "it is not a model file")
    elif record := _current_record(target):
        if record.kind != kind:
            raise _refusal(path, f"it holds {record.kind}")
    elif _records(target):
        raise _refusal(path, "it has changed since konomi wrote it")
    elif not _has_mark(target, kind):
        raise _refusal(path, "konomi has no record of writing it")


def _refusal(path: Where, reason: str) -> KonomiError:
    return KonomiError(
        f"{path} exists and is not konomi's to replace: {reason}. "
        "Give another name, or add --force (in Python, force=True)."
    )


def _has_mark(target: Path, kind: Kind) -> bool:
    with target.open("rb") as file:
        head = file.read(4096)
        match kind:
            case "a model file":
                return head[8:].startswith(b'{"__metadata__":') and b'"format":"konomi"' in head
            case "a page":
                return b'<meta name="generator" content="konomi">' in head[:200]
            case "figures":
                return head.split()[:3] == [b"{", b'"generator":', b'"konomi",']
            case "per-user scores":
                import polars as pl

                with suppress(pl.exceptions.PolarsError):
                    file.seek(0)
                    return pl.read_parquet_metadata(file).get("generator") == "konomi"
    return False


def _current_record(target: Path) -> _Record | None:
    """The record of the file's present content."""
    records = _records(target) if target.is_file() else []
    digest = _sha256(target) if records else None
    return next((record for record in records if record.sha256 == digest), None)


def _records(target: Path) -> list[_Record]:
    found = []
    if sys.platform == "linux":
        with suppress(OSError, ValueError, TypeError):
            found.append(_Record(*json.loads(os.getxattr(target, _ATTRIBUTE))))
    with suppress(OSError, ValueError, TypeError):
        found.append(_Record(*json.loads(_record_file(target).read_bytes())))
    return found


def _remember(target: Path, record: _Record) -> None:
    """Either place may be unwritable. That costs a refusal next time, never a file."""
    content = json.dumps(record).encode()
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(target, _ATTRIBUTE, content)
    with suppress(OSError):
        _record_file(target).parent.mkdir(parents=True, exist_ok=True)
        _record_file(target).write_bytes(content)


def _record_file(target: Path) -> Path:
    cache = _real(os.environ.get("KONOMI_CACHE") or user_cache_path("konomi"))
    return cache / "written" / hashlib.sha256(os.fsencode(target)).hexdigest()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _real(path: Where) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


@contextmanager
def _writing(path: Where) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KonomiError(f"Cannot write {path}: {error.strerror or error}.") from error
