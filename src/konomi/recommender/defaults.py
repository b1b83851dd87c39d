"""The rules that a model keeps unasked. They follow from its training rows, alike in `compare` and in `train`."""

from dataclasses import dataclass, field, replace

import numpy as np

from konomi.data.interactions import Interactions
from konomi.kernels import arrange, products, topk
from konomi.kernels.csr import Csr
from konomi.models import Training
from konomi.recommender.catalog import Catalog
from konomi.recommender.histories import Feedback
from konomi.recommender.new_items import Links, NewItems
from konomi.recommender.ranker import Ranker
from konomi.recommender.strangers import Strangers

_MOST_ROWLESS = 5000  # each is scored for every list. More than this are a dead stock, not this season's.
_TRIAL_EVENTS = 200_000
_TRIAL_USERS = 2000
_NEIGHBOURS = 50
_BEARABLE = 0.05  # of the accuracy: about the 95% margin of a score that is measured on one or two thousand users


def settled(ranker: Ranker, log: Interactions, train: Training, just_added: bool = False) -> Ranker:
    """With the default rules for `train`, which is `log` as arrays.

    With `just_added`, the items that have no rows are served as if `with_items` had brought them.
    """
    varied, strangers = train.derived(_FromRows(log))
    responsive = train.kind == "events" and train.clock and train.timeline and train.ordered and ranker.scorer.personal
    ranker = replace(ranker, varied=varied, responsive=responsive, strangers=strangers)
    # Where some rows are too few to be listed, none are too; and a chart is of what people did take.
    welcome = ranker.floor <= 1 and not log.min_rows[1] and ranker.scorer.personal
    if not (just_added or (welcome and 0 < np.count_nonzero(train.counts == 0) <= _MOST_ROWLESS)):
        return ranker
    catalog, feedback = Catalog.of(log), Feedback.of(train)
    new = ranker.new_items(catalog, feedback)
    if not ranker.described.any():  # the links are then the same for every such model
        new = ranker.new_items(catalog, feedback, train.derived(_Links(log, new)))
    return replace(ranker, rowless=True, new=new)


def in_words(ranker: Ranker) -> dict[str, str]:
    """What the user should know of them, as facts about the model."""
    said = {}
    if ranker.varied:
        said["variety"] = f"at most {arrange.MOST_ALIKE} of {arrange.PAGE} items are named alike, unless diversity is 0"
    if ranker.strangers is not None:
        said["strangers"] = "users with no rows get what is popular among those with their attributes"
    if ranker.new is not None and (new := np.count_nonzero(ranker.eligible & (ranker.counts == 0))):
        said["new_items"] = f"{new:,} with no rows can be listed, by their names and attributes"
    return said


@dataclass(frozen=True)
class _FromRows:
    """Equal for the same log, so that all the models of a comparison share the answer."""

    log: Interactions

    def __call__(self, train: Training) -> tuple[bool, Strangers | None]:
        words = Catalog.of(self.log).words if train.kind == "events" else None
        return words is not None and _variety_is_cheap(train, words), Strangers.of(self.log, train)


@dataclass(frozen=True)
class _Links:
    log: Interactions
    new: NewItems = field(compare=False)

    def __call__(self, train: Training) -> Links | None:
        return self.new.links


def _variety_is_cheap(train: Training, words: Csr) -> bool:
    """False where users take whole families, such as the episodes of a series.

    Item neighbours stand in for the model, and predict the ends of some histories with and without the rule.
    """
    if not (words.column_sums() > arrange.MOST_ALIKE).any():
        return False
    known, later = _trial(train)
    judged = np.flatnonzero((known.lengths > 0) & (later.lengths > 0))[:_TRIAL_USERS].astype(np.int32)
    if not len(judged):
        return True
    everything, norms = np.arange(train.n_items, dtype=np.int32), np.sqrt(known.column_sums())
    alike = products.nearest(known.transpose(), known, (norms, norms), _NEIGHBOURS, own=everything, shrinkage=5)
    histories = known.take(judged)
    banned = Csr.empty(len(judged)) if train.repeats else histories
    # Most models score every item, so there must be others to take a place even where no neighbour is one.
    popular = np.tile(np.argsort(-norms, kind="stable")[: arrange.REACH], len(judged))
    others = Csr.of(np.full(len(judged), len(popular) // len(judged)), popular, 1e-9 * norms[popular], train.n_items)
    scores = products.times_sparse(histories, alike).union(others)
    pool = topk.choose(scores, arrange.REACH, banned, np.ones(train.n_items, bool), everything)
    limits = arrange.Limits(Csr.empty(0), words, Csr.empty(0), 0.0)
    varied = arrange.arrange(pool, pool.lengths, limits, arrange.PAGE)[0]

    def ndcg(items: np.ndarray) -> np.ndarray:
        gains = 1 / np.log2(np.arange(2, arrange.PAGE + 2))
        hits = later.find(np.repeat(judged, arrange.PAGE), items.ravel()).reshape(items.shape) >= 0
        return hits @ gains / gains.cumsum()[np.minimum(later.lengths[judged], arrange.PAGE) - 1]

    plain = ndcg(pool.columns[:, : arrange.PAGE])
    loss = plain - ndcg(varied.columns)
    return bool(loss.mean() - 2 * loss.std() / np.sqrt(len(loss)) <= _BEARABLE * plain.mean())


def _trial(train: Training) -> tuple[Csr, Csr]:
    """Some users' histories without their last basket, and those baskets. Without an order, it is a random fifth."""
    random = np.random.default_rng(0)
    users = random.permutation(train.n_users)
    users = users[: np.searchsorted(train.events.lengths[users].cumsum(), _TRIAL_EVENTS) + 1]
    events = train.events.take(users)
    back = events.baskets_back
    held = back == 0 if back.any() else random.random(len(back)) < 0.2
    known, later = (events.where(side).merged(train.n_items, add=False)[0].holding(1) for side in (~held, held))
    return known, later if train.repeats else later.where(known.find(later.rows, later.indices) < 0)
