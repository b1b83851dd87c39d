"""Running serial kernels side by side. How work is cut never depends on the thread count, so results don't either."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

Task = TypeVar("Task")
Done = TypeVar("Done")


def run(work: Callable[[Task], Done], tasks: Iterable[Task], threads: int) -> list[Done]:
    """`work` on every task, with the results in order. No thread outlives the call, so forking stays safe."""
    pending = list(enumerate(tasks))[::-1]
    results: list[Any] = [None] * len(pending)
    failures: list[BaseException] = []

    def drain() -> None:
        while not failures:
            try:
                at, task = pending.pop()
            except IndexError:
                return
            try:
                results[at] = work(task)
            except BaseException as failure:
                failures.append(failure)

    helpers = [threading.Thread(target=drain) for _ in range(min(threads, len(pending)) - 1)]
    try:
        for thread in helpers:
            thread.start()
        drain()
    finally:
        pending.clear()
        for thread in helpers:
            if thread.is_alive():
                thread.join()
    if failures:
        raise failures[0]
    return results


def spans(length: int, size: int) -> list[tuple[int, int]]:
    """`range(length)` in runs of `size`."""
    return [(start, min(start + size, length)) for start in range(0, length, size)]


def cuts(indptr: np.ndarray, parts: int) -> np.ndarray:
    """The `parts + 1` row numbers that divide a CSR matrix into runs with about equally many entries."""
    inner = np.searchsorted(indptr, np.linspace(0, indptr[-1], parts + 1)[1:-1].astype(indptr.dtype))
    return np.concatenate([[0], inner, [len(indptr) - 1]]).astype(np.int64)


def balanced(indptr: np.ndarray, entries: int = 50_000) -> list[tuple[int, int]]:
    """Runs of rows that hold about `entries` entries each."""
    return list(pairwise(np.unique(cuts(indptr, int(indptr[-1]) // entries + 1)).tolist()))


class _SerialBlas:
    """BLAS's thread count belongs to the whole process, so overlapping callers share one hold on it."""

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.limit: Any = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "lock", threading.Lock()))

    @functools.cached_property
    def controller(self) -> Any:
        import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.limit = self.controller.limit(limits=1, user_api="blas")
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.limit.restore_original_limits()


serial_blas = _SerialBlas()
