"""The pages in a real browser."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import konomi
from konomi.report import item_map
from konomi.report.render import render
from konomi.report.write import write_map

SECTIONS = ["verdict", "accuracy", "winner", "table", "cost", "segments", "samples", "map", "data", "protocol"]
PAINTED = "canvas => canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)"


@pytest.fixture
def visit(browser, tmp_path):
    """Open a result's report, or a page. It must log nothing, load nothing, run no name and fit its screen."""
    pages, troubles = [], []

    def opened(what, width=1100):
        path = what
        if hasattr(what, "verdict"):
            konomi.write_report(what, path := tmp_path / "report.html")
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return page

    yield opened
    for page in pages:
        assert page.evaluate("window.hacked") is None
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.close()
    assert not troubles


def sections(page):
    return page.locator("section").evaluate_all("all => all.map(each => each.id)")


@pytest.mark.parametrize("width", [1100, 360])
def test_every_section_is_drawn_in_order(visit, result, width):
    page = visit(result, width)
    assert sections(page) == SECTIONS
    for cohort in result.cohorts:
        assert str(cohort.verdict) in page.inner_text("#verdict")
    assert "mf:learning_rate=9 diverged" in page.inner_text("#verdict")
    assert page.locator("#accuracy .whisker:visible").count() == page.locator("#cost .dot:visible").count() == 6
    assert page.locator("#segments .bar:visible").count() > 30
    assert [canvas.evaluate(PAINTED) for canvas in page.locator("canvas").all()] == [True] * 6
    assert page.locator("#accuracy .track").first.bounding_box()["width"] > width / 3


def test_the_first_screen_has_the_question_and_one_figure_for_a_model(visit, log):
    result = konomi.compare(log, ["ease"], split="time:0.6", trials=0)
    page, best = visit(result), result.cohorts[0].verdict.pick
    assert result.cohorts[0].accounts["cold_users"]
    figure = f"{result.table.filter(model=best, metric='ndcg@10')['value'].item():.3f}"
    assert page.inner_text("#accuracy .pick .value") == page.inner_text("#table .pick .main") == figure
    assert f"nDCG@10 {figure} " in page.inner_text("#verdict")
    assert page.inner_text(".eyebrow") == "What will users take on later visits? (time:0.6)"


def test_a_blend_shows_its_members_and_features_but_no_map(visit, log):
    result = konomi.compare(log, ["ease", "item-knn", "blend"], split="random:0.2", trials=0)
    run = next(each for each in result.cohorts[0].runs if each.name == "blend")
    run.facts.update(features={"<img src=x>": 0.6, "item's trend": 0.3}, trees=40)  # this log is too small for trees
    page = visit(result, 360)
    members = result.cohorts[0].models["blend"].members
    assert page.locator(".members dt").all_inner_texts() == [each.name for each in members] != []
    assert page.locator("#winner .line").all_inner_texts() == ["<img src=x>\n60%", "item's trend\n30%"]
    assert sorted(page.locator("#map figcaption").all_inner_texts()) == ["ease", "item-knn", "true attributes"]


def test_an_outside_system_is_met_user_by_user_and_not_timed(visit, log, tmp_path):
    konomi.train(log, "popular").recommend().select("user_id", "item_id", "rank").write_csv(tmp_path / "today.csv")
    result = konomi.compare(log, ["ease", theirs := f"lists:file={tmp_path}/today.csv"], split="random:0.2", trials=0)
    page = visit(result, 360)
    both = result.user_scores.pivot("model", index="user_id", values="ndcg@10")
    better, worse = (both["ease"] > both[theirs]).sum(), (both["ease"] < both[theirs]).sum()
    assert f"ease does better for {better} users, worse for {worse}," in page.inner_text("#outside")
    assert "today.csv" in page.locator("#accuracy .name").all_inner_texts()
    assert sorted(page.locator("#cost .name").all_inner_texts()) == ["ease", "popular"]


def test_rules_cost_what_a_comparison_without_them_shows(visit, log):
    options = {"models": ["ease"], "split": "random:0.2", "trials": 0}
    free, ruled = konomi.compare(log, **options), konomi.compare(log, where={"price": 1}, **options)
    before, after = (each.table.filter(model="ease", metric="ndcg@10")["value"].item() for each in (free, ruled))
    cells = visit(ruled, 360).locator("#rules tr", has_text="ease").locator("td").all_inner_texts()
    assert [float(each.rstrip("%")) for each in cells[:2]] == pytest.approx([before, after], abs=5e-4)
    assert cells[2] == f"{after / before - 1:+.1%}" and after < before


