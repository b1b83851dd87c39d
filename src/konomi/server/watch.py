"""Following a model file as it is replaced."""

import gc
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from konomi.errors import KonomiError
from konomi.progress import note
from konomi.recommender import modelfile
from konomi.recommender.recommender import Recommender
from konomi.server import metrics
from konomi.server.answers import Answers

Loaded = TypeVar("Loaded")
_POLL_SECONDS = 0.25


class Watch(Generic[Loaded]):
    """`current` is the latest that loaded well. It is swapped whole, so a request that holds it sees one model."""

    def __init__(self, stamp: Callable[[], Hashable], load: Callable[[], Loaded], name: str | None = None) -> None:
        """`stamp` changes whenever there is something new to load. With a `name`, reloads are reported."""
        self._stamp, self._load, self._name = stamp, load, name
        self._tried = self._seen = stamp()
        self.current = load()

    def poll(self) -> None:
        earlier, self._seen = self._seen, self._stamp()
        if self._seen == self._tried or self._seen != earlier:  # nothing new, or still being written
            return
        self._tried = self._seen
        try:
            self.current = self._load()
        except Exception as error:  # whatever is wrong with the new model, the old one goes on
            outcome, message = "refused", f"Keeping the model that is loaded. {error}"
        else:
            outcome, message = "loaded", f"Reloaded {self._name}."
        if self._name:
            metrics.reloads[outcome].inc()
        if self._name or outcome == "refused":
            with suppress(OSError):  # a closed terminal must not end the watch
                note(message)

    @contextmanager
    def running(self) -> Iterator[None]:
        def loop() -> None:
            settled = self._tried
            while not stop.wait(_POLL_SECONDS):
                if settled != (settled := self._tried):
                    _settle()
                self.poll()

        _settle()
        stop = threading.Event()
        (thread := threading.Thread(target=loop, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def _settle() -> None:
    """Collect what an old model left, and spare the rest later collections, which hold every request up."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def in_memory(path: str) -> Watch[Answers]:
    """For a lone process, which reads the file into memory of its own."""
    return Watch(lambda: _stamp(path), lambda: _answers(path, mapped=False), path)


def publishing(path: str, folder: Path) -> Watch[str]:
    """For the parent of workers: each sound version of the file is copied into `folder`, under the next number.

    Nobody writes to those copies, so the workers can map them and share the memory. `current` is the model's name.
    On Linux the folder holds only a link to a file without a name, which ends with the processes, however they end.
    """
    in_service = ExitStack()

    def publish() -> str:
        older, copy = _published(folder), folder / "incoming"
        with ExitStack() as opened:
            try:
                if sys.platform == "linux":
                    nameless = opened.enter_context(tempfile.TemporaryFile(dir=folder))
                    copy.symlink_to(f"/proc/{os.getpid()}/fd/{nameless.fileno()}")
                shutil.copyfile(os.path.expanduser(path), copy)
                name = _answers(copy, mapped=False).info["model"]
                copy.rename(folder / f"{int(older[-1].stem) + 1 if older else 0:09}.konomi")
            except OSError as error:
                raise KonomiError(f"Cannot copy {path} into {folder}: {error.strerror or error}.") from error
            except KonomiError as error:
                raise KonomiError(str(error).replace(str(copy), path)) from error
            finally:
                copy.unlink(missing_ok=True)
            for stale in older:
                with suppress(OSError):  # Windows keeps a file while it is mapped; the next round takes it
                    stale.unlink()
            in_service.close()
            in_service.push(opened.pop_all())
        return name

    return Watch(lambda: _stamp(path), publish, path)


def shared(folder: Path) -> Watch[Answers]:
    """For a worker, which maps the latest copy that its parent has published."""
    return Watch(lambda: tuple(_published(folder)[-1:]), lambda: _answers(_published(folder)[-1], mapped=True))


def _answers(path: str | Path, mapped: bool) -> Answers:
    return Answers.warmed(Recommender(*modelfile.read(path, mapped), threads=1))


def _published(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.konomi"))


def _stamp(path: str) -> Hashable:
    try:
        found = os.stat(os.path.expanduser(path))
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
