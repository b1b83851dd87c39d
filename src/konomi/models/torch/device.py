"""Where PyTorch runs, and on how many threads."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Device(NamedTuple):
    name: str
    map: Callable[..., Iterable[Any]]  # as the built-in, but the calls may run side by side

    def tensor(self, array: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(array, dtype=dtype, device=self.name)


@contextmanager
def training_device(threads: int) -> Iterator[Device]:
    """A CUDA GPU where PyTorch finds one, or else the processor. Apple's MPS is not used: it has no deterministic mode.

    PyTorch rounds differently at each thread count, so every operation runs on one thread. A model uses more cores by
    handing `map` parts of its work that are cut the same way whatever `threads` is.
    """
    name = "cuda" if torch.cuda.is_available() else "cpu"
    with _reproducible(name), torch.enable_grad():
        if threads == 1 or name == "cuda":
            yield Device(name, map)
        else:
            with ThreadPoolExecutor(threads, initializer=_one_thread) as workers:
                yield Device(name, workers.map)


def _one_thread() -> None:
    torch.get_num_threads()  # a thread's first call adopts the process's count, and must not come after ours
    torch.set_num_threads(1)


class _Reproducible:
    """PyTorch's settings outlast a fit, so overlapping fits share one record of what to put back."""

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.threads, self.deterministic = 1, 0

    @contextmanager
    def __call__(self, device: str) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.threads, self.deterministic = torch.get_num_threads(), torch.get_deterministic_debug_mode()
                if device == "cuda" and not self.deterministic:
                    torch.set_deterministic_debug_mode("warn")  # deterministic kernels, and a warning where none exists
            self.holders += 1
            _one_thread()
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                torch.set_num_threads(self.threads)
                if not self.holders:
                    torch.set_deterministic_debug_mode(self.deterministic)


_reproducible = _Reproducible()
