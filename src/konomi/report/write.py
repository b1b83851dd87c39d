"""Pages and the results folder on disk. Every file says that konomi made it."""

import io
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from konomi import files
from konomi.data.summary import facts
from konomi.errors import KonomiError
from konomi.experiments.result import Result
from konomi.report import comparison, curves, item_map
from konomi.report.recipes import Recipes
from konomi.report.render import render

if TYPE_CHECKING:
    from konomi.experiments.study.result import Study
    from konomi.recommender.recommender import Recommender

REPORT, FIGURES, SCORES = "report.html", "results.json", "user-scores.parquet"
_KINDS: dict[str, files.Kind] = {REPORT: "a page", FIGURES: "figures", SCORES: "per-user scores"}


def write_report(
    result: "Result | Study",
    path: files.Where,
    *,
    show_ids: bool = False,
    recipes: Recipes | None = None,
    force: bool = False,
) -> None:
    """Write a comparison or a study as one HTML file that works offline. It holds no user ids unless `show_ids`."""
    _write_page(_report(result, show_ids, recipes), path, force)


def write_results(
    result: "Result | Study",
    folder: files.Where,
    *,
    show_ids: bool = False,
    recipes: Recipes | None = None,
    force: bool = False,
) -> Path:
    """Write the report, the figures as JSON and the per-user scores as Parquet, and return the report's path."""
    check_folder(folder, force)
    figures = json.dumps({"generator": "konomi", **result.to_dict()}, indent=2, ensure_ascii=False)
    scores = result.user_scores if show_ids else _anonymous(result.user_scores)
    _write_together(
        {
            Path(folder, REPORT): partial(_text, _report(result, show_ids, recipes)),
            Path(folder, FIGURES): partial(_text, f"{figures}\n"),
            Path(folder, SCORES): partial(_parquet, scores),
        },
        force,
    )
    return Path(folder, REPORT)


def write_map(model: "Recommender", path: files.Where, limit: int = 1000, *, force: bool = False) -> None:
    """Write a page that maps the model's `limit` most popular items, beside their attributes if it has those."""
    items, catalog = model.ranker.by_popularity[:limit], model.catalog
    title, subject = _mapper(model)
    maps = {title: model.map(limit)}
    with suppress(KonomiError):  # it has no attributes to map
        maps["true attributes"] = model.map(limit, by="attributes")
    drawing = item_map.drawing(
        [catalog.label(item) for item in items],
        model.ranker.counts[items],
        None if catalog.attributes is None else catalog.attributes[items],
        {title: table.select("x", "y").to_numpy() for title, table in maps.items()},
    )
    _write_page(render("map.html", spec=model.spec, subject=subject, drawing=drawing), path, force)


def check_folder(folder: files.Where, force: bool = False, inputs: Sequence[str | None] = ()) -> None:
    """Refuse now what could not be written later."""
    for name, kind in _KINDS.items():
        files.check(Path(folder, name), kind, force=force, inputs=inputs)


def arranged(result: "Result | Study") -> dict[str, Any]:
    """What the templates need of a result. `verb` is the command that made it."""
    if isinstance(result, Result):
        return {"verb": "compare", "result": result, **comparison.view(result)}
    if not hasattr(result, "axis_title"):
        raise KonomiError(f"A report shows what konomi.compare or konomi.study returns; got {type(result).__name__}.")
    return {"verb": "study", "result": result, **curves.view(result)}


def _mapper(model: "Recommender") -> tuple[str, str]:
    """What really places the items on this model's map: a title for the panel, and one for the page."""
    name, scorer = model.info["model"], model.ranker.scorer
    if scorer.similar(np.zeros(1, np.int32)) is None:
        return "shared users", f"The items by the users they share, since {name} does not compare items"
    if name == "blend":
        name = f"one member of {name}"
    return name, f"The items as {name} sees them"


def _report(result: "Result | Study", show_ids: bool, recipes: Recipes | None) -> str:
    values = arranged(result) | {"show_ids": show_ids, "recipes": recipes or Recipes()}
    return render(f"{values['verb']}.html", facts=facts(result.data), **values)


def _anonymous(scores: pl.DataFrame) -> pl.DataFrame:
    """With a number in place of each id, the same on all of a user's rows.

    Numbers and row order follow from the scores alone: the order of the ids would give the ids away.
    """
    marks = scores.select("user_id", mark=scores.drop("user_id").hash_rows() // 2**24)
    numbers = marks.group_by("user_id").sum().sort("mark").select("user_id").with_row_index("user", 1)
    order = [name if name != "user_id" else "user" for name in scores.columns]
    return scores.join(numbers, "user_id", maintain_order="left").select(order).sort("user", maintain_order=True)


def _write_page(page: str, path: files.Where, force: bool) -> None:
    with files.replacing(path, "a page", force=force) as scratch:
        _text(page, scratch)


def _write_together(writers: dict[Path, Callable[[Path], None]], force: bool) -> None:
    """No file takes its place until all are written."""

    def together() -> None:
        with ExitStack() as stack:
            for path, write in writers.items():
                write(stack.enter_context(files.replacing(path, _KINDS[path.name], force=force)))

    # Ctrl-C reaches only the main thread, so it cannot fall between one file's renaming and the next.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(together).result()


def _text(content: str, path: Path) -> None:
    path.write_bytes(content.encode(errors="backslashreplace"))  # a file's name need not be valid Unicode


def _parquet(table: pl.DataFrame, path: Path) -> None:
    content = io.BytesIO()  # so that a full disk is an OSError, not one of Polars' own
    table.write_parquet(content, metadata={"generator": "konomi"})
    path.write_bytes(content.getbuffer())
