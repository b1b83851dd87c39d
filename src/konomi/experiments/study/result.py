"""What a study found."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from konomi.evaluation.metrics import Metric


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The outcome of `konomi.study`. Bands are 95%, and allow for both the users judged and the samples drawn."""

    axis: str  # history, users, share, or a setting such as ease.l2
    axis_title: str
    metric: Metric
    table: pl.DataFrame  # x, model, value, low, high. x is text for a setting that is not a number.
    verdict: str
    protocol: list[str]
    user_scores: pl.DataFrame  # x, model, user_id, and the metric as the mean over the samples that judged the user
    data: dict[str, Any]  # the summary of the log
    settings: dict[str, Any]  # what it takes to repeat the study
    other_metrics: dict[str, pl.DataFrame]  # a table like `table` for each metric after the first

    def to_dict(self) -> dict[str, Any]:
        """Everything but the per-user scores, as JSON values. It holds no user ids."""
        plain = {key: value for key, value in vars(self).items() if key != "user_scores"}
        others = {name: table.to_dicts() for name, table in self.other_metrics.items()}
        return plain | {"metric": str(self.metric), "table": self.table.to_dicts(), "other_metrics": others}

    def __repr__(self) -> str:
        tables = {self.metric: self.table} | {Metric.parse(name): each for name, each in self.other_metrics.items()}
        with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=4, tbl_hide_dataframe_shape=True):
            shown = [
                f"{metric.title}\n{each.pivot('x', index='model', values='value')}" for metric, each in tables.items()
            ]
        return "\n\n".join([self.verdict, *shown])