@pytest.mark.parametrize("program", ["chromium", "firefox"])
def test_print_holds_what_is_folded_and_what_scrolls(request, poppler, result, tmp_path, program):
    konomi.write_report(result, path := tmp_path / "report.html")
    if program == "firefox":
        (tab := request.getfixturevalue("firefox")).goto(path.as_uri())
    else:
        (tab := request.getfixturevalue("browser").new_page(color_scheme="dark")).goto(path.as_uri())
    pdf = tab.pdf()
    printed = poppler("pdftotext", pdf, "-layout", "-", "-").decode().replace("\N{LATIN SMALL LIGATURE FI}", "fi")
    assert printed.count("User C") == printed.count("Time to fit and rank") == 2
    assert len(re.findall(r"Model +nDCG@10 .* gini +fit +rank", printed)) == 2
    assert "the time to train once" in printed
    pixels = poppler("pdftoppm", pdf, "-r", "20", "-l", "1", "-gray")[100:]
    assert np.median(np.frombuffer(pixels, np.uint8)) > 230


def test_firefox_draws_the_report_and_searches_the_map(firefox, result, tmp_path):
    konomi.write_report(result, path := tmp_path / "report.html")
    firefox.goto(path.as_uri(), 360)
    firefox.press(".map input", "みゅうつー")
    assert firefox.texts(".map output")[0] == "12 of 60 items"
    assert firefox.evaluate(f"[...document.querySelectorAll('canvas')].map({PAINTED})") == [True] * 6
    assert firefox.evaluate("document.documentElement.scrollWidth <= innerWidth && !window.hacked")
    assert not firefox.errors


def test_the_map_names_every_found_item_and_keys_every_colour(visit, tmp_path):
    shelves = [f"{'Home > Kitchen > ' * 4}{each}" for each in ("Cups", "Cups", "Pans", "Pans", "Lids")]
    attributes = pl.DataFrame({"shelf": shelves, "price": [1.0, 2.0, 3.0, 4.0, 1_234_567.5]})
    names, level = [f"item {at}" for at in range(5)], np.column_stack([np.arange(5), np.zeros(5)])
    drawing = item_map.drawing(names, np.ones(5), attributes, {"level": level})
    (path := tmp_path / "map.html").write_text(render("map.html", spec="", subject="", drawing=drawing), "utf-8")
    page = visit(path)
    assert [each[-5:] for each in page.locator(".key").all_inner_texts()] == [" Cups", " Pans", "other"]
    page.select_option("select", "price")
    assert page.locator(".key").last.inner_text() == "highest 1,234,567.5"
    page.evaluate("window.lines = {}; CanvasRenderingContext2D.prototype.fillText = (name, x, y) => lines[name] = y; 0")
    page.fill("input", "item")
    lines = page.evaluate("lines")
    assert sorted(lines) == names and np.diff(sorted(lines.values())).min() >= 12


def test_bars_are_as_long_as_their_scores(visit, result):
    bars = visit(result).locator("#accuracy .bar").all()
    table = result.table.filter(metric="ndcg@10")
    scores = [table.filter(cohort=each.name)["value"].sort(descending=True) for each in result.cohorts]
    widths = np.array([bar.bounding_box()["width"] for bar in bars]) / pl.concat(scores).to_numpy()
    assert widths == pytest.approx(widths[0], rel=0.005)


def test_names_are_shown_as_they_were_written(visit, result, awkward):
    page = visit(result)
    assert awkward[1] in page.title()
    for name in awkward[:4]:
        assert name in page.inner_text("#samples")
    assert page.locator("#map option").first.inner_text() == awkward[2]
    assert awkward[0] in page.locator("#map .legend").first.inner_text()


def test_the_map_finds_items_and_names_them_on_hover(visit, result, awkward):
    first = visit(result).locator(".map").first
    for typed in ("ﾐｭｳﾂｰ", "みゅうつー", "LÖNGlong"):
        first.locator("input").fill(typed)
        assert first.locator("output").inner_text() == "12 of 60 items"
    canvas, cohort = first.locator("canvas").last, result.cohorts[0]
    points = first.locator("script").evaluate("data => JSON.parse(data.textContent).points.at(-1)")
    for name in (f"{at:02} {each}" for at, each in enumerate(awkward[:4])):
        first.locator("input").fill(name)
        (x, y), span = points[cohort.items["name"].index_of(name)], canvas.bounding_box()["width"] - 20
        canvas.hover(position={"x": 10 + x * span / 1000, "y": 10 + (1000 - y) * span / 1000})
        assert first.get_by_role("tooltip").inner_text().splitlines()[0] == name


def test_the_map_is_coloured_by_the_chosen_attribute(visit, result, awkward):
    first = visit(result).locator(".map").first
    first.get_by_role("button", name=awkward[0]).click()
    assert first.locator("output").inner_text() == "20 of 60 items"
    pictures = set()
    for attribute in ("price", "training rows"):
        first.locator("select").select_option(attribute)
        pictures.add(first.locator("canvas").first.evaluate("canvas => canvas.toDataURL()"))
    assert len(pictures) == 2
    assert first.locator("option").count() == 3  # the blank column colours nothing


def test_errors_are_dots_with_the_lowest_first(visit, log):
    result = konomi.compare(log, ["mf", "top-rated"], metric="rmse", split="folds:2", trials=0)
    page = visit(result, 360)
    places = [dot.bounding_box()["x"] for dot in page.locator("#accuracy .dot").all()]
    assert len(places) == 3 and places == sorted(places)
    assert "RMSE, lower is better" in page.inner_text("#accuracy")


