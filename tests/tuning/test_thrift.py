"""Tuning spends its work where it can change the result."""

from typing import Annotated

import made_up
import numpy as np
import pytest
from made_up import Power, runs
from numpy.testing import assert_array_equal

import konomi
from konomi.evaluation.cache import SplitCache
from konomi.evaluation.dataset import Dataset
from konomi.execution.jobs import Workspace
from konomi.models import IALS, REGISTRY, ItemKNN, Model, Popular, Search
from konomi.models.scorers.plain import Chart
from konomi.tuning import blending, scouting
from konomi.tuning.budget import Effort
from konomi.tuning.lineup import Candidate
from konomi.tuning.search import Tuned

LOG = konomi.generate(200, 80, 5000, kind="events")


def lists(workspace, fit):
    rows = workspace.cache.training(None)
    return fit.system.ranker.top(rows.queries, 10)


@pytest.mark.parametrize("model", [each for each in REGISTRY.values() if each.scoring_settings], ids=lambda m: m.name)
def test_another_recency_needs_no_new_fit_and_gives_what_one_would(model, monkeypatch):
    workspace = Workspace(SplitCache(Dataset.of(LOG)), 1)
    fresh = lists(workspace, workspace.fit(model(recency=2), None, 0))
    workspace.keep(model(), None, first := workspace.fit(model(), None, 0))
    monkeypatch.setattr(model, "fit", None)
    reused = lists(workspace, workspace.fit(model(recency=2), None, 0, step=lambda *_: None))
    assert_array_equal(reused.scores, fresh.scores)
    assert_array_equal(reused.items, fresh.items)
    assert (reused.items != lists(workspace, first).items).any()
    with pytest.raises(TypeError):
        workspace.fit(model(recency=2, min_item_count=2), None, 0)


class Contrary(Power):
    """Lists the rarest items, whatever its settings."""

    def fit(self, train, context):
        return Chart(-train.counts.astype(np.float32))


def test_on_a_large_log_a_model_far_below_a_chart_is_not_tuned_and_blended_only_if_few_are_better(monkeypatch):
    monkeypatch.setattr(scouting, "LARGE", 1000)
    tried, fit = set(), Contrary.fit
    monkeypatch.setattr(Contrary, "fit", lambda self, *given: tried.add(self.power) or fit(self, *given))
    result = konomi.compare(LOG, [Contrary, "trending", "rp3beta:k=20", "ease:l2=50", "blend"], threads=1)
    assert len(tried) == 1 and "contrary" not in runs(result)["blend"].spec
    among_the_best_two = konomi.compare(LOG, [Contrary, "trending", "rp3beta:k=20", "blend"], threads=1)
    assert len(tried) == 1 and "contrary" in runs(among_the_best_two)["blend"].spec
    konomi.compare(LOG, [Contrary, "trending", "blend"], trials=3, threads=1)
    assert len(tried) > 1


def test_a_model_that_holds_its_own_is_tuned_as_on_a_small_log(monkeypatch):
    before = runs(konomi.compare(LOG, ["rp3beta", "trending", "blend"], threads=1))
    monkeypatch.setattr(scouting, "LARGE", 1000)
    after = runs(konomi.compare(LOG, ["rp3beta", "trending", "blend"], threads=1))
    assert {name: run.spec for name, run in after.items()} == {name: run.spec for name, run in before.items()}


def test_tuning_that_adds_factors_remembers_the_best_trial_that_did_not(monkeypatch):
    class Sized(Model):
        factors: Annotated[int, Search(2, 80)] = 10

        def fit(self, train, context):  # knows as many of the popular items as it has factors
            known = train.counts >= np.sort(train.counts)[-self.factors]
            return Chart(np.where(known, train.counts, -train.counts).astype(np.float32))

    tuned, combine = [], blending.combine
    monkeypatch.setattr(blending, "combine", lambda _, found, *rest: tuned.extend(found) or combine(_, found, *rest))
    konomi.compare(LOG, [Sized, "rp3beta", "blend"], threads=1)
    by_name = {each.model.name: each for each in tuned}
    assert by_name["sized"].lighter.factors <= 10 < by_name["sized"].model.factors
    assert by_name["rp3beta"].lighter is None


def test_factors_take_part_where_neighbours_trail_even_a_chart():
    candidate, rows = Candidate("ials", IALS(), True, scouts=("item-knn",)), made_up.training(LOG)
    done = {"popular": Tuned(Popular(), 0.1), "item-knn": Tuned(ItemKNN(), 0.01)}
    assert scouting.briefed(candidate, done, rows, Effort()) == candidate
    done = done | {"item-knn": Tuned(ItemKNN(), 0.2), "next-item": Tuned(REGISTRY["next-item"](), 0.5)}
    assert scouting.briefed(candidate, done, rows, Effort()) is None
