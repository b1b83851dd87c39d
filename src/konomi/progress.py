"""Notes and progress bars, on standard error."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from konomi.text import printable

_QUIET_SECONDS = 0.5


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def bar(label: str) -> Iterator[Callable[..., None]]:
    """Yield `show(done, total, detail="")`. The bar appears only on a terminal, once the work has proved long."""
    started = time.monotonic()
    wanted = sys.stderr is not None and sys.stderr.isatty() and threading.current_thread() is threading.main_thread()
    lock, shown = threading.Lock(), list[Callable[[float, float, str], None]]()
    with ExitStack() as stack:

        def show(done: float, total: float, detail: str = "") -> None:
            if not wanted or time.monotonic() - started < _QUIET_SECONDS:
                return
            with lock:
                if not shown:
                    shown.append(stack.enter_context(_drawn()))
            shown[0](done, total, printable(f"{label} {detail}"))

        yield show


@contextmanager
def _drawn() -> Iterator[Callable[[float, float, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("")
        yield lambda done, total, text: progress.update(task, completed=done, total=total, description=text)
