"""Lists in the log's own ids: as a table for Python and files, and as records for the server."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from konomi.data.times import NO_TIME
from konomi.recommender.catalog import Catalog
from konomi.recommender.ranker import Lists

Record = dict[str, Any]
_SOURCES = pl.Series(["model", "fallback"])


@dataclass(frozen=True, eq=False)
class Listing:
    """The answer to a request, or one piece of a long one."""

    lists: Lists
    catalog: Catalog
    fetch_user_ids: Callable[[], pl.Series]  # one per list; the server has them already
    reasons: list[list[Record]] | None = None  # per list and item, if explanations were asked for
    due: np.ndarray | None = None  # likewise, for reorders: int64 times, or NO_TIME

    def table(self) -> pl.DataFrame:
        filled = self.lists.items >= 0
        users, ranks = filled.nonzero()
        items = self.catalog.columns(self.lists.items[filled])
        columns = {"user_id": self.fetch_user_ids().gather(users), "rank": ranks + 1, "item_id": items.pop("item_id")}
        source = _SOURCES.gather((ranks >= self.lists.own[users]).view(np.uint8))
        table = pl.DataFrame(columns | {"score": self.lists.scores[filled], "source": source} | items)
        if self.due is not None:
            table = table.with_columns(due=_moments(self.due[filled]))
        if self.reasons is None:
            return table
        schema: dict[str, Any] = {"because": pl.List(self.catalog.ids.dtype), "basis": pl.String, "reason": pl.String}
        return table.hstack(pl.DataFrame([each for one in self.reasons for each in one], schema=schema))

    def records(self) -> list[Record]:
        """Per list, its `items` as the table has them, and its `source`: fallback if no item came from the model."""
        ids, names, found = self.catalog.id_list, self.catalog.name_list, []
        for at, (rows, scores, own) in enumerate(zip(*(each.tolist() for each in self.lists), strict=True)):
            items = [
                {"rank": rank, "item_id": ids[row], "score": score, "source": "model" if rank <= own else "fallback"}
                for rank, (row, score) in enumerate(zip(rows, scores, strict=True), 1)
                if row >= 0
            ]
            for item, row in zip(items, rows if names else (), strict=False):
                item["name"] = names[row]
            if self.due is not None:
                for item, due in zip(items, _moments(self.due[at]).dt.to_string("%FT%TZ"), strict=False):
                    item["due"] = due
            for item, reason in zip(items, self.reasons[at] if self.reasons else (), strict=False):
                item |= reason
            found.append({"items": items, "source": "model" if own else "fallback"})
        return found


def _moments(times: np.ndarray) -> pl.Series:
    """To the second, in UTC."""
    return pl.Series(times).replace(NO_TIME, None).cast(pl.Datetime("us", "UTC")).dt.truncate("1s")
