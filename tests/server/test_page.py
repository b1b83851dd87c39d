"""The try-it page in real browsers, against the real server."""

import json
import os
import subprocess

import polars as pl
import pytest
from playwright.sync_api import expect
from shipped import log, trained

import konomi

NAMES = "#list .name"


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
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()


def shows(page, table):
    assert len(table)
    expect(page.locator(NAMES)).to_have_text(table["name"].to_list())


def pick(page, item):
    page.fill("#search", str(item))
    expect(page.locator("#found .id").first).to_have_text(str(item))
    page.locator("#found button").first.click()


def look_up(page, view, user):
    page.click(f"nav [value={view}]")
    page.fill("#user", str(user))
    page.press("#user", "Enter")


def shop(names, model="ease"):
    """A model of items with these names, by id."""
    ids = list(names)
    rows = pl.DataFrame({"user": [1] * len(ids) + [2], "item": [*ids, ids[0]]})
    items = pl.DataFrame({"item": ids, "name": list(names.values())})
    return konomi.train(konomi.load(rows, items=items), model, trials=0)


def test_a_visitors_picks_change_the_list_and_outlast_a_reload(visit, server):
    page, model = visit(server), trained("ease")
    shows(page, model.recommend(history=[]))
    expect(page.locator("#title")).to_have_text("A stranger's home page")
    for item in (3, 9):
        pick(page, item)
    shows(page, expected := model.recommend(history=[3, 9], explain=True))
    expect(page.locator("#list .reason").first).to_have_text(expected["reason"][0])
    page.reload()
    shows(page, expected)
    assert page.locator("#picks button").first.bounding_box()["width"] >= 32
    page.locator("#picks button").first.click()
    shows(page, model.recommend(history=[9]))
    page.click("#clear")
    shows(page, model.recommend(history=[]))


def test_stars_go_by_halves_and_only_to_a_model_that_reads_them(visit, server):
    server.serve(model := trained("item-knn"))
    page = visit(server)
    pick(page, 3)
    expect(page.locator("#picks select")).to_have_value(f"{model.info['liked']:g}")
    page.select_option("#picks select", "1.5")
    shows(page, model.recommend(history={3: 1.5}))
    expect(page.locator("#curl")).to_contain_text('"rating":1.5')
    server.serve(trained("popular"))
    expect(page.locator("#title")).to_have_text("The same for everyone")
    expect(page.locator("#picks li")).to_have_count(1)
    expect(page.locator("#picks select")).to_have_count(0)


def test_focus_stays_in_the_list_and_a_double_click_picks_one(visit, server):
    page, model = visit(server), trained("ease")
    first = model.recommend(history=[])["item_id"][0]
    page.locator("#list .item").first.press("Enter")
    shows(page, listed := model.recommend(history=[first]))
    expect(page.locator("#list .item").first).to_be_focused()
    page.locator("#list .item").first.click()
    shows(page, model.recommend(history=[first, listed["item_id"][0]]))
    page.locator("#list .item").first.dispatch_event("click", {"detail": 2})
    assert page.locator("#picks li").count() == 2


def test_a_users_history_stands_beside_their_list_reorders_and_cart(visit, server):
    server.serve(model := konomi.train(log("events"), "item-knn", trials=0, repeats=True))
    page, user = visit(server), model.user_ids[5]
    page.set_viewport_size({"width": 360, "height": 700})
    look_up(page, "user", user)
    shows(page, model.recommend(user))
    past = server.http.get("/history", params={"user": user, "k": 50}).json()["items"]
    expect(page.locator("#history .name")).to_have_text([each["name"] for each in past])
    page.click("nav [value=reorders]")
    shows(page, model.recommend(user, repeats="only"))
    page.click("nav [value=cart]")
    pick(page, 3)
    shows(page, model.recommend(user, cart=[3]))
    look_up(page, "user", "nobody")
    expect(page.locator("#total")).to_contain_text("knows nothing of this user")
    expect(page.locator("#title")).to_have_text("Popular with everyone")


def test_an_items_page_keeps_the_rules(visit, server):
    page, model = visit(server), trained("ease")
    page.click("nav [value=item]")
    pick(page, 3)
    shows(page, model.similar(3))
    page.select_option("#by", "attributes")
    shows(page, alike := model.similar(3, by="attributes"))
    page.get_by_label(f"Hide {alike['name'][0]}").click()
    page.click("#rules summary")
    page.select_option("#where [name=attribute]", "year")
    for comparison, year in [("ge", 1900), ("lt", 2020), ("ge", 1995)]:
        page.select_option("#where [name=comparison]", comparison)
        page.fill("#where input", str(year))
        page.click("#where button")
    page.click("#cap button")
    page.select_option("#diversity", "0.3")
    rules = {"where": {"year": {"lt": 2020, "ge": 1995}}, "max_per": {"genres": 2}, "diversity": 0.3}
    shows(page, model.similar(3, by="attributes", exclude=[alike["item_id"][0]], **rules))
    expect(page.locator("#curl")).to_contain_text('"where":{"year":{"lt":2020,"ge":1995}},"max_per":{"genres":2}')
    expect(page.locator("#ruled")).to_have_text("5 set")


