"""Training rows and the held-out rows to judge by, as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.data.interactions import Interactions
from konomi.kernels.csr import Csr, merge
from konomi.models.training import Training
from konomi.recommender.prepare import compact, training

# Which test pairs count: those the user did not have yet, those they did, or both.
View = Literal["new items", "reorders", "all"]


@dataclass(frozen=True, eq=False)
class Task:
    log: Interactions  # the training rows
    train: Training
    user_ids: pl.Series  # the users who have test rows
    users: np.ndarray  # the row of each in training, or -1
    test: Csr  # those users x items. Columns past the training items are items that training never saw.
    times: np.ndarray | None  # per test entry
    test_rows: int  # before repeated pairs were merged

    @classmethod
    def of(cls, train_log: Interactions, test_log: Interactions, liked: float | None, repeats: bool) -> "Task":
        log = compact(_without_tags_on(train_log, test_log))
        test_log = compact(replace(test_log, item_attributes=None, tags=None))
        items, n_items = ids.positions(log.item_ids, test_log.item_ids), len(log.item_ids)
        items[items < 0] = n_items + np.arange(np.count_nonzero(items < 0))
        shape = len(test_log.user_ids), max(n_items, int(items.max()) + 1)
        test, times = merge(
            test_log.users, items[test_log.items], test_log.values, test_log.times, shape, log.kind == "events"
        )
        users = ids.positions(log.user_ids, test_log.user_ids)
        return cls(log, training(log, liked, repeats), test_log.user_ids, users, test, times, len(test_log))

    @cached_property
    def repeated(self) -> np.ndarray:
        """Per test entry: the user has this item in training too."""
        return self.train.matrix.find(self.users[self.test.rows], self.test.indices) >= 0

    @property
    def view(self) -> View:
        return "all" if self.train.repeats else "new items"

    def counted(self, view: View) -> np.ndarray:
        """Per test entry: it belongs to this view."""
        return np.ones_like(self.repeated) if view == "all" else self.repeated == (view == "reorders")

    def relevant(self, view: View) -> Csr:
        return self.test.where(self.counted(view) & (self.test.data >= np.float32(self.train.liked)))

    def judged(self, for_ratings: bool) -> np.ndarray:
        """Per test user: there is something to judge a model by."""
        return (self.test.where(self.counted(self.view)) if for_ratings else self.relevant(self.view)).lengths > 0

    def among(self, testers: np.ndarray) -> "Task":
        """With only these test users."""
        times = None if self.times is None else self.times[self.test.entries(testers)[1]]
        some = {
            "user_ids": self.user_ids.gather(testers),
            "users": self.users[testers],
            "test": self.test.take(testers),
        }
        return replace(self, times=times, **some)

    def accounts(self) -> dict[str, int]:
        """Where every row and user went. The first five add up to the rows that were split."""
        relevant, counted = self.relevant(self.view), int(self.counted(self.view).sum())
        has_rows = np.append(self.train.counts > 0, False)
        return {
            "training_rows": self.train.n_rows,
            "training_rows_merged": len(self.log) - self.train.n_rows,
            "test_rows": counted,
            "test_rows_merged": self.test_rows - len(self.test.data),
            "test_rows_set_aside": len(self.test.data) - counted,
            "repeated_test_rows": int(self.repeated.sum()),
            "liked_test_rows": len(relevant.data),
            "unreachable_test_rows": int((~has_rows.take(relevant.indices, mode="clip")).sum()),
            "tested_users": int((relevant.lengths > 0).sum()),
            "cold_users": int(((relevant.lengths > 0) & (self.users < 0)).sum()),
            "users_with_nothing_liked": int((relevant.lengths == 0).sum()),
            "untested_users": self.train.n_users - int((self.users >= 0).sum()),
        }

    def gap(self) -> float | None:
        """The median of the seconds from a user's last training row to their test rows."""
        users = self.users[self.test.rows]
        if self.times is None or self.train.times is None or not (users >= 0).any():
            return None
        last = np.maximum.reduceat(self.train.times, self.train.matrix.indptr[:-1])
        return float(np.median((self.times - last[users])[users >= 0])) / 1e6


def _without_tags_on(train: Interactions, test: Interactions) -> Interactions:
    """A tag that a user put on one of their test items would give that row away."""
    if train.tags is None:
        return train
    users, items = ids.positions(train.user_ids, test.user_ids), ids.positions(train.item_ids, test.item_ids)
    pairs = pl.DataFrame({"user": users[test.users], "item": items[test.items]}).filter(pl.col("user") >= 0)
    return replace(
        train,
        tags=train.tags.join(pairs.cast(train.tags.select("user", "item").schema), ["user", "item"], "anti"),
    )
