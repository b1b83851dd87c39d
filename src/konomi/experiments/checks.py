"""Checking what the user asked for before any work starts."""

from typing import Any

import numpy as np

from konomi import machine
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.evaluation import protocol
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.experiments.jobs import Bench
from konomi.io.load import load, load_test


def bench(
    data: Any, test: Any, metric: Metric, liked: float | None, repeats: bool, seed: int, threads: int | None
) -> Bench:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise KonomiError(f"seed must be a whole number from 0 to 4,294,967,295; got {seed!r}.")
    log = data if isinstance(data, Interactions) else load(data)
    if metric.is_error and log.kind != "ratings":
        raise KonomiError(f"{metric} needs ratings, and this log holds events. Use a ranking metric such as ndcg@10.")
    if liked is not None and log.kind == "events":
        raise KonomiError(
            "--liked is for ratings, and this log holds events, which all count. Leave it out, or give --kind ratings."
        )
    if liked is not None and np.float32(log.liked(liked)) > log.values.max():
        raise KonomiError(f"No rating reaches --liked {liked:g}: they run from {log.scale[0]:g} to {log.scale[1]:g}.")
    return Bench(log, None if test is None else load_test(test, log), liked, bool(repeats), machine.threads(threads))


def resolved(split: Split, bench: Bench, cohort: Cohort, seed: int) -> tuple[Split, str | None]:
    """The split that `auto` stands for and why; any other as it is."""
    if split.kind != "auto":
        return split, None
    log = cohort.of(bench.log, seed)
    return protocol.automatic(log, log.liked(bench.liked), seed)
