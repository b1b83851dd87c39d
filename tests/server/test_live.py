"""Real servers with a store: writes, kills, and a database that goes away."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import polars as pl
import psutil
import pytest
from databases import postgres  # noqa: F401
from shipped import trained

import konomi
from konomi.server import schemas
from konomi.server.access import Access


@pytest.fixture(scope="module")
def shop(start, tmp_path_factory):
    with start("--store", path := tmp_path_factory.mktemp("store") / "events.db") as running:
        running.store = path
        yield running


def send(server, *events):
    return server.http.post("/events", json={"events": list(events)})


def listed(server, user):
    items = server.http.get(f"/recommend?user={user}").raise_for_status().json()["items"]
    return [item["item_id"] for item in items]


def history(server, user):
    return server.http.get("/history", params={"user": user, "k": 1000}).raise_for_status().json()


def expected(user=None, **options):
    return trained("ease").recommend(user, **options)["item_id"].to_list()


def test_an_event_shapes_the_next_list_and_counts_once(shop):
    first = listed(shop, 1)[0]
    event = {"user_id": 1, "item_id": first, "rating": 5, "event_id": "a", "timestamp": "2030-01-02T09:00:00+09:00"}
    assert send(shop, event).json() == {"stored": 1, "duplicates": 0}
    assert send(shop, event).json() == {"stored": 0, "duplicates": 1}
    assert listed(shop, 1) == listed(shop, "1.0") == expected(1, history={first: 5}) != expected(1)
    latest = history(shop, 1)["items"][0]
    assert (latest["item_id"], latest["rating"], latest["timestamp"]) == (first, 5, "2030-01-02T00:00:00Z")
    assert 'konomi_events_total{outcome="duplicate"} 1.0' in shop.http.get("/metrics").text


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"rating": 9}, "from 1 to 5"),
        ({"user_id": " "}, "events.1.user_id"),
        ({"item_id": "a\0"}, "events.1.item_id"),
        ({"event_id": "x" * (schemas.MAX_STORED_ID + 1)}, "500 characters"),
        ({"timestamp": "0001-01-01T00:00:00+05:00"}, "1700 to 2200"),
        ({"ratng": 5}, "events.1.ratng"),
    ],
)
def test_one_bad_event_refuses_its_whole_batch(shop, fault, words):
    good = {"user_id": "careless", "item_id": 3}
    response = send(shop, good, good | fault)
    assert response.status_code == 422 and words in response.text
    assert history(shop, "careless")["total"] == 0


def test_a_deleted_user_is_forgotten_across_a_reload_and_can_start_anew(shop):
    send(shop, {"user_id": 4, "item_id": 3})
    assert shop.http.delete("/user?user=4").json() == {"deleted_events": 1}
    assert listed(shop, 4) == listed(shop, "4.0") == expected("nobody")
    shop.serve(trained("ease"))
    assert listed(shop, 4) == expected("nobody") and history(shop, 4)["items"] == []
    send(shop, {"user_id": 4, "item_id": 5})
    assert listed(shop, 4) == expected(history=[5])


def test_an_unavailable_item_is_in_no_list_until_it_is_back(shop):
    def say(available):
        shop.http.post("/items", json={"items": [{"item_id": item, "available": available}]}).raise_for_status()

    item = listed(shop, 6)[0]
    say(False)
    assert listed(shop, 6) == expected(6, exclude=[item])
    assert shop.http.post("/recommend", json={"history": [], "only": [item]}).json()["items"] == []
    assert item not in [each["item_id"] for each in shop.http.get("/similar?item=1&k=100").json()["items"]]
    say(True)
    assert listed(shop, 6) == expected(6)


def test_items_are_added_and_changed_as_by_with_items(shop):
    items = [{"item_id": 901, "name": "Brand new", "genres": ["Noir"], "year": 2030}, {"item_id": 3, "year": 2031}]
    assert shop.http.post("/items", json={"items": items}).json() == {"stored": 2}
    refused = shop.http.post("/items", json={"items": [{"item_id": 902, "name": "x"}, {"item_id": 4, "year": "soon"}]})
    assert refused.status_code == 422 and "holds numbers" in refused.text
    assert shop.http.post("/items", json={"items": [{"item_id": 3, "*": 1}]}).status_code == 422
    shop.serve(trained("ease"))
    model = trained("ease").with_items(items)
    rules = {"history": [], "where": {"year": {"ge": 2030}}}
    found = shop.http.post("/recommend", json=rules).json()["items"]
    assert [item["item_id"] for item in found] == model.recommend(**rules)["item_id"].to_list() != []
    assert shop.http.get("/items?q=brand+new").json()["items"] == [{"item_id": 901, "name": "Brand new"}]
    assert shop.http.get("/similar?item=902").status_code == 404


def test_a_wrong_value_is_refused_also_where_its_item_comes_twice(shop):
    response = shop.http.post("/items", json={"items": [{"item_id": 3, "year": "soon"}, {"item_id": 3, "name": "A"}]})
    assert response.status_code == 422 and "holds numbers" in response.text


def test_writes_need_a_store_and_cannot_come_from_a_web_page(shop, lone):
    for method, path in [("POST", "/events"), ("POST", "/items"), ("DELETE", "/user?user=9")]:
        body = {path[1:]: []}
        refused = lone.http.request(method, path, json=body)
        assert refused.status_code == 405 and "--store" in refused.text
        for headers in ({"origin": shop.url}, {"origin": "null"}, {"sec-fetch-site": "cross-site"}):
            assert shop.http.request(method, path, json=body, headers=headers).status_code == 403
    assert (
        shop.http.post("/events", content='{"events": []}', headers={"content-type": "text/plain"}).status_code == 415
    )
    assert listed(shop, 9) == expected(9)


def test_beyond_loopback_writes_need_the_key(monkeypatch):
    def status(access, **headers):
        refusal = access.refusal("POST", "/events", {name.encode(): value.encode() for name, value in headers.items()})
        return refusal[0] if refusal else 200

    monkeypatch.setenv("KONOMI_API_KEY", "")
    assert status(Access.on("0.0.0.0", no_auth=True, has_store=True), host="localhost") == 403  # this opens no socket
    proxied = Access.on("127.0.0.1", other_names=["shop.test"], has_store=True)
    assert (status(proxied, host="localhost:8000"), status(proxied, host="shop.test")) == (200, 403)
    monkeypatch.setenv("KONOMI_API_KEY", "secret")
    keyed = Access.on("0.0.0.0", has_store=True)
    assert (status(keyed), status(keyed, authorization="Bearer secret")) == (401, 200)


def test_info_gives_the_models_age_and_its_logs_last_time(shop):
    info = shop.http.get("/info").json()
    assert info["trained_at"] == trained("ease").trained_at and 0 <= info["age_seconds"] < 86_400
    assert info["log_last_time"][:10] <= info["trained_at"][:10]


@contextmanager
def sending(servers, acknowledged):
    """A client for each server keeps sending pairs of events, each pair for a user of its own."""
    stop, numbers, sent = threading.Event(), itertools.count(), []

    def keep_sending(server):
        while not stop.is_set():
            sent.append(user := f"u{next(numbers)}")
            with suppress(httpx.TransportError):
                response = send(server, *({"user_id": user, "item_id": item} for item in (3, 4)))
                assert response.status_code in (200, 503)
                if response.status_code == 200:
                    acknowledged.append(user)
                    continue
            stop.wait(0.02)

    with ThreadPoolExecutor(len(servers)) as pool:
        clients = [pool.submit(keep_sending, server) for server in servers]
        try:
            yield sent
        finally:
            stop.set()
    for client in clients:
        client.result()


def assert_none_lost(server, sent, acknowledged):
    totals = {user: history(server, user)["total"] for user in sent}
    assert {totals[user] for user in acknowledged} == {2} and set(totals.values()) <= {0, 2}


def test_workers_share_an_sqlite_store_that_survives_kill_9(start, until, tmp_path):
    acknowledged = []
    with (
        start("--store", tmp_path / "events.db", "--workers", "2") as first,
        sending([first] * 3, acknowledged) as sent,
    ):
        until(lambda: len(acknowledged) > 50)
        for process in [first.process, *psutil.Process(first.process.pid).children()]:
            process.kill()
    with start("--store", tmp_path / "events.db") as second:
        assert_none_lost(second, sent, acknowledged)


@pytest.fixture(scope="module")
def database(postgres):  # noqa: F811
    return postgres.new_database()


@pytest.fixture(scope="module")
def east(start, database):
    with start("--store", database) as running:
        yield running


def test_two_servers_share_postgresql_through_a_crash_of_it_and_of_one(start, until, east, database, postgres):  # noqa: F811
    with start("--store", database) as west:
        for item in range(3, 9):
            send(west, {"user_id": "ann", "item_id": item}).raise_for_status()
            assert listed(east, "ann") == expected(history=range(3, item + 1))
        west.http.delete("/user?user=2").raise_for_status()
        assert listed(east, 2) == expected("nobody")

        acknowledged = []
        with sending([east, west] * 2, acknowledged) as sent:
            until(lambda: len(acknowledged) > 50)
            postgres.stop("immediate")
            try:
                until(lambda: east.http.get("/health").json()["store"] == "down")
                assert east.http.get("/health").raise_for_status().json()["status"] == "degraded"
                assert "konomi_store_up 0.0" in east.http.get("/metrics").text
                assert listed(east, 1) == expected(1) and listed(east, 2) == expected("nobody")
                assert east.http.get("/recommend?user=ann").json()["stale"]
                for refused in (send(east, {"user_id": 1, "item_id": 1}), east.http.delete("/user?user=1")):
                    assert refused.status_code == 503 and refused.headers["retry-after"]
            finally:
                postgres.start()
            enough = len(acknowledged) + 50
            until(lambda: len(acknowledged) > enough)
            west.process.kill()
    until(lambda: east.http.get("/health").json() == {"status": "ok", "model": "ease", "store": "up"})
    assert "konomi_store_up 1.0" in east.http.get("/metrics").text
    assert_none_lost(east, sent, acknowledged)
    assert "s3cret" not in east.notes.read_text() and "The store is back." in east.notes.read_text()


def test_lists_go_on_while_the_database_hangs(until, east, database, postgres):  # noqa: F811
    import psycopg

    until(lambda: east.http.get("/health").json()["status"] == "ok")
    with psycopg.connect(database) as holder:
        holder.execute("LOCK TABLE konomi_events")
        assert east.http.get("/recommend?user=1").json()["stale"] and listed(east, 1) == expected(1)
        assert east.http.get("/health").json()["store"] == "down"
    until(lambda: "stale" not in east.http.get("/recommend?user=1").json())


@pytest.mark.parametrize("where", ["shop", "east"])
def test_training_on_the_store_counts_each_event_once_and_leaves_out_deleted_users(request, tmp_path, where):
    server = request.getfixturevalue(where)
    store = server.store if where == "shop" else request.getfixturevalue("database")
    rows = [(user, item, 3 + (user + item) % 3, 1_700_000_000 + item) for user in range(70, 80) for item in range(1, 6)]
    pl.DataFrame(rows, ["customer", "sku", "stars", "at"], orient="row").write_csv(log := tmp_path / "orders.csv")
    columns = {"user_column": "customer", "item_column": "sku", "rating_column": "stars", "time_column": "at"}
    send(server, {"user_id": 70, "item_id": 8}, {"user_id": 71, "item_id": 8}).raise_for_status()
    server.http.delete("/user?user=71").raise_for_status()

    model = konomi.train(konomi.load([log, store], **columns), "item-knn", trials=0)
    assert "71" not in model.user_ids.cast(pl.String)
    send(server, {"user_id": 70, "item_id": 4}).raise_for_status()
    server.serve(model)
    try:
        assert [str(each["item_id"]) for each in history(server, 70)["items"]] == list("4854321")
    finally:
        server.serve(trained("ease"))
