"""What a comparison found."""

from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from konomi.evaluation.metrics import Metric
from konomi.evaluation.verdict import Verdict
from konomi.experiments.lineup import Pick
from konomi.models import Model


@dataclass(frozen=True)
class Run:
    """One model on one cohort. Under `folds`, times and counts are sums, and the settings are the first fold's."""

    name: str  # as it was asked for
    spec: str  # with the settings that were used; it can be pasted
    cost: str
    problem: str | None = None  # why it has no scores; continues a sentence that starts with the name
    fit_seconds: float = 0.0
    rank_seconds: float = 0.0
    tune_seconds: float = 0.0
    trials: int = 0
    stopped_trials: int = 0
    failed_trials: int = 0
    fallback_users: int = 0
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    """One test user, with items by name. Each listed item comes with whether the user went on to like it."""

    user_id: Any
    history_length: int
    history: list[tuple[str, float]]  # the latest items with their values, latest first
    liked: list[str]  # some of the test items
    lists: dict[str, list[tuple[str, bool]]]


@dataclass(frozen=True, eq=False)
class CohortResult:
    name: str
    split: str
    protocol: list[str]  # sentences: which split and why, and where the rows went
    accounts: dict[str, int]
    runs: list[Run]
    verdict: Verdict
    models: dict[str, Model]  # by name, as tuned
    samples: list[Sample]
    items: pl.DataFrame  # the most popular items: item_id, name, rows
    item_attributes: pl.DataFrame | None  # of those
    maps: dict[str, Any]  # a model's name, or "attributes": those items x 2


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The outcome of `konomi.compare`. Intervals are 95% and resample users."""

    metric: Metric
    cohorts: list[CohortResult]
    table: pl.DataFrame  # cohort, model, metric, value, low, high
    segments: pl.DataFrame  # cohort, by, segment, users, model, metric, value, low, high
    user_scores: pl.DataFrame  # cohort, model, user_id, history, and a column per metric
    data: dict[str, Any]  # the summary of the log
    settings: dict[str, Any]  # what it takes to repeat the comparison
    interrupted: bool = False  # Ctrl-C ended it, and it holds the models that had finished

    @property
    def verdict(self) -> str:
        """The finding in plain sentences, a paragraph per cohort, which also names any model that gave no result."""
        paragraphs = []
        for each in self.cohorts:
            said = each.verdict.adding(*(f"No result: {run.name} {run.problem}." for run in each.runs if run.problem))
            paragraphs.append(f"{each.name}: {said}" if len(self.cohorts) > 1 else str(said))
        return "\n\n".join(paragraphs)

    @property
    def deciding(self) -> CohortResult:
        """The cohort whose verdict rests on the most users."""
        return max(self.cohorts, key=lambda each: each.verdict.users)

    @property
    def best(self) -> Pick:
        """What to hand to `konomi.train`: the deciding cohort's pick, which reads as its spec."""
        model = self.deciding.models[self.deciding.verdict.pick]
        return Pick.of(model, self.settings["liked"], self.settings["repeats"])

    def to_dict(self) -> dict[str, Any]:
        """Everything but the per-user scores and the pictures, as JSON values. It holds no user ids."""
        cohorts = [
            {
                "cohort": each.name,
                "split": each.split,
                "protocol": each.protocol,
                "accounts": each.accounts,
                "verdict": asdict(each.verdict),
                "models": [asdict(run) for run in each.runs],
            }
            for each in self.cohorts
        ]
        return {
            "metric": str(self.metric),
            "verdict": self.verdict,
            "best": str(self.best),
            "table": self.table.to_dicts(),
            "cohorts": cohorts,
            "segments": self.segments.to_dicts(),
            "data": self.data,
            "settings": self.settings,
            "interrupted": self.interrupted,
        }

    def __repr__(self) -> str:
        main = self.table.filter(pl.col("metric") == str(self.metric)).drop("metric")
        with pl.Config(tbl_rows=-1, float_precision=4, fmt_str_lengths=60, tbl_hide_dataframe_shape=True):
            return f"{self.verdict}\n\n{self.metric.title}\n{main}"

    def _repr_html_(self) -> str:
        from importlib import import_module

        # The report layer is above this one, and only a notebook comes this way.
        return import_module("konomi.report.notebook").html(self)
