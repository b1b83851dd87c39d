"""From queries to lists: scores, the rules, the fallback. Evaluation, batch output and the server all come here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from konomi.errors import KonomiError
from konomi.kernels import pool, topk
from konomi.kernels.csr import Csr
from konomi.kernels.topk import Top
from konomi.models import Model, Queries, Training
from konomi.models.scorers.base import Scorer, Scores
from konomi.recommender import arranging, baskets, fallback, latest_visit
from konomi.recommender.arranging import Lists as Lists
from konomi.recommender.baskets import Baskets
from konomi.recommender.catalog import Catalog
from konomi.recommender.cosines import Cosines
from konomi.recommender.histories import Feedback
from konomi.recommender.new_items import Links, NewItems, Trained
from konomi.recommender.reorders import Reorders
from konomi.recommender.rules import NO_RULES, Rules
from konomi.recommender.strangers import Strangers

_UNPROVEN = 0.01  # in the fallback, a new item gets this share of the popularity of those like it
_CART_FILL = 100  # of the model's best for a cart, which follow the items that baskets speak for


@dataclass(frozen=True, eq=False)
class Ranker:
    """What was learned, with what it takes to make lists of it. It knows rows, not ids.

    Items that were added after training come last, and the scorer knows nothing of them.
    """

    scorer: Scorer
    counts: np.ndarray  # int32 training rows per item
    floor: int  # the least count of an item that is listed
    described: np.ndarray  # bool per item: the model knows it by its attributes or text, and the floor does not hold
    estimates: bool  # the scores are estimated ratings
    repeats: bool  # by default, lists may hold what the user already has
    trained_items: int
    fetch_popularity: Callable[[], np.ndarray]  # many fits never need the fallback
    fetch_rows: Callable[[], Training]  # those it was trained on; baskets and rhythms come from them when asked for
    # `defaults.settled` sets these, so that tuning does not pay for them.
    varied: bool = False  # near-duplicate names are held back
    responsive: bool = False  # a visit since training gets places of its own
    strangers: Strangers | None = None
    rowless: bool = False  # the training catalogue's items with no rows are listed, as those added later are
    new: NewItems | None = None

    @classmethod
    def of(cls, model: Model, train: Training, scorer: Scorer) -> "Ranker":
        return cls(
            scorer,
            train.counts,
            model.floor(train),
            model.described(train),
            model.estimates(train),
            train.repeats,
            train.n_items,
            lambda: train.derived(fallback.popularity),
            lambda: train,
        )

    def new_items(self, catalog: Catalog, feedback: Feedback, links: Links | None = None) -> NewItems:
        """Without `links`, every item of the catalogue that has no rows is linked when that is first needed."""
        width, fetch_rows = self.trained_items, self.fetch_rows
        learned = self.scorer, self.counts[:width], self.described[:width], self.estimates, feedback
        return NewItems(Trained(*learned, lambda items: fetch_rows().derived(Cosines.of_users)(items)), catalog, links)

    def with_catalog(self, old: Catalog, catalog: Catalog, changed: np.ndarray, feedback: Feedback) -> "Ranker":
        """For a catalogue that has more items than the `old` one, or describes the rows `changed` otherwise."""
        none = Csr.empty(len(old.ids))._replace(width=len(old.ids))
        new = (self.new or self.new_items(old, feedback, Links(none, none))).updated(catalog, changed)
        added = 0, len(catalog.ids) - len(old.ids)
        ranker = replace(self, counts=np.pad(self.counts, added), described=np.pad(self.described, added), new=new)
        ranker.eligible  # noqa: B018  (the work, and any fault in it, belongs here and not to the next list)
        return ranker

    def stand_ins(self, items: np.ndarray) -> Csr:
        """These items x trained items: itself, or for a new one those most like it, with weights that sum to 1."""
        if self.new is None:
            return Csr.of(np.ones(len(items), int), items, np.ones(len(items)), self.trained_items)
        return self.new.stand_ins.take(items)._replace(width=self.trained_items)

    @property
    def serving(self) -> Scorer:
        """The scorer, for the whole catalogue."""
        return self.scorer if self.new is None else self.new.scorer

    @cached_property
    def eligible(self) -> np.ndarray:
        eligible = (self.counts >= self.floor) | self.described
        if self.new is not None:
            eligible[self.new.rows if self.rowless else self.new.rows[self.new.rows >= self.trained_items]] = True
        eligible[self.trained_items :] = True  # one that is like no other is still listed where nothing else is left
        return eligible

    @cached_property
    def by_popularity(self) -> np.ndarray:
        return np.argsort(-self.counts, kind="stable").astype(np.int32)

    @cached_property
    def ties(self) -> np.ndarray:
        """Per item: its place in `by_popularity`. Of equal scores, the lower place wins."""
        places = np.empty_like(self.by_popularity)
        places[self.by_popularity] = np.arange(len(places))
        return places

    @cached_property
    def popularity(self) -> np.ndarray:
        """float32 per item: the fallback's scores."""
        found = self.fetch_popularity()
        if self.new is None:
            return found
        return self.new.spread(found) * np.where(self.counts > 0, np.float32(1), np.float32(_UNPROVEN))

    @property
    def baskets(self) -> Baskets:
        return self.fetch_rows().derived(Baskets.of)

    def by_users(self, items: np.ndarray) -> Csr:
        """These items x all: the cosine of their sets of users in training."""
        return self.fetch_rows().derived(Cosines.of_users)(items)._replace(width=len(self.counts))

    @cached_property
    def reorders(self) -> Reorders:
        return Reorders.of(self.scorer, self.fetch_rows(), len(self.counts))

    def top(self, block: Queries, k: int, rules: Rules = NO_RULES) -> Lists:
        """The best k eligible items for each query."""
        if rules.repeats == "only":
            return self._reordered(block, k, rules)
        allowed = self.eligible if rules.allowed is None else rules.allowed & self.eligible
        banned, chart, fresh = self._banned(block, rules), None, None
        if rules.cart is not None:
            chart = self._cart_chart(rules.cart, allowed)
        elif self.responsive and block.changed.any():
            fresh = self._for_latest_visits(block, banned, allowed)

        def best(size: int, rows: np.ndarray | None) -> tuple[Top, np.ndarray]:
            some, barred = (block, banned) if rows is None else (block.take(rows), banned.take(rows))
            if chart is None:
                top = self._best(some, size, allowed, barred)
            else:
                top = topk.choose(
                    baskets.for_users(chart, some, self.fetch_rows().liked), size, barred, allowed, self.ties
                )
            if chart is None and len(cold := (some.matrix.lengths == 0).nonzero()[0]):
                top.columns[cold], top.scores[cold], top.lengths[cold] = -1, 0, 0
            own = top.lengths.copy()
            if (own < size).any():
                self._fill(top, some, barred, allowed)
            if fresh is not None:
                latest_visit.promote(top, own, fresh if rows is None else fresh[rows])
            return top, own

        limits = arranging.limits_of(rules, self.varied, self.fetch_rows)
        return arranging.arranged(best, min(k, len(allowed)), limits, len(allowed))

    def chosen(self, scores: Scores, k: int, banned: Csr, allowed: np.ndarray, rules: Rules, varied: bool) -> Lists:
        """Lists by these scores alone, with no fallback."""

        def best(size: int, rows: np.ndarray | None) -> tuple[Top, np.ndarray]:
            barred = banned if rows is None else banned.take(rows)
            top = topk.choose(_rows_of(scores, rows), size, barred, allowed, self.ties)
            return top, top.lengths

        limits = arranging.limits_of(rules, varied, self.fetch_rows)
        return arranging.arranged(best, min(k, len(allowed)), limits, len(allowed))

    def lists(
        self,
        queries: Callable[[np.ndarray], Queries],
        rows: np.ndarray,
        k: int,
        rules: Rules = NO_RULES,
        threads: int = 1,
        step: Callable[[int, int], None] = lambda done, total: None,
    ) -> Lists:
        """`top` for any number of queries, which are made from `rows` a block at a time."""
        if len(rows) == 1:  # finding the BLAS libraries takes longer than one list
            return self.top(queries(rows), k, rules)

        def block(ends: tuple[int, int]) -> Lists:
            step(ends[0], len(rows))
            return self.top(queries(rows[slice(*ends)]), k, rules)

        with pool.serial_blas():
            parts = pool.run(block, self.blocks(len(rows), rules.cart is not None), threads)
        return Lists(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def blocks(self, n_queries: int, dense: bool = False) -> list[tuple[int, int]]:
        size = min(max(16, 8_000_000 // len(self.counts)), 256) if dense or self.serving.dense else 512
        return pool.spans(n_queries, size) or [(0, 0)]

    @cached_property
    def _fallback(self) -> np.ndarray:
        return self.by_popularity[np.argsort(-self.popularity[self.by_popularity], kind="stable")]

    def _fill(self, top: Top, block: Queries, banned: Csr, allowed: np.ndarray) -> None:
        """Continue short lists with what is popular, first among users like the query's if nothing else is known."""
        if self.strangers is not None and len(empty := np.flatnonzero(top.lengths == 0).astype(np.int32)):
            charts = self.strangers.charts(block.take(empty).user_ids, self.popularity)
            found = topk.choose(charts, top.columns.shape[1], banned.take(empty), allowed, self.ties)
            top.columns[empty], top.scores[empty], top.lengths[empty] = found
        topk.follow(self._fallback, self.popularity, allowed, banned, top)

    def _banned(self, block: Queries, rules: Rules) -> Csr:
        repeats = self.repeats if rules.repeats is None else rules.repeats != "never"
        if rules.exclusions is not None:
            block = block.excluding(rules.exclusions.of(block))
        if block.excluded is None:
            return Csr.empty(len(block)) if repeats else block.matrix
        return block.excluded if repeats else block.matrix.union(block.excluded)

    def _reordered(self, block: Queries, k: int, rules: Rules) -> Lists:
        allowed = np.ones(len(self.counts), bool) if rules.allowed is None else rules.allowed
        return self.chosen(self.reorders.scores(block), k, self._banned(block, rules), allowed, rules, varied=False)

    def _for_latest_visits(self, block: Queries, banned: Csr, allowed: np.ndarray) -> np.ndarray | None:
        """Per query, the best few items for its latest visit alone, if that came after training; or else -1."""
        rows, visits = latest_visit.visits(block, self.fetch_rows().period[1])
        if not len(rows):
            return None
        items = np.full((len(block), len(latest_visit.PLACES)), -1, np.int32)
        barred = banned.take(rows).union(visits.matrix)
        items[rows] = self._best(visits, items.shape[1], allowed, barred).columns
        return items

    def _cart_chart(self, cart: np.ndarray, allowed: np.ndarray) -> Csr:
        """One row: how well items go with the cart, by the baskets or else by the model."""
        chart = self.baskets.with_cart(np.unique(self.stand_ins(cart).indices))
        items, scores = chart.indices, chart.data
        if self.scorer.personal:
            visit, others = latest_visit.of_items(self.fetch_rows(), cart, len(allowed)), allowed.copy()
            others[items] = False
            rest = self._best(visit, _CART_FILL, others, Csr.empty(1)).sparse(len(allowed)).indices
            below = scores.min(initial=1) / np.arange(2, len(rest) + 2)
            items, scores = np.append(items, rest), np.append(scores, below)
        return Csr.from_row(items, scores, len(allowed))

    def _best(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Top:
        return topk.choose(self._scores(block, k, allowed, banned), k, banned, allowed, self.ties)

    def _scores(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        """A scorer may be the user's own, and kernels check no bounds."""
        wanted = len(block), len(self.counts)
        scores = self.serving.score_allowed(block, k, allowed, banned) if len(block) else np.zeros(wanted, np.float32)
        shape = (scores.height, scores.width) if isinstance(scores, Csr) else getattr(scores, "shape", None)
        if not isinstance(scores, Scores) or shape not in (wanted, wanted[1:]):
            raise KonomiError(
                f"{type(self.scorer).__name__}.score gave {type(scores).__name__} of shape {shape}; "
                f"it should give a NumPy array or a Csr of users x items, here {wanted}."
            )
        return scores


def _rows_of(scores: Scores, rows: np.ndarray | None) -> Scores:
    if rows is None or (isinstance(scores, np.ndarray) and scores.ndim == 1):
        return scores
    return scores.take(rows) if isinstance(scores, Csr) else scores[rows]
