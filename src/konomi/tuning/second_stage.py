"""Learning a blend's trees from the validation queries."""

import os
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from konomi.evaluation.evaluate import Hits, UserMetric, queries_to_list
from konomi.evaluation.folds import Fold
from konomi.evaluation.metrics import Metric
from konomi.evaluation.systems import rules_for
from konomi.execution.jobs import Workspace
from konomi.kernels import noise, pool, topk
from konomi.kernels.csr import Csr
from konomi.kernels.trees import LEAVES
from konomi.models.next_item import NextItem
from konomi.models.scorers.forest import Forest
from konomi.models.scorers.reranker import RANKED, Reranker
from konomi.models.tree_blend import TreeBlend
from konomi.tuning.search import Tuned, gain
from konomi.tuning.validation import Validation

FEWEST_QUERIES = 1500  # with fewer, trees learn the noise
_MOST_QUERIES = 40_000
_MOST_ROWS = 1_300_000  # candidates that the trees learn from, which bounds their time and memory
_SKETCH_QUERIES, _SKETCH_ROWS = 10_000, 500_000
_ROWS_PER_THREAD = 200_000  # with fewer, threads mostly wait for each other
_SECOND_VOTE = 0.3  # at least, so that the candidates never come from one member alone
_QUIET_VOTE = 0.1  # a member with less is not worth a pass over the catalogue, and only scores the candidates
# Order seen sharply, which one tuned model has to blur: the very next item, what follows, and what goes before.
_ANGLES = NextItem(lag=0.3, back=0, recency=1), NextItem(lag=3, back=0), NextItem(lag=3, back=100)


class Examples(NamedTuple):
    """Queries' candidates, laid end to end."""

    queries: np.ndarray
    candidates: Csr  # a row for each of `queries`, holding 1 where the item is relevant and otherwise 0
    features: np.ndarray  # candidates x features

    @classmethod
    def joined(cls, parts: "Sequence[Examples]") -> "Examples":
        queries, candidates, features = zip(*parts, strict=True)
        return cls(np.concatenate(queries), Csr.stack(list(candidates)), np.concatenate(features))

    def where(self, keep: np.ndarray) -> "Examples":
        """Only the candidates that `keep` marks, and the queries that have any."""
        kept = self.candidates.where(keep)
        filled = np.flatnonzero(kept.lengths)
        return Examples(self.queries[filled], kept.take(filled), self.features[keep])


def untrained(tuned: list[Tuned], angles: bool, quiet: Container[str] = ()) -> TreeBlend:
    """The blend of these models, best first. A member's say in the candidates follows its validation score, and one
    that is named in `quiet` has none.
    """
    best = tuned[0].gain or 1
    members, votes = [each.model.pinned() for each in tuned], [((each.gain or 0) / best) ** 2 for each in tuned]
    votes[1:2] = [max(vote, _SECOND_VOTE) for vote in votes[1:2]]
    votes = [0 if each.name in quiet else vote for each, vote in zip(members, votes, strict=True)]
    if angles and any(isinstance(each, NextItem) for each in members):
        members, votes = [*members, *_ANGLES], [*votes, *[0] * len(_ANGLES)]
    return TreeBlend.of(tuple(members), tuple(round(vote, 2) if vote >= _QUIET_VOTE else 0 for vote in votes))


def learn(validation: Validation, blend: TreeBlend, workspace: Workspace) -> Tuned:
    """The blend with its trees. Its gain is on the queries that the members were tuned on, from trees that did not
    see those queries' users.
    """
    judged, fold = validation.fold(workspace), validation.fold(workspace, _MOST_QUERIES)
    names, lessons, trials = _examples(validation, blend, workspace, fold, judged, _MOST_ROWS)
    scores, _ = _held_out(validation, workspace.threads, fold, judged, lessons, trials)
    forest, importances = _boosted(lessons, validation, workspace.threads)
    learned = blend.with_forest(forest, trees=len(forest.leaves), features=_shares(names, importances))
    return Tuned(learned, gain(scores, validation.metric), scores=scores)


def sketch(validation: Validation, blend: TreeBlend, workspace: Workspace) -> tuple[UserMetric, dict[str, float]]:
    """How a quick version of the blend does, on enough queries to tell two apart; and the features' shares in it."""
    fold = validation.fold(workspace, _SKETCH_QUERIES)
    names, lessons, trials = _examples(validation, blend, workspace, fold, fold, _SKETCH_ROWS)
    scores, importances = _held_out(validation, workspace.threads, fold, fold, lessons, trials)
    return scores, _shares(names, importances)


