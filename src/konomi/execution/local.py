"""Running jobs on this machine."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from konomi import progress
from konomi.execution.jobs import SMALL_JOB, Done, Job, Workspace
from konomi.kernels import pool


class Local:
    """An `Executor` that runs one procedure after another."""

    width = 1

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.cache = workspace, workspace.cache
        self._show: Callable[[str], None] = lambda detail: None

    def map(self, jobs: list[Job], doing: str = "") -> list[Any]:
        # Small jobs run side by side, which beats sharing each among threads. Either way gives the same results.
        threads = self.workspace.threads
        together = min(len(jobs), threads) if all(job.memory < SMALL_JOB for job in jobs) else 1
        interrupted = threading.Event()

        def step(done: int, total: int) -> None:
            if interrupted.is_set():
                raise KeyboardInterrupt
            self._show(doing if together > 1 else f"{doing} {done / max(total, 1):.0%}")

        def run(job: Job) -> Any:
            try:
                return job.work(replace(self.workspace, threads=threads // together, step=step))
            except KeyboardInterrupt:
                interrupted.set()
                raise

        self._show(doing)
        with pool.serial_blas():
            return pool.run(run, jobs, together)

    def each(self, procedures: list[tuple[str, Callable[[], Done]]]) -> Iterator[tuple[int, Done]]:
        with progress.bar("") as show:
            for at, (label, procedure) in enumerate(procedures):
                self._show = lambda detail, at=at, label=label: show(at, len(procedures), f"{label[:30]}: {detail}")  # type: ignore[misc]
                yield at, procedure()
        self._show = lambda detail: None
