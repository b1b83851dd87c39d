"""Random numbers that depend on a key alone, never on which thread asks first."""

import numpy as np

from konomi.kernels.jit import helper, index, kernel


@helper
def scramble(seed: int, counter: int) -> int:
    """64 random bits: SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = index(seed) + (index(counter) + index(1)) * index(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> index(30))) * index(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> index(27))) * index(0x94D049BB133111EB)
    return bits ^ (bits >> index(31))


@helper
def below(seed: int, counter: int, limit: int) -> int:
    """A random whole number from 0 up to, and not including, `limit`."""
    return ((scramble(seed, counter) >> index(32)) * index(limit)) >> index(32)


def uniform(seed: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each pair of keys, the same whenever the pair comes again."""
    keys = (first.astype(np.int64) << 32) + second
    out = np.empty(keys.shape)
    _uniform(seed, keys.ravel(), out.ravel())
    return out


@kernel
def _uniform(seed: int, keys: np.ndarray, out: np.ndarray) -> None:
    stream = scramble(seed, 0)
    for at in range(len(keys)):
        out[at] = (scramble(stream, keys[at]) >> index(11)) * 2.0**-53
