"""The one decorator that compiles kernels, and their cache on disk."""

import functools
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

from konomi.progress import note

_FLAGS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},  # no more: the others break NaN checks and -inf masks
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, and threads would contend for the reference counts
}
# What an empty or cut-off cache file raises. Numba does not sync them, so a power cut can leave such files.
_DAMAGED = (EOFError, pickle.UnpicklingError)

# An unsigned index spares Numba's check for negative ones.
index: Any = np.uint64


def plain(array: np.ndarray, dtype: type) -> np.ndarray:
    """The array as kernels take it. Any other type, layout or read-only flag would have them compiled again."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` when it is first called, and keep the result for later runs."""
    compiled = numba.njit(**_FLAGS)(function)  # type: ignore[call-overload]
    with suppress(RuntimeError):  # no writable cache folder: compile once per process
        compiled._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of other kernels, compiled into them."""
    return numba.njit(**_FLAGS, no_cpython_wrapper=True, forceinline=True)(function)  # type: ignore[call-overload]


class _Cache(FunctionCache):
    """Numba's cache, made stale by an edit to any kernel file: its own check misses helpers in other files."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _sources(), numba.core.config.BOUNDSCHECK  # type: ignore[no-untyped-call, attr-defined]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own first imports all that it needs to compile, which takes 0.3 s and is wasted on a hit.
        found = None
        with suppress(OSError):
            try:
                found = self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]
            except _DAMAGED:
                self.flush()  # type: ignore[no-untyped-call]
        if found is None:
            _announce()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, *_DAMAGED):  # a full disk costs the cache, not the run
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


@functools.cache
def _sources() -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


@functools.cache
def _announce() -> None:
    note("Compiling kernels on their first use. This takes some seconds, and later runs skip it.")