def _held_out(
    validation: Validation, threads: int, fold: Fold, judged: Fold, lessons: Examples, trials: Sequence[Examples]
) -> tuple[UserMetric, np.ndarray]:
    """The judged users' scores from trees that did not see them, and each feature's part in those trees."""
    queries = np.concatenate([each.queries for each in trials])
    candidates = Csr.stack([each.candidates for each in trials])
    is_judged = np.bincount(fold.owners[queries], minlength=len(fold.users)) > 0
    # Where the judged users are much of all there is, each half of them is judged by trees that saw the other.
    halves = 1 if is_judged[fold.owners[lessons.queries]].mean() < 0.3 else 2
    sums, importances = np.zeros(len(candidates.data), np.float32), np.zeros(lessons.features.shape[1])
    for half in range(halves):
        held = is_judged & (np.arange(len(is_judged)) % halves == half)
        theirs = held[fold.owners[lessons.queries]][lessons.candidates.rows]
        forest, parts = _boosted(lessons.where(~theirs), validation, threads, haste=2)
        asked, importances = held[fold.owners[queries]][candidates.rows], importances + parts
        sums[asked] = np.concatenate([forest.predict(each.features.T) for each in trials])[asked]
    return _scores(judged, candidates.holding(sums), validation.metric), importances


def _examples(
    validation: Validation, blend: TreeBlend, workspace: Workspace, fold: Fold, judged: Fold, most_rows: int
) -> tuple[list[str], Examples, Sequence[Examples]]:
    """The features' names; what to learn from, which is the queries with a relevant candidate; and all candidates of
    the judged queries, in pieces, since joining them would take their memory twice.
    """
    system, seed = workspace.fit(blend, validation.key, validation.key.seed).system, validation.key.seed
    ranker, relevant, queries = system.ranker, fold.relevant(fold.view), queries_to_list(fold, fold.view)
    scorer, repeats = ranker.scorer, rules_for(fold, fold.view).repeats != "never"
    assert isinstance(scorer, Reranker)

    def block(ends: tuple[int, int]) -> tuple[Examples, Examples]:
        system.step(ends[0], len(queries))
        mine = queries[slice(*ends)]
        asked = fold.queries(mine)
        ranked, _, features = scorer.shortlist(
            asked, 1, ranker.eligible, Csr.empty(len(mine)) if repeats else asked.matrix
        )
        hits = relevant.find(mine[ranked.rows], ranked.indices) >= 0
        found, wanted = Examples(mine, ranked.holding(hits), features.T), judged.asked[mine]
        trials = Examples(
            mine[wanted], found.candidates.take(np.flatnonzero(wanted)), found.features[wanted[ranked.rows]]
        )
        # Fewer wrong answers per query cost less accuracy than fewer queries would.
        drawn = noise.uniform(seed, mine[ranked.rows], ranked.indices) < most_rows / (RANKED * len(queries))
        return found.where((hits | drawn) & (ranked.row_sums(hits) > 0)[ranked.rows]), trials

    lessons, trials = zip(*pool.run(block, ranker.blocks(len(queries)), system.threads), strict=True)
    names = scorer.feature_names([member.name for member in blend.members])
    return names, Examples.joined(lessons), trials


def _boosted(lessons: Examples, validation: Validation, threads: int, haste: int = 1) -> tuple[Forest, np.ndarray]:
    """LambdaMART (Burges 2010), with as many trees as the examples can bear; and each feature's part in their gain.

    With `haste`, there are that many times fewer trees and their steps are as much longer, which ranks nearly as well.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # on a busy machine, spinning threads make it ten times slower
    import lightgbm

    n_hits = int(lessons.candidates.data.sum())
    settings: dict[str, Any] = {
        "objective": "lambdarank",
        "lambdarank_truncation_level": max(2 * validation.metric.k, 20),
        "num_leaves": int(np.clip(n_hits // 400, 8, LEAVES)),
        "learning_rate": 0.07 * haste,
        "extra_trees": True,  # thresholds drawn at random fit the noise less
        "min_data_in_leaf": 200,
        "lambda_l2": 20,
        "feature_fraction": 0.35,
        "max_bin": 63,
        "use_missing": False,
        "deterministic": True,  # with the next, the same trees at any thread count
        "force_col_wise": True,
        "num_threads": min(threads, len(lessons.features) // _ROWS_PER_THREAD + 1),
        "seed": validation.key.seed % 2**31,
        "verbosity": -1,
    }
    if not n_hits:
        return Forest.blank(), np.zeros(lessons.features.shape[1])
    data = lightgbm.Dataset(
        lessons.features, lessons.candidates.data, group=lessons.candidates.lengths, params=settings
    )
    booster = lightgbm.train(settings, data, int(np.clip(3 * n_hits**0.5, 80, 300)) // haste)
    roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    return Forest.of(roots), booster.feature_importance("gain")


def _scores(fold: Fold, sums: Csr, metric: Metric) -> UserMetric:
    everything, ties = np.ones(sums.width, bool), np.arange(sums.width, dtype=np.int32)
    lists = topk.choose(sums, min(metric.k, sums.width), Csr.empty(sums.height), everything, ties)
    return Hits.of(fold, fold.view, lists.columns).metric(metric)


def _shares(names: list[str], importances: np.ndarray) -> dict[str, float]:
    """Those with at least a hundredth of the gain, largest first."""
    totals: Counter[str] = Counter()
    for name, importance in zip(names, importances / max(importances.sum(), 1e-12), strict=True):
        totals[name] += importance
    return {name: round(float(share), 2) for name, share in totals.most_common() if share >= 0.01}
