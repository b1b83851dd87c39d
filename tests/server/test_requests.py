import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import httpx
import polars as pl
import pytest
from shipped import every_model, log, trained

import konomi
from konomi.server import schemas
from konomi.server.access import Access
from konomi.server.answers import Answers
from konomi.server.app import application


def same(served, table):
    expected = table.drop("user_id", strict=False).to_dicts()
    assert served and served == [row | {"score": pytest.approx(row["score"], rel=1e-5, abs=1e-6)} for row in expected]


@every_model
def test_answers_equal_the_librarys(lone, name):
    lone.serve(model := trained(name))
    filters = {
        "only": list(range(1, 25)),
        "exclude": ["2"],
        "where": {"genres": ["Action", "Animation"]},
        "explain": True,
    }

    def post(path, **body):
        return lone.http.post(path, json=body).raise_for_status().json()

    for user, source in [(1, "model"), ("nobody", "fallback")]:
        answer = lone.http.get("/recommend", params={"user": user, "k": 40}).json()
        same(answer["items"], model.recommend(user, 40))
        assert answer["source"] == source
    same(post("/recommend", user=2, **filters)["items"], model.recommend(2, **filters))
    same(post("/recommend", history={"3": 5, "9": 2})["items"], model.recommend(history={3: 5, 9: 2}))
    fresh = post("/recommend", user="2", history=[9, {"item_id": "3", "rating": 1}], explain=True)
    same(fresh["items"], model.recommend(2, history={9: None, 3: 1}, explain=True))
    lists = post("/recommend/batch", users=[3, "nobody", 1], **filters)["lists"]
    assert [each["user_id"] for each in lists] == [3, "nobody", 1]
    same([item for each in lists for item in each["items"]], model.recommend([3, "nobody", 1], **filters))
    same(lone.http.get("/similar?item=3&k=4").json()["items"], model.similar(3, 4))
    if model.info["estimates_ratings"]:
        times = [datetime(2020, 1, 1), None, datetime(2024, 5, 1)]
        pairs = pl.DataFrame({"user_id": [2, 999, 1], "item_id": [5, 5, 3], "timestamp": times})
        for asked in (pairs.drop("timestamp"), pairs):
            ratings = post("/predict", pairs=asked.cast(pl.String).to_dicts())["ratings"]
            assert ratings == pytest.approx(model.predict(asked)["rating"].to_list())


