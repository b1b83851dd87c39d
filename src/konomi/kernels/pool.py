"""Running serial kernels side by side. How work is cut never depends on the thread count, so results don't either."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

Task = TypeVar("Task")
Done = TypeVar("Done")


def run(work: Callable[[Task], Done], tasks: Iterable[Task], threads: int) -> list[Done]:
    """`work` on every task, with the results in order. No thread outlives the call, so forking stays safe."""
    if threads <= 1:
        return [work(task) for task in tasks]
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

    def assist() -> None:
        with serial_blas() if serial_blas.holders else nullcontext():  # some libraries' limits are not inherited
            drain()

    helpers = [threading.Thread(target=assist) for _ in range(min(threads, len(pending)) - 1)]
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
    if 0 < indptr[-1] < entries:  # one request
        return [(0, len(indptr) - 1)]
    return list(pairwise(np.unique(cuts(indptr, int(indptr[-1]) // entries + 1)).tolist()))


class _SerialBlas:
    """A context in which BLAS runs on one thread, from whichever threads it is entered and left.

    OpenBLAS with a pool of its own, as in NumPy's wheels, has one limit for the process, so overlapping callers share
    one hold on it. MKL, and OpenBLAS on OpenMP, have a limit for each thread.
    """

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.before: list[int] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "lock", threading.Lock()))

    @functools.cached_property
    def libraries(self) -> list[Any]:
        import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas").lib_controllers

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            own = [each for each in self.libraries if _limits_each_thread(each)]
            shared = [each for each in self.libraries if each not in own]
            if not self.holders:
                self.before = _set_limits(shared, [1] * len(shared))
            self.holders += 1
        own_before = _set_limits(own, [1] * len(own))
        try:
            yield
        finally:
            _set_limits(own, own_before)
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    _set_limits(shared, self.before)


def _limits_each_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or (library.internal_api == "openblas" and library.threading_layer == "openmp")


def _set_limits(libraries: list[Any], limits: list[int]) -> list[int]:
    """Returns the limits that they had."""
    from threadpoolctl import OpenBLASController

    before = [library.num_threads for library in libraries]
    # threadpoolctl ignores every thread but the first that set OpenBLAS's limit, until that claim is cleared.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, limit in zip(libraries, limits, strict=True):
        library.set_num_threads(limit)
    OpenBLASController.clear_controlling_thread(force=True)
    return before


serial_blas = _SerialBlas()
