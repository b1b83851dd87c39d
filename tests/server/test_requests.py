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
from shipped import every_model, trained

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
        ("/recommend", None, 422, "user: Field required"),
        ("/recommend?user=1&k=0", None, 422, "k: "),
        ("/recommend?user=1&k=1001", None, 422, "1000"),
        ("/recommend?user=1&exclude=3", None, 422, "exclude: "),
        ("/recommend?user=1&k=101&explain=true", None, 422, "100 at most"),
        ("/similar?item=nothing", None, 404, "knows no item"),
        ("/recommend", {}, 422, "a user, a history or both"),
        ("/recommend", {"user": 1.5}, 422, "user: "),
        ("/recommend", {"user": "x" * 1001}, 422, "1000 characters"),
        ("/recommend", {"user": 1, "exlude": [2]}, 422, "exlude: "),
        ("/recommend", dict.fromkeys(map(str, range(99)), 5), 422, "the keys are k, "),
        ("/recommend", {"history": {"3": 9}}, 422, "from 1 to 5"),
        ("/recommend", {"history": [{"item_id": 3, "rating": "x"}]}, 422, "history.0.rating: "),
        ("/recommend", {"history": [1] * (schemas.MAX_HISTORY + 1)}, 422, "10000"),
        ("/recommend", {"user": 1, "where": {"genre": "Drama"}}, 422, "Did you mean genres"),
        ("/recommend/batch", {"users": [1] * (schemas.MAX_USERS + 1)}, 422, "1000"),
        ("/recommend/batch", {"users": [1] * 101, "k": 1000}, 422, "100,000"),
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


def test_generated_requests_find_no_server_error(lone, tmp_path):
    lone.serve(trained("mf"))
    checks = "not_a_server_error,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{lone.url}/openapi.json", "--checks", checks]
    command += ["--phases", "fuzzing", "--max-examples", "25", "--seed", "0", "--suppress-health-check", "all"]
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