@pytest.mark.parametrize(
    "options",
    [
        {"cart": [3, "4"], "explain": True},
        {"repeats": "allow"},
        {"repeats": True, "diversity": 0.7},
        {"where": {"year": {"ge": 1990, "ne": [2001]}}},
        {"max_per": {"genres": 1}},
        {"exclude": [5, {"user_id": 2, "item_id": 6}, {"user_id": "nobody", "item_id": "1"}]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_every_rule_has_the_librarys_name_and_effect(server, options):
    model, users = trained("ease"), [2, 3, "nobody"]
    assert not model.recommend(users, 30, **options).equals(model.recommend(users, 30))
    one = server.http.post("/recommend", json={"user": 2, "k": 30, **options}).raise_for_status().json()
    same(one["items"], model.recommend(2, 30, **options))
    many = server.http.post("/recommend/batch", json={"users": users, "k": 30, **options}).raise_for_status().json()
    same([item for each in many["lists"] for item in each["items"]], model.recommend(users, 30, **options))


def test_a_cart_needs_no_user_and_reorders_say_when_they_are_due(server):
    model = trained("ease")
    same(server.http.post("/recommend", json={"cart": [3]}).json()["items"], model.recommend(cart=[3]))
    same(server.http.get("/recommend?cart=3&cart=4").json()["items"], model.recommend(cart=[3, 4]))
    same(server.http.get("/recommend?user=2&cart=3&cart=4").json()["items"], model.recommend(2, cart=[3, 4]))
    reorders = server.http.get("/recommend?user=2&repeats=only").json()["items"]
    assert [item["item_id"] for item in reorders] == model.recommend(2, repeats="only")["item_id"].to_list()
    assert "due" in reorders[0]


def test_a_list_for_nobody_is_a_strangers(server):
    for response in (server.http.get("/recommend"), server.http.post("/recommend", json={})):
        same(response.json()["items"], trained("ease").recommend(history=[]))
    parameters = server.http.get("/openapi.json").json()["paths"]["/recommend"]["get"]["parameters"]
    assert [each["required"] for each in parameters if each["name"] == "user"] == [False]


def test_a_batch_takes_many_users_events(server):
    history = [
        {"user_id": 2, "item_id": 9, "rating": 4.5},
        {"user_id": "new", "item_id": "3", "timestamp": "2030-01-01T09:00:00+09:00"},
        {"user_id": "2", "item_id": 4, "timestamp": 1_900_000_000},
    ]
    lists = server.http.post("/recommend/batch", json={"history": history}).raise_for_status().json()["lists"]
    assert [str(each["user_id"]) for each in lists] == ["2", "new"]
    same(lists[0]["items"], trained("ease").recommend(2, history=[(9, 4.5), 4]))
    same(lists[1]["items"], trained("ease").recommend(history=[3]))
    for odd in ([], [{"user_id": 1, "item_id": 1}, {"user_id": 2**70, "item_id": "x"}]):
        assert len(server.http.post("/recommend/batch", json={"history": odd}).json()["lists"]) == len(odd)


@pytest.mark.parametrize("by", ["model", "attributes", "together"])
def test_similar_items_take_the_rules(lone, by):
    lone.serve(model := konomi.train(replace(log(), sessions=log().users), "ease", trials=0))
    rules = {"only": list(range(1, 25)), "exclude": [2, 4], "diversity": 0.5}
    same(
        lone.http.get("/similar", params={"item": 9, "by": by, **rules}).json()["items"],
        model.similar(9, by=by, **rules),
    )
    rules |= {"where": {"year": {"gt": 1950}}, "max_per": {"genres": 2}}
    same(
        lone.http.post("/similar", json={"item": 9, "by": by, **rules}).json()["items"],
        model.similar(9, by=by, **rules),
    )


def test_a_filter_that_matches_nothing_is_remarked_on(server):
    answer = server.http.post("/recommend", json={"user": 1, "where": {"genres": "Akshun"}}).json()
    assert answer["items"] == [] and "No item has genres" in answer["remarks"][0]


def test_search_puts_an_exact_id_first(server):
    assert server.http.get("/items?q=2&k=1").json()["items"][0]["item_id"] == 2


@pytest.mark.parametrize(("name", "personal", "uses_ratings"), [("mf", True, True), ("popular", False, False)])
def test_info_says_what_the_model_reads(name, personal, uses_ratings):
    info = Answers.warmed(trained(name)).info_now()
    assert (info["personal"], info["uses_ratings"]) == (personal, uses_ratings)
    assert info["attributes"] == {"genres": "text", "year": "number"}


def test_the_short_cut_and_the_route_read_odd_ids_alike(lone):
    users = ["a/b", "a b+c", "好み", "50%", "x&k=1", "007", "7", "<script>"]
    rows = pl.DataFrame(
        [(user, users[at - step]) for at, user in enumerate(users) for step in (1, 2)], ["user", "item"], orient="row"
    )
    lone.serve(model := konomi.train(rows, "ease", trials=0))
    for user in users:
        short, routed = (lone.http.get("/recommend", params={"user": user} | more) for more in ({}, {"explain": False}))
        assert short.content == routed.content and short.headers["content-type"] == "application/json"
        same(short.json()["items"], model.recommend(user))


def test_unknown_items_are_named_in_the_answer(server):
    answer = server.http.post("/recommend", json={"history": [3, "lost"], "exclude": [999]}).json()
    assert answer["skipped"] == ["lost", 999] and answer["source"] == "model"


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/recommend?usr=1", None, 422, "usr: "),
        ("/recommend?user=1&k=0", None, 422, "k: "),
        ("/recommend?user=1&k=1001", None, 422, "1000"),
        ("/recommend?user=1&exclude=3", None, 422, "exclude: "),
        ("/recommend?user=1&k=101&explain=true", None, 422, "100 at most"),
        ("/similar?item=nothing", None, 404, "knows no item"),
        ("/recommend", {"user": 1.5}, 422, "user: "),
        ("/recommend", {"user": "x" * 1001}, 422, "1000 characters"),
        ("/recommend", {"user": 1, "exlude": [2]}, 422, "exlude: "),
        ("/recommend", dict.fromkeys(map(str, range(99)), 5), 422, "the keys are "),
        ("/recommend", {"history": {"3": 9}}, 422, "from 1 to 5"),
        ("/recommend", {"history": [{"item_id": 3, "rating": "x"}]}, 422, "history.0.rating: "),
        ("/recommend", {"history": [1] * (schemas.MAX_HISTORY + 1)}, 422, "10000"),
        ("/recommend", {"user": 1, "where": {"genre": "Drama"}}, 422, "Did you mean genres"),
        ("/recommend/batch", {"users": [1] * (schemas.MAX_USERS + 1)}, 422, "1000"),
        ("/recommend/batch", {"users": [1] * 101, "k": 1000}, 422, "100,000"),
        ("/recommend/batch", {"history": [{"user_id": n, "item_id": 1} for n in range(1001)]}, 422, "1,000 users"),
        ("/recommend", {"user": 1, "where": {"year": {"under": 3}}}, 422, "lt, le, gt, ge"),
        ("/recommend", {"user": 1, "max_per": {"genres": 0}}, 422, "max_per.genres: "),
        ("/recommend", {"user": 1, "diversity": 0.5, "k": 101}, 422, "100 at most"),
        ("/recommend", {"user": 1, "repeats": "sometimes"}, 422, "repeats: Input should be 'never'"),
        ("/recommend", {"user": 1, "exclude": [{"item": 3}]}, 422, "exclude.0.item"),
        ("/recommend", {"cart": [1] * (schemas.MAX_CART + 1)}, 422, "1000"),
        ("/predict", {"pairs": []}, 422, "estimates no ratings"),
        ("/recommend", b"{", 422, "JSON"),
        ("/recommend", b'{"history": {"3": NaN}}', 422, "finite"),
        ("/recommend", b'{"user": "\\ud800"}', 422, "unicode"),
        ("/recommend", b'{"user": 1, "\\ud800": 1}', 422, "unicode"),
        ("/recommend", b"\xff\xfe\xfd", 400, "body"),
        ("/recommend", b"[" * 200_000, 400, "body"),
        ("/recommend", b" " * (schemas.MAX_BODY + 1), 413, "Large"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_request_gets_its_cause(server, path, body, status, words):
    sent = {"content": body} if isinstance(body, bytes) else {"json": body}
    method = "GET" if body is None else "POST"
    response = server.http.request(method, path, headers={"content-type": "application/json"}, **sent)
    assert response.status_code == status and words in response.text


def test_a_body_must_say_that_it_is_json_and_is_limited_when_streamed(server):
    assert server.http.post("/recommend", content=b'{"user": 1}').status_code == 415
    stream = (b" " * 100_000 for _ in range(41))
    assert (
        server.http.post("/recommend", content=stream, headers={"content-type": "application/json"}).status_code == 413
    )


def test_generated_requests_find_no_server_error(start, tmp_path):
    checks = "not_a_server_error,response_schema_conformance"
    with start("--store", tmp_path / "events.db", model=trained("mf")) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--checks", checks]
        command += ["--phases", "fuzzing", "--max-examples", "20", "--seed", "0", "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "generated" in done.stdout, done.stdout


def test_metrics_count_requests_and_hold_nothing_that_was_asked(server):
    def fallbacks():
        return float(server.http.get("/metrics").text.split('konomi_lists_total{source="fallback"} ')[1].split()[0])

    before = fallbacks()
    server.http.get("/recommend?user=secret"), server.http.get("/secret")
    text = server.http.get("/metrics").text
    assert fallbacks() == before + 1 and "secret" not in text + server.notes.read_text()
    assert 'konomi_request_seconds_count{route="/recommend",status="200"}' in text


@pytest.mark.parametrize(("path", "body"), [("/recommend?user=1", None), ("/recommend/batch", {"users": [1]})])
def test_slow_work_does_not_hold_up_health(monkeypatch, path, body):
    answers, working, finish = (
        replace(Answers.warmed(trained("ease")), quick=False),
        threading.Event(),
        threading.Event(),
    )
    kind = type(answers.model.ranker.scorer)
    score = kind.score
    monkeypatch.setattr(kind, "score", lambda *given: (working.set(), finish.wait(10), score(*given))[2])
    app = application(SimpleNamespace(current=answers), Access(None, None))

    async def both():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
            slow = asyncio.create_task(http.request("POST" if body else "GET", path, json=body))
            await asyncio.to_thread(working.wait, 10)
            assert (await http.get("/health")).json() == {"status": "ok", "model": "ease"} and not slow.done()
            finish.set()
            assert (await slow).status_code == 200

    # On a thread, since Playwright keeps an event loop running on this one.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, both()).result()
