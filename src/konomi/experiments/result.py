"""What a comparison found."""

from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.evaluation.verdict import Verdict
from konomi.models import REGISTRY, Model


class Winner(str):
    """A comparison's winner as a spec. It remembers how it was measured, so that `train` ships the same thing."""

    model: Model
    options: dict[str, Any]

    @classmethod
    def of(cls, model: Model, options: dict[str, Any]) -> "Winner":
        winner = cls(model.spec)
        winner.model, winner.options = model, options
        return winner

    @property
    def ours(self) -> bool:
        """Whether the text alone would do, as it would not for a model of the user's own."""
        return all(REGISTRY.get(each.name) is type(each) for each in (self.model, *getattr(self.model, "members", ())))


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
    remarks: tuple[str, ...] = ()  # what did not go as asked; each continues a sentence that starts with the name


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
    question: Split  # the split, or the one that the given test rows resemble
    baseline: str
    protocol: list[str]  # sentences: which split and why, and where the rows went
    accounts: dict[str, int]
    runs: list[Run]
    verdict: Verdict
    models: dict[str, Model]  # by name, as tuned
    samples: list[Sample]
    items: pl.DataFrame  # the most popular items: item_id, name, rows
    item_attributes: pl.DataFrame | None  # of those
    maps: dict[str, Any]  # a model's name, or "attributes": those items x 2

    @property
    def to_train(self) -> str:
        """The verdict's pick, or where that is an outside system, the best model of ours."""
        return self.verdict.to_train or self.verdict.pick


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The outcome of `konomi.compare`. Intervals are 95% and resample users."""

    metrics: tuple[Metric, ...]  # those that were asked for
    cohorts: list[CohortResult]
    table: pl.DataFrame  # cohort, model, metric, value, low, high
    segments: pl.DataFrame  # cohort, by, segment, users, model, metric, value, low, high
    user_scores: pl.DataFrame  # cohort, model, user_id, history, and a column per metric
    data: dict[str, Any]  # the summary of the log
    settings: dict[str, Any]  # what it takes to repeat the comparison
    interrupted: bool = False  # Ctrl-C ended it, and it holds the models that had finished

    @property
    def metric(self) -> Metric:
        """The one that decides."""
        return self.metrics[0]

    @property
    def verdict(self) -> str:
        """The finding in plain sentences, a paragraph per cohort."""
        if len(self.cohorts) == 1:
            return str(self.cohorts[0].verdict)
        return "\n\n".join(f"{each.name}: {each.verdict}" for each in self.cohorts)

    @property
    def deciding(self) -> CohortResult:
        """The cohort whose verdict rests on the most users."""
        return max(self.cohorts, key=lambda each: each.verdict.users)

    @property
    def best(self) -> Winner:
        """What to hand to `konomi.train`: the deciding cohort's pick, which reads as its spec."""
        options = {name: self.settings[name] for name in ("liked", "repeats", "seed")}
        return Winner.of(self.deciding.models[self.deciding.to_train], options)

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
