"""Shedding load, and what is left when the server ends."""

import asyncio
import json
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from starlette.exceptions import HTTPException

from konomi.server import lanes, uploads


def in_a_loop(test):
    with ThreadPoolExecutor() as pool:  # Playwright keeps an event loop running on the main thread
        pool.submit(asyncio.run, test()).result()


async def status(request):
    try:
        await request
    except HTTPException as refusal:
        assert refusal.status_code != 503 or refusal.headers == {"retry-after": "1"}
        return refusal.status_code
    return 200


async def stays():
    await asyncio.Event().wait()


async def leaves():
    return {"type": "http.disconnect"}


def test_work_is_dropped_when_its_client_goes_the_queue_is_full_or_the_wait_is_long(monkeypatch):
    async def test():
        lane, finish, done = lanes.Lane(threads=1, places=1), threading.Event(), []

        def ask(client, name):
            return asyncio.create_task(status(lane.run(client, lambda: done.append(name))))

        running = asyncio.create_task(status(lane.run(stays, lambda: finish.wait(60))))
        assert await ask(leaves, "gone") == 499
        monkeypatch.setattr(lanes, "MAX_WAIT_SECONDS", 0.01)
        assert await ask(stays, "late") == 503
        monkeypatch.setattr(lanes, "MAX_WAIT_SECONDS", 60)
        waiting = ask(stays, "waited")
        assert await ask(stays, "no place") == 503
        finish.set()
        assert (await running, await waiting, done) == (200, 200, ["waited"])

    in_a_loop(test)


def test_stalled_uploads_hold_bounded_memory_for_a_bounded_time(monkeypatch):
    monkeypatch.setattr(uploads, "MAX_SECONDS", 0.05)

    async def test():
        reader = uploads.Uploads()

        async def upload(size, stall):
            pieces = [{"type": "http.request", "body": bytes(size), "more_body": stall}]

            async def receive():
                return pieces.pop() if pieces else await stays()

            async with reader.whole(receive) as (_, read):
                assert len((await read())["body"]) == size

        stalled = [upload(uploads.MAX_HELD // 10, True) for _ in range(30)]
        assert await asyncio.gather(*map(status, [*stalled, upload(100, False)])) == [408] * 10 + [503] * 20 + [200]
        assert await status(upload(uploads.MAX_BODY, False)) == 200

    in_a_loop(test)


def test_sigterm_answers_every_request_that_is_under_way(start):
    with start() as server:
        body = json.dumps({"users": list(range(1000)), "k": 100}).encode()
        connections = [server.connection() for _ in range(60)]
        for connection in connections:
            connection.request("POST", "/recommend/batch", body, {"content-type": "application/json"})
        server.http.get("/health")  # by now the loop has met them all
        server.process.terminate()
        answers = [connection.getresponse() for connection in connections]
        assert {answer.status for answer in answers if answer.read()} in ({200}, {200, 503})
        assert server.process.wait(60) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the copy has a name")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGHUP"])
def test_workers_end_with_their_parent_and_leave_nothing(start, until, name):
    if name == "SIGHUP" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        pytest.skip("the tests run under nohup")
    with start("--workers", "2") as server:
        server.http.get("/health")
        children = psutil.Process(server.process.pid).children()
        [folder] = server.file.parent.glob("konomi-*")
        assert all(path.is_symlink() for path in folder.glob("*.konomi"))
        os.kill(server.process.pid, getattr(signal, name))
        until(lambda: not any(map(is_running, children)))
        server.process.wait(60)
        assert not folder.exists()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
