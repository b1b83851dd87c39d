import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from shipped import trained

from konomi import KonomiError
from konomi.server.access import Access


@pytest.fixture(params=["server", "team"])
def either(request):
    return request.getfixturevalue(request.param)


def ask(running, user):
    """A list by one of three ways in, each on a connection of its own so that every worker is met."""
    http, closing = running.http, {"connection": "close"}
    if user % 3 == 0:
        answer = http.get(f"/recommend?user={user}", headers=closing).raise_for_status().json()
    elif user % 3 == 1:
        answer = http.post("/recommend", json={"user": user}, headers=closing).raise_for_status().json()
    else:
        answer = (
            http.post("/recommend/batch", json={"users": [user]}, headers=closing).raise_for_status().json()["lists"][0]
        )
    return [item["item_id"] for item in answer["items"]]


def test_concurrent_answers_equal_serial_ones_across_a_reload(either, tmp_path):
    users, replaced = range(1, 13), threading.Event()
    old, new = ([trained(name).recommend(user)["item_id"].to_list() for user in users] for name in ("ease", "ials"))
    assert [ask(either, user) for user in users] == old != new

    def keep_asking():
        for _ in range(1000):
            found = [ask(either, user) for user in users]
            assert all(each in pair for each, *pair in zip(found, old, new, strict=True))
            if replaced.wait(0.05) and found == new:
                return
        pytest.fail("the new model never came")

    trained("ials").save(tmp_path / "new.konomi")
    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(keep_asking) for _ in range(4)]
        assert either.after(lambda: shutil.copyfile(tmp_path / "new.konomi", either.file)).startswith("Reloaded")
        replaced.set()
        for asker in askers:
            asker.result()


def test_a_bad_or_missing_file_leaves_the_model_in_service(either):
    before = either.http.get("/recommend?user=1").json()
    told = either.after(lambda: either.file.write_bytes(either.file.read_bytes()[:-100]))
    assert told.startswith("Keeping") and f"{either.file} is damaged" in told
    assert either.after(either.file.unlink).startswith("Keeping")
    assert either.http.get("/recommend?user=1").json() == before
    assert 'konomi_reloads_total{outcome="refused"} 2.0' in either.http.get("/metrics").text
    either.serve(trained("ease"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads each process's memory map")
def test_workers_map_one_private_copy_and_never_write_to_it(team):
    team.http.get("/health")
    [folder] = team.file.parent.glob("konomi-*")
    assert folder.stat().st_mode & 0o077 == 0 and len(list(folder.glob("*.konomi"))) == 1
    maps = [
        each
        for child in psutil.Process(team.process.pid).children()
        for each in child.memory_maps()
        if each.path.startswith(str(folder)) and not each.path.endswith(".db")
    ]
    assert maps and all(each.anonymous == 0 for each in maps)


def test_workers_close_a_connection_now_and_then_so_that_they_share_the_load(team, lone):
    for running, closes in ((team, True), (lone, False)):
        said = [running.http.get("/health").headers.get("connection") for _ in range(100)]
        assert ("close" in said) == closes
        assert said.count("close") < 5


@pytest.mark.parametrize(
    "body", [{"user": 3, "k": 4, "exclude": [1]}, {"history": [5, 8]}, {"user": 3, "where": {"no": 1}}, {"k": 0}, [1]]
)
def test_the_short_cut_answers_a_posted_list_as_the_routes_do(server, body):
    short = server.http.post("/recommend", json=body)
    routed = server.http.post("/recommend", json=body, headers={"content-type": "application/json; charset=utf-8"})
    assert (short.status_code, short.json()) == (routed.status_code, routed.json())


def test_a_key_guards_all_but_health_and_the_page(team):
    with httpx.Client(base_url=team.url, trust_env=False, timeout=120) as http:
        for path in ["/recommend?user=1", "/recommend/batch", "/similar?item=3", "/items", "/info", "/metrics"]:
            assert http.get(path).status_code == 401
            assert http.get(path, headers={"authorization": "Bearer open"}).status_code == 401
        assert http.get("/recommend?user=1", headers={"x-api-key": "open sesame"}).status_code == 200
        assert http.get("/health").status_code == http.get("/").status_code == 200


def test_other_sites_cannot_read_from_loopback(server, team):
    for host, status in [("shop.test", 421), ("localhost.shop.test:80", 421), ("LOCALHOST:1", 200), ("[::1]", 200)]:
        assert server.http.get("/recommend?user=1", headers={"host": host}).status_code == status
    assert team.http.get("/recommend?user=1", headers={"host": "shop.test:443"}).status_code == 200
    headers = server.http.get("/recommend?user=1", headers={"origin": "null"}).headers
    assert not [name for name in headers if name.startswith("access-control")]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "shop.test"])
def test_beyond_loopback_takes_a_key_or_an_explicit_opt_out(monkeypatch, host):
    monkeypatch.setenv("KONOMI_API_KEY", " ")
    with pytest.raises(KonomiError, match="KONOMI_API_KEY"):
        Access.on(host)  # the rule alone: this opens no socket
    assert Access.on(host, no_auth=True).refusal("GET", "/info", {b"host": b"shop.test"}) is None
    monkeypatch.setenv("KONOMI_API_KEY", "secret")
    assert Access.on(host).refusal("GET", "/info", {})[0] == 401


def test_a_port_in_use_is_one_message(lone):
    command = [sys.executable, "-m", "konomi", "serve", lone.file, "--port", lone.url.rpartition(":")[2]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and done.stderr.startswith("konomi: Cannot listen") and done.stderr.count("\n") == 1
