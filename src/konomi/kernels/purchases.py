"""How often, and how far apart, each user took each of their items."""

from typing import NamedTuple

import numpy as np

from konomi.kernels.csr import Csr, search
from konomi.kernels.jit import index, kernel, plain


class Purchases(NamedTuple):
    """float32 per entry of a users x items matrix. An item counts once per basket."""

    gaps: np.ndarray  # the baskets that held it, after the first
    repeats: np.ndarray  # the same, each basket counting its weight
    chances: np.ndarray  # the weight of all baskets after that first one
    first: np.ndarray  # the age of the first basket that held it
    last: np.ndarray  # the age of the last


def tally(matrix: Csr, baskets: Csr, owners: np.ndarray, ages: np.ndarray, weights: np.ndarray) -> Purchases:
    """`baskets` come by user, oldest first, and may name an item twice. The other arrays have a value per basket."""
    out = Purchases(*np.zeros((5, len(matrix.data)), np.float32))
    seen_in = np.full(len(matrix.data), -1, np.int32)
    _tally(matrix, baskets, plain(owners, np.int32), plain(ages, np.float32), plain(weights, np.float32), seen_in, out)
    return out


@kernel
def _tally(
    matrix: Csr,
    baskets: Csr,
    owners: np.ndarray,
    ages: np.ndarray,
    weights: np.ndarray,
    seen_in: np.ndarray,
    out: Purchases,
) -> None:
    later = 0.0
    for basket in range(len(owners) - 1, -1, -1):
        if basket + 1 < len(owners) and owners[basket + 1] != owners[basket]:
            later = 0.0
        for at in range(baskets.indptr[basket], baskets.indptr[basket + 1]):
            found = search(matrix, owners[basket], baskets.indices[at])
            entry = index(found)
            if found < 0 or seen_in[entry] == basket:
                continue
            if seen_in[entry] < 0:
                out.last[entry] = ages[basket]
            else:
                out.gaps[entry] += 1
                out.repeats[entry] += weights[seen_in[entry]]
            seen_in[entry], out.first[entry], out.chances[entry] = basket, ages[basket], later
        later += weights[basket]
