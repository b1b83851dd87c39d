"""Checking what the user asked for before any work starts."""

from typing import Any

import numpy as np

from konomi import machine
from konomi.data import ids
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.evaluation import protocol
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.experiments.jobs import Bench


def bench(
    data: Any, test: Any, metric: Metric, liked: float | None, repeats: bool, seed: int, threads: int | None
) -> Bench:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise KonomiError(f"seed must be a whole number from 0 to 4,294,967,295; got {seed!r}.")
    log = data if isinstance(data, Interactions) else _load(data, None)
    if metric.is_error and log.kind != "ratings":
        raise KonomiError(f"{metric} needs ratings, and this log holds events. Use a ranking metric such as ndcg@10.")
    if liked is not None and log.kind == "events":
        raise KonomiError(
            "--liked is for ratings, and this log holds events, which all count. Leave it out, or give --kind ratings."
        )
    if liked is not None and np.float32(log.liked(liked)) > log.values.max():
        raise KonomiError(f"No rating reaches --liked {liked:g}: they run from {log.scale[0]:g} to {log.scale[1]:g}.")
    if test is not None:
        test = test if isinstance(test, Interactions) else _load(test, log)
        _check_test(log, test)
    return Bench(log, test, liked, bool(repeats), machine.threads(threads))


def resolved(split: Split, bench: Bench, cohort: Cohort, seed: int) -> tuple[Split, str | None]:
    """The split that `auto` stands for and why; any other as it is."""
    if split.kind != "auto":
        return split, None
    log = cohort.of(bench.log, seed)
    return protocol.automatic(log, log.liked(bench.liked), seed)


def _load(source: Any, like: Interactions | None) -> Interactions:
    from konomi.io.load import load, load_test

    return load(source) if like is None else load_test(source, like)


def _check_test(log: Interactions, test: Interactions) -> None:
    if test.kind != log.kind:
        raise KonomiError(f"The log holds {log.kind} and the test set {test.kind}. Load both with the same kind.")
    for side, ours, theirs, rows in [
        ("user", log.user_ids, test.user_ids, test.users),
        ("item", log.item_ids, test.item_ids, test.items),
    ]:
        if not (ids.positions(ours, theirs)[rows] >= 0).any():
            raise KonomiError(
                f"The test set shares no {side} ids with the training rows: it has ids such as {theirs[0]!r}, and they "
                f"have {ours[0]!r}. Check that both are from the same log, with the same columns."
            )