def test_bare_events_report_repeats_apart(visit):
    rng = np.random.default_rng(0)
    events = pl.DataFrame({"user": rng.integers(60, size=1500), "item": rng.zipf(1.3, 1500) % 40, "time": range(1500)})
    result = konomi.compare(events, ["buy-again"], split="time:0.2", repeats=True, trials=0)
    page = visit(result)
    assert "repeats" in sections(page) and "map" not in sections(page)
    scores = result.segments.filter(by="repeats")["value"]
    assert sorted(page.locator("#repeats td").all_inner_texts()) == sorted(f"{each:.3f}" for each in scores)
    assert "On repeats alone" in page.inner_text("#repeats")
    assert "reorder" not in page.inner_text("body").lower()
    assert "alone" not in page.inner_text("#verdict")


def test_too_few_users_are_not_given_a_winner(visit):
    tiny = pl.DataFrame({"user": [1, 1, 2, 2, 2], "item": [1, 2, 1, 2, 3], "time": range(5)})
    page = visit(konomi.compare(tiny, ["ease"], split="leave-one-out", trials=0))
    assert page.inner_text("#verdict h2") == "Too few users to tell"
    assert "popular, the safe choice until there are more users" in page.inner_text("#verdict")


def test_twenty_long_specs_stay_apart_on_a_phone(visit, log):
    specs = [f"item-knn:similarity=cosine,shrinkage=5,min_item_count=2,k={k}" for k in range(10, 30)]
    page = visit(konomi.compare(log, specs, split="random:0.2"), 360)
    assert len(set(page.locator("#accuracy .name").all_inner_texts())) == 21
    tops = sorted(label.bounding_box()["y"] for label in page.locator("#cost .name").all())
    assert len(tops) == 21 and np.diff(tops).min() > 19


@pytest.mark.parametrize("steps", [{}, {0.25: "cosine", 0.5: "jaccard", 1.0: "bm25"}])
def test_a_study_has_a_curve_and_a_band_per_model(visit, study, steps):
    table = study.table.with_columns(pl.col("x").replace_strict(steps)) if steps else study.table
    page = visit(replace(study, table=table), 360)
    assert study.verdict in page.inner_text("#verdict")
    assert page.locator(".curve:visible").count() == page.locator(".band:visible").count() == 2
    assert page.locator(".ticks span").all_inner_texts() == (list(steps.values()) or ["25%", "50%", "100%"])


def test_a_curve_breaks_where_there_is_no_result(visit, study):
    scored = (pl.col("x") != 0.5) | (pl.col("model") == "popular")
    table = study.table.with_columns(pl.when(scored).then(pl.col("value", "low", "high")))
    page = visit(replace(study, table=table, other_metrics={"recall@5": study.table}))
    first = page.locator(".plot").first
    assert sorted(len(each.get_attribute("points").split()) for each in first.locator(".curve").all()) == [1, 1, 3]
    assert page.inner_text("#table").count("no result") == 1
    assert "recall@5, higher is better" in page.locator(".plot").last.inner_text()
    assert "5 or more" in page.inner_text("#accuracy")


def test_a_model_is_not_credited_with_a_map_that_it_did_not_make(visit, log, tmp_path):
    write_map(konomi.train(log, "popular"), tmp_path / "map.html")
    page = visit(tmp_path / "map.html")
    assert page.locator("figcaption").all_inner_texts() == ["shared users", "true attributes"]
    assert "popular does not compare items" in page.title()


@pytest.mark.parametrize("panels", [["ease", "true attributes"], ["ease"]])
def test_map_draws_a_saved_model(visit, run, log, tmp_path, panels):
    bare = replace(log, item_names=None, item_attributes=None)
    konomi.train(log if len(panels) == 2 else bare, "ease", trials=0).save("model.konomi")
    assert run("map", "model.konomi", "--out", "map.html", "--limit", "50")[0] == 0
    page = visit(tmp_path / "map.html", 360)
    assert page.locator("figcaption").all_inner_texts() == panels
    assert all(canvas.evaluate(PAINTED) for canvas in page.locator("canvas").all())
    assert page.inner_text("output") == "50 items"
    assert "example.org" not in page.content()


def test_a_notebook_shows_results_without_disturbing_its_page(visit, result, study, tmp_path):
    styles = "all => all.map(each => [...getComputedStyle(each)].map(key => getComputedStyle(each)[key]).join())"
    host = "<figure class='bars'><i class='bar pick'>a</i><small class='note'>b</small></figure>"
    seen = []
    for name, cells in {"empty": "", "full": result._repr_html_() + study._repr_html_()}.items():
        path = tmp_path / f"{name}.html"
        path.write_text(f"<!doctype html><meta charset=utf-8><div id=host>{host}</div>{cells}", encoding="utf-8")
        page = visit(path)
        seen.append(page.locator("#host *").evaluate_all(styles))
    assert seen[0] == seen[1]
    assert page.locator("script").count() == 0
    assert page.locator(".konomi .bar:visible").count() == 6
    assert page.locator(".konomi .band:visible").count() == 2
