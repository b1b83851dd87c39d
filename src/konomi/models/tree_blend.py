"""A blend with a learned second stage."""

from typing import Any

import numpy as np
from pydantic import PrivateAttr

from konomi.kernels import pool, scratch
from konomi.kernels.csr import Csr
from konomi.models import signals
from konomi.models.base import Model
from konomi.models.blend import Blend
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer
from konomi.models.scorers.ensemble import Opinion
from konomi.models.scorers.forest import Forest
from konomi.models.scorers.reranker import Reranker, views
from konomi.models.training import Context, Training

_SAMPLE = 300  # users, whose best scores set each member's scale


class TreeBlend(Blend):
    """A blend whose members put forward candidates, which trees then rank. Tuning makes one; no spec can hold it.

    Its spec names the members alone, so pasting it learns the trees afresh for those members.
    """

    name = "blend"

    _votes: tuple[float, ...] = PrivateAttr()
    _forest: Forest = PrivateAttr(default_factory=Forest.blank)
    _facts: dict[str, Any] = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, members: tuple[Model, ...], votes: tuple[float, ...]) -> "TreeBlend":
        """With no trees yet. `votes` is each member's say in choosing the candidates."""
        blend = cls(members=members)
        blend._votes = votes
        return blend

    def with_forest(self, forest: Forest, **facts: Any) -> "TreeBlend":
        blend = self.model_copy()
        blend._forest, blend._facts = forest, facts
        return blend

    @property
    def learned(self) -> bool:
        return True

    def fit(self, train: Training, context: Context) -> Reranker:
        members = self.fit_members(train, context)
        return Reranker(
            members,
            np.array(self._votes, np.float32),
            _usual_bests([scorer for _, scorer in views(members)], train),
            train.derived(signals.item_features),
            train.repeats,
            float(train.period[1]) if train.timeline else None,
            train.day,
            *self._forest,
            facts=self._facts,
        )


def _usual_bests(scorers: list[Scorer], train: Training) -> np.ndarray:
    """Per scorer, the size of a typical user's best score. Most grow or shrink with the log; this takes that out."""
    users = np.unique(np.linspace(0, train.n_users - 1, _SAMPLE).astype(np.int32))
    blocks = [train.queries.take(users[slice(*ends)]) for ends in pool.spans(len(users), _SAMPLE // 10)]
    allowed, ties = scratch.everything(train.n_items), scratch.counting(train.n_items)

    def best(scorer: Scorer, block: Queries) -> np.ndarray:
        banned = Csr.empty(len(block)) if train.repeats else block.matrix
        return np.abs(Opinion(scorer, block).best(1, allowed, banned, ties).scores)

    bests = [np.concatenate([best(scorer, block) for block in blocks]) for scorer in scorers]
    return np.array([np.exp(np.log(best[best > 0]).mean()) if best.any() else 1 for best in bests], np.float32)
