"""Arrays with a place per item that are kept between calls. Filling one anew would cost more than a whole list.

Each may be longer than was asked for.
"""

import threading
from collections.abc import Callable

import numpy as np

_mine = threading.local()
_shared: dict[str, np.ndarray] = {}


def slots(size: int) -> np.ndarray:
    """This thread's int32 array of -1, which a kernel must leave as it found it."""
    return _kept(vars(_mine), "slots", size, lambda: np.full(size, -1, np.int32))


def sums(size: int) -> np.ndarray:
    """This thread's float32 array of 0, which a kernel must leave as it found it."""
    return _kept(vars(_mine), "sums", size, lambda: np.zeros(size, np.float32))


def cells(size: int) -> tuple[np.ndarray, np.ndarray]:
    """This thread's room for the columns and the values of one sparse row."""
    return (
        _kept(vars(_mine), "columns", size, lambda: np.empty(size, np.int32)),
        _kept(vars(_mine), "values", size, lambda: np.empty(size, np.float32)),
    )


def counting(size: int) -> np.ndarray:
    """Exactly `size` int32 from 0 up, never to be written to."""
    return _kept(_shared, "counting", size, lambda: np.arange(size, dtype=np.int32))[:size]


def everything(size: int) -> np.ndarray:
    """Exactly `size` times True, never to be written to."""
    return _kept(_shared, "everything", size, lambda: np.ones(size, bool))[:size]


def _kept(store: dict[str, np.ndarray], name: str, size: int, make: Callable[[], np.ndarray]) -> np.ndarray:
    found = store.get(name)
    if found is None or len(found) < size:
        found = store[name] = make()
    return found
