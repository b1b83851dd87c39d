"""What is taken together: the items that go with one item, and with a cart."""

from typing import NamedTuple

import numpy as np

from konomi.kernels import candidates, products
from konomi.kernels.csr import Csr
from konomi.models import Queries, Training

PAUSE = 30 * 60 * 10**6  # microseconds. A longer one ends a visit, as web analytics has it.
_ENOUGH_COMPANY = 0.1  # of the rows. If fewer share a basket with another, a user's whole history is one.
# These were chosen by hiding one item of later baskets, on validation rows of online-retail and Ta-Feng.
_DOUBT = 10  # baskets without any other item, added to each item's own
_SHARPNESS = 4  # the power mean over a cart's items: one strong link beats many weak ones
_POPULARITY = 0.2  # the power of an item's baskets that its score is divided by
_ANYWAY = 0.5  # of its share of all baskets is taken off an item's chance, or staples would lead every list
_UNIT = 1e6  # chances are counted in millionths, so that their powers stay within float32
_HAD_BEFORE = 1.6  # the factor for an item that the user has had


class Baskets(NamedTuple):
    """A basket weighs 1 / sqrt(its size), since a large one says little of any two items; a row weighs 1 on average."""

    contents: Csr  # baskets x items, all 1
    holders: Csr  # items x baskets, their weights
    totals: np.ndarray  # per item: the weight of its baskets
    total: float

    @classmethod
    def of(cls, train: Training) -> "Baskets":
        """They are the log's sessions; or else its visits; or, where those are single rows, whole histories."""
        events = train.events
        events = events.where(events.values >= np.float32(train.liked))
        if events.times is not None and train.clock and train.timeline:
            visits = np.cumsum(np.diff(events.times, prepend=events.times[:1]) > PAUSE)
            events = events._replace(times=visits)
        contents = events.baskets(train.n_items)[0].holding(1)
        if contents.lengths[contents.lengths > 1].sum() < _ENOUGH_COMPANY * len(contents.data):
            contents = train.read("liked")
        sizes = np.maximum(contents.lengths, 1)
        weights = sizes**-0.5 * sizes.sum() / max(np.sqrt(sizes).sum(), 1)
        holders = contents.holding(weights[contents.rows]).transpose()
        return cls(contents, holders, holders.row_sums(holders.data), float(weights.sum()))

    def together(self, items: np.ndarray) -> Csr:
        """These items x all: how much more often both are in a basket than by chance, over their geometric mean.

        That is (lift - 1), scaled down where it rests on few baskets. Pairs with a lift under 1 are left out.
        """
        shared = self._shared(items)
        both = self.totals[items][shared.rows] * self.totals[shared.indices]
        scores = (shared.data - both / (self.total + 1)) / (np.sqrt(both) + _DOUBT)
        return shared.holding(scores).where(scores > 0)

    def with_cart(self, items: np.ndarray) -> Csr:
        """One row: an item's chances of sharing a basket with each of these, summed so that the highest counts most."""
        sums = Csr.empty(1)._replace(width=self.contents.width)
        for start in range(0, len(items), 32):  # each may reach the whole catalogue
            shared = self._shared(some := items[start : start + 32])
            chances = shared.data / (self.totals[some] + _DOUBT)[shared.rows]
            chances = np.maximum(chances - _ANYWAY * self.totals[shared.indices] / self.total, 0.01 * chances)
            terms = Csr.stack([sums, shared.holding((_UNIT * chances) ** _SHARPNESS)])
            sums = products.times_sparse(Csr.from_row(np.arange(terms.height), np.ones(terms.height), 0), terms)
        return sums.holding(sums.data ** (1 / _SHARPNESS) / _UNIT / (self.totals[sums.indices] + _DOUBT) ** _POPULARITY)

    def chances(self, given: np.ndarray, items: np.ndarray) -> np.ndarray:
        """given x items: the chance that a basket with the one holds the other."""
        shared = (self._holders(given).scipy() @ self._holders(items).holding(1).scipy().T).toarray()
        return shared / (self.totals.take(given, mode="clip") + _DOUBT)[:, None]

    def _holders(self, items: np.ndarray) -> Csr:
        """An item that was added since training is in no basket."""
        return self.holders.take(np.where(items < self.holders.height, items, -1))

    def _shared(self, items: np.ndarray) -> Csr:
        return products.times_sparse(self.holders.take(items), self.contents)


def for_users(chart: Csr, block: Queries, liked: float) -> Csr:
    """queries x items. However long a history is, it only favours what that user has had, so the cart still leads."""
    scores, had = chart.take(np.zeros(len(block), np.int32)), block.matrix.where(block.matrix.data >= np.float32(liked))
    return scores.holding(scores.data * np.where(candidates.gather(had.holding(1), scores) > 0, _HAD_BEFORE, 1))