def test_names_stay_text_and_long_ids_stay_whole(visit, lone):
    names = ["<script>document.title='x'</script>", "<img src=x>"]
    lone.serve(shop({2**60 + 1: names[0], 2**60 + 2: names[1]}))
    page = visit(lone)
    page.locator("#found button").first.click()
    expect(page.locator(NAMES)).to_have_text([names[1]])
    expect(page.locator("#list .id")).to_have_text(str(2**60 + 2))
    expect(page.locator("#list .reason")).to_have_text(f"because you had {names[0]}")
    assert page.locator("main img, main script").count() == 0


def test_a_new_model_keeps_only_the_picks_that_are_still_the_same_item(visit, lone):
    lone.serve(shop({1: "Cup", 2: "Pan", 3: "Lid", 4: "Jar"}))
    page = visit(lone)
    for item in (1, 2, 3):
        pick(page, item)
    expect(page.locator(NAMES)).to_have_text(["Jar"])
    lone.serve(shop({1: "Cup", 2: "Saw", 5: "Axe"}, "item-knn"))
    expect(page.locator("#news")).to_contain_text("Pan; Lid")
    expect(page.locator("#about")).to_contain_text("item-knn · 2 users · 3 items")
    expect(page.locator("#picks .name")).to_have_text(["Cup"])
    expect(page.locator(NAMES)).to_have_text(["Saw", "Axe"])


def test_a_slow_answer_shows_waiting_and_a_failure_leaves_no_list(visit, server):
    page, held = visit(server), []
    page.set_viewport_size({"width": 360, "height": 400})
    expect(page.locator(NAMES)).to_have_count(10)
    page.route("**/recommend?", lambda route: held.append(route))
    with page.expect_request("**/recommend?"):
        page.locator("#list .item").last.click()
    expect(page.locator("#waiting")).to_be_in_viewport()
    expect(page.locator("#answer")).to_have_css("opacity", "0.45")
    held[0].abort()
    expect(page.locator("#problem")).to_have_text("The server did not answer.")
    expect(page.locator("#problem")).to_be_in_viewport()
    expect(page.locator(NAMES)).to_have_count(0)
    page.unroute("**/recommend?")
    expect(page.locator(NAMES)).to_have_count(10)
    expect(page.locator("#problem")).to_be_empty()


def test_the_curl_line_gives_the_list_on_screen_and_holds_no_key(visit, start, tmp_path):
    key, awkward = "ひらけ ごま", """it's $(touch x) `touch y` "5\\" \u202e"""
    with start(key=key, model=shop({awkward + "!": "Cup", "b": "Pan", "c": "Lid"})) as running:
        page = visit(running)
        page.fill("#key", "まちがい")
        page.press("#key", "Enter")
        expect(page.locator("#problem")).to_have_text("That key was refused.")
        page.fill("#key", key)
        page.press("#key", "Enter")
        page.locator("#found button").first.click()
        expect(page.locator(NAMES)).to_have_text(["Pan", "Lid"])
        line, environment = page.inner_text("#curl"), {"PATH": os.environ["PATH"], "KONOMI_API_KEY": key}
        printed = subprocess.run(["sh", "-c", line], env=environment, cwd=tmp_path, capture_output=True, check=True)
    assert [each["name"] for each in json.loads(printed.stdout)["items"]] == ["Pan", "Lid"]
    assert key not in line + page.evaluate("JSON.stringify(sessionStorage)") and "\u202e" not in line
    assert not list(tmp_path.iterdir())


def test_firefox_picks_looks_up_and_follows_a_new_model(firefox, server):
    model, other = trained("ease"), trained("item-knn-2")
    firefox.goto(server.url, 360)
    firefox.expect(NAMES, (listed := model.recommend(history=[]))["name"].to_list())
    firefox.press("#list .item")
    firefox.expect(NAMES, model.recommend(history=[listed["item_id"][0]])["name"].to_list())
    firefox.press("nav [value=user]")
    firefox.press("#user", f"{(user := model.user_ids[5])}\n")
    firefox.expect(NAMES, model.recommend(user)["name"].to_list())
    server.serve(other)
    firefox.expect("#news", ["The server has a new model."])
    firefox.expect(NAMES, other.recommend(user)["name"].to_list())
    assert firefox.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not firefox.errors
