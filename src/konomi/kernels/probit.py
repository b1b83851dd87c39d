"""The ordered-probit link: a rating is the interval between two cuts into which a latent N(estimate, 1) falls."""

import numpy as np
from scipy.special import ndtr, ndtri

from konomi.kernels import pool

_EDGE = 1e-7


def first_cuts(levels: np.ndarray) -> np.ndarray:
    """The cuts that fit the levels' shares when nothing is known, between -inf and inf."""
    return ndtri(np.append(0, np.cumsum(np.bincount(levels)) / len(levels)))


def better_cuts(cuts: np.ndarray, levels: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """One scoring step on the likelihood. So many ratings pin the cuts down that drawing them would add nothing."""
    stride = len(levels) // 30_000 + 1
    levels, size = levels[::stride], len(cuts)
    low, high = cuts[levels] - estimates[::stride], cuts[levels + 1] - estimates[::stride]
    mass = np.maximum(ndtr(high) - ndtr(low), _EDGE) * np.sqrt(2 * np.pi)
    down, up = -np.exp(-low * low / 2) / mass, np.exp(-high * high / 2) / mass
    slope = np.bincount(levels, down, size) + np.bincount(levels + 1, up, size)
    coupling = np.diag(np.bincount(levels, down * up, size - 1), 1)
    information = np.diag(np.bincount(levels, down**2, size) + np.bincount(levels + 1, up**2, size) + 1)
    moved = cuts + np.linalg.solve(information + coupling + coupling.T, slope).clip(-0.2, 0.2)
    return moved if (np.diff(moved) > 0).all() else cuts


def latents(
    cuts: np.ndarray, levels: np.ndarray, estimates: np.ndarray, uniforms: np.ndarray, threads: int
) -> np.ndarray:
    """A draw of each rating's latent value, given its level."""
    bounds = cuts.astype(np.float32)

    def run(ends: tuple[int, int]) -> np.ndarray:
        part = slice(*ends)
        low, high = bounds[levels[part]] - estimates[part], bounds[levels[part] + 1] - estimates[part]
        below = ndtr(low)
        shares = (below + uniforms[part] * (ndtr(high) - below)).clip(_EDGE, 1 - _EDGE)
        return estimates[part] + ndtri(shares).clip(low, high)

    return np.concatenate(pool.run(run, pool.spans(len(levels), 25_000), threads))


def expected(cuts: np.ndarray, values: np.ndarray, estimates: np.ndarray, variance: float) -> np.ndarray:
    """The mean rating, where the estimate itself is uncertain by `variance`."""
    return values[0] + ndtr((estimates[:, None] - cuts[1:-1]) / np.sqrt(1 + variance)) @ np.diff(values)
