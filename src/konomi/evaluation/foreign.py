"""Systems that know users and items by other rows than a fold does: a file of lists, and a model trained elsewhere."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from konomi import text
from konomi.data import ids
from konomi.evaluation.folds import Fold
from konomi.evaluation.systems import System
from konomi.kernels import pool
from konomi.kernels.csr import Csr, group
from konomi.models import Context, Queries
from konomi.models.baselines import Popular
from konomi.recommender.histories import cells
from konomi.recommender.ranker import Lists, Ranker
from konomi.recommender.ratings import Estimator
from konomi.recommender.recommender import Recommender
from konomi.recommender.rules import Rules

_QUERIES_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class GivenLists(System):
    """Lists that were made elsewhere.

    Like a model's, they lose the items that the rules forbid, and a user who has none gets the fallback. Caps and
    diversity do not rearrange them.
    """

    table: pl.DataFrame  # user_id and item_id, each user's best first, with no pair twice

    def lists(self, fold: Fold, queries: np.ndarray, k: int, rules: Rules) -> Lists:
        given = self._by_user(fold)
        parts = [self._block(fold, given, queries[slice(*ends)], k, rules) for ends in _blocks(queries)]
        return Lists(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def knows_any(self, fold: Fold) -> bool:
        return bool((self._by_user(fold).indices >= 0).any())

    def remarks(self, fold: Fold, k: int) -> list[str]:
        given, tested = self._by_user(fold), np.unique(fold.owners[fold.judged(for_ratings=False)])
        lengths = given.lengths[tested]
        strange = self.table["item_id"].unique().sort()
        strange = strange.filter(ids.positions(fold.item_ids, strange) < 0)
        said = ["may have been made with the test rows, which cannot be checked for a file of lists"]
        if fold.replay is not None:
            said.append("gives a user the same list at each of their events")
        if missing := np.count_nonzero(lengths == 0):
            said.append(
                f"has no list for {missing:,} of {text.count(len(tested), 'tested user')}, who get the fallback"
            )
        if short := int(((lengths > 0) & (lengths < min(k, fold.train.n_items))).sum()):
            said.append(f"has fewer than {k} items for {text.count(short, 'user')}")
        if len(strange):
            said.append(f"lists {text.count(len(strange), 'item')} that the log lacks, such as {strange[0]!r}")
        return said

    def _by_user(self, fold: Fold) -> Csr:
        """test users x items, best first. An item that the log lacks is -1: it keeps its place, and is never a hit."""
        users = ids.positions(fold.user_ids, self.table["user_id"])
        items = ids.positions(fold.item_ids, self.table["item_id"])
        indptr, order = group(users, len(fold.users), np.flatnonzero(users >= 0).astype(np.int32))
        return Csr(indptr, items[order], np.zeros(len(order), np.float32), len(fold.item_ids))

    def _block(self, fold: Fold, given: Csr, queries: np.ndarray, k: int, rules: Rules) -> Lists:
        mine, block = given.take(fold.owners[queries]), fold.queries(queries)
        keep = np.ones(len(mine.data), bool)
        if rules.repeats == "never":
            keep &= block.matrix.find(mine.rows, mine.indices) < 0
        if rules.exclusions is not None:
            keep &= rules.exclusions.of(block).find(mine.rows, mine.indices) < 0
        if rules.allowed is not None:
            keep &= np.append(rules.allowed, False)[np.minimum(mine.indices, fold.train.n_items)]
        kept = mine.where(keep)
        places = np.arange(len(kept.data)) - kept.indptr[kept.rows]
        items = np.full((len(queries), k), -1, np.int32)
        items[kept.rows[places < k], places[places < k]] = kept.indices[places < k]

        if len(missing := np.flatnonzero(mine.lengths == 0)):
            nobody = replace(
                fold.train.queries.take(np.full(len(missing), -1)), fetch_ids=block.take(missing).fetch_ids
            )
            had = block.matrix.take(missing) if rules.repeats == "never" else Csr.empty(len(missing))
            filled = _fallback(fold).top(nobody.excluding(had), k, rules).items
            items[missing, : filled.shape[1]] = filled
        return Lists(items, np.zeros(items.shape, np.float32), np.minimum(kept.lengths, k))


@dataclass(frozen=True, eq=False)
class Trained(System):
    """A model that was trained on other rows than the fold's.

    It answers from the histories that it holds, and under replay from the test events so far too. Where repeats are
    forbidden, so is all that the user has in the fold, whether the model knows of it or not.
    """

    ranker: Ranker
    everyone: Queries
    user_ids: pl.Series
    item_ids: pl.Series
    scale: tuple[float, float]
    threads: int = 1

    @classmethod
    def of(cls, model: Recommender, threads: int) -> "Trained":
        histories = model.histories
        return cls(model.ranker, histories.queries, histories.ids, model.catalog.ids, histories.feedback.scale, threads)

    def lists(self, fold: Fold, queries: np.ndarray, k: int, rules: Rules) -> Lists:
        users, theirs = ids.positions(self.user_ids, fold.user_ids), ids.positions(self.item_ids, fold.item_ids)
        ours = ids.positions(fold.item_ids, self.item_ids)

        def block(rows: np.ndarray) -> Queries:
            found = self.everyone.take(users[fold.owners[rows]])
            if fold.replay is not None:
                so_far = fold.so_far(rows)
                so_far = so_far._replace(items=theirs[so_far.items])
                found = found.plus(so_far.where(so_far.items >= 0), add=fold.train.kind == "events")
            if rules.repeats != "never":
                return found
            had = fold.queries(rows).matrix
            return found.excluding(cells(had.rows, theirs[had.indices], (len(rows), len(ours))))

        lists = self.ranker.lists(block, queries, k, rules.renumbered(ours), self.threads)
        return lists._replace(items=np.append(ours, np.int32(-1))[lists.items])

    def ratings(self, fold: Fold, users: np.ndarray, items: np.ndarray, times: np.ndarray | None) -> np.ndarray | None:
        if not self.ranker.estimates:
            return None
        rows, columns = ids.positions(self.user_ids, fold.user_ids), ids.positions(self.item_ids, fold.item_ids)
        return Estimator(self.ranker, self.everyone, self.scale).ratings(
            rows[users], columns[items], times, self.threads
        )

    def knows_any(self, fold: Fold) -> bool:
        users = fold.replay is not None or (ids.positions(self.user_ids, fold.user_ids) >= 0).any()
        return bool(users and (ids.positions(self.item_ids, fold.item_ids) >= 0).any())

    def seen_test_rows(self, fold: Fold) -> int:
        """How many test rows it holds, as far as its histories tell them from training rows of the same pair."""
        test = fold.held_out
        users, items = ids.positions(self.user_ids, fold.user_ids), ids.positions(self.item_ids, fold.item_ids)
        held = self.everyone.matrix.find(users[test.users], items[test.items])
        trained = fold.train.matrix.find(fold.users[test.users], test.items)
        if test.times is None or fold.train.times is None or self.everyone.times is None:
            return int(np.count_nonzero((held >= 0) & (trained < 0)))
        latest = self.everyone.times[held]
        unexplained = (trained < 0) | (latest > fold.train.times[trained])
        return int(np.count_nonzero((held >= 0) & (latest >= test.times) & unexplained))

    def remarks(self, fold: Fold, k: int) -> list[str]:
        warm = fold.user_ids.filter(fold.users >= 0)
        users = int((ids.positions(self.user_ids, warm) < 0).sum())
        items = int((ids.positions(self.item_ids, fold.log.item_ids.filter(fold.train.counts > 0)) < 0).sum())
        if not users and not items:
            return []
        return [f"lacks {text.count(users, 'tested user')} and {text.count(items, 'item')} of the training rows"]


def _fallback(fold: Fold) -> Ranker:
    return Ranker.of(Popular(), fold.train, Popular().fit(fold.train, Context(np.random.default_rng(0))))


def _blocks(queries: np.ndarray) -> list[tuple[int, int]]:
    return pool.spans(len(queries), _QUERIES_AT_ONCE) or [(0, 0)]
