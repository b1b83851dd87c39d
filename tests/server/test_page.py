import polars as pl
import pytest
from playwright.sync_api import expect
from shipped import trained

import konomi


@pytest.fixture
def visit(browser):
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    expect.set_options(timeout=30_000)

    def opened(running):
        page.goto(running.url)
        return page

    yield opened
    assert all(url.startswith(page.url) for url in requests) and not errors
    page.close()


def test_picking_items_changes_the_list_and_its_reasons(visit, server):
    page, model = visit(server), trained("ease")
    shown = page.locator("#list .name")
    expect(shown).to_have_text(model.recommend(history=[])["name"].to_list())
    for item in (3, 9):
        page.fill("#search", name := model.catalog.label(model.catalog.row(item)))
        expect(page.locator("#found .name")).to_have_text([name])
        page.click("#found button")
    expected = model.recommend(history={3: 5, 9: 5}, explain=True)
    expect(shown).to_have_text(expected["name"].to_list())
    expect(page.locator("#list .reason").first).to_have_text(expected["reason"][0])
    page.locator("#picks select").first.select_option("1")
    expect(page.locator("#list")).to_contain_text("because you rated")
    page.locator("#picks button").first.click()
    expect(shown).to_have_text(model.recommend(history={9: 5})["name"].to_list())
    page.click("#clear")
    expect(page.locator("#title")).to_have_text("Popular with everyone")


def test_names_stay_text_and_long_ids_stay_whole(visit, lone):
    ids, names = [2**60 + 1, 2**60 + 2], ["<script>document.title='x'</script>", "<img src=x>"]
    rows = pl.DataFrame({"user": [1, 1, 2], "item": [*ids, ids[0]]})
    lone.serve(konomi.train(konomi.load(rows, items=pl.DataFrame({"item": ids, "name": names})), "ease", trials=0))
    page = visit(lone)
    page.locator("#found button").first.click()
    expect(page.locator("#list .name")).to_have_text([names[1]])
    expect(page.locator("#list .reason")).to_have_text(f"because you had {names[0]}")
    assert page.locator("main img, main script").count() == 0


def test_the_page_asks_for_the_key(visit, team):
    page = visit(team)
    page.fill("#key", "wrong")
    page.press("#key", "Enter")
    expect(page.locator("#problem")).to_have_text("That key was refused.")
    page.fill("#key", "open sesame")
    page.press("#key", "Enter")
    expect(page.locator("#list li")).to_have_count(10)
