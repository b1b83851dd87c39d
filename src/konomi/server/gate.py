"""What every request passes through: the access rules, the clock, and a short cut for the commonest one."""

import asyncio
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote_plus

from pydantic_core import to_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from konomi import machine
from konomi.server import metrics
from konomi.server.access import Access
from konomi.server.answers import Answer, Answers
from konomi.server.schemas import MAX_ID, MAX_K
from konomi.server.watch import Watch

_PLAIN_QUERY = re.compile(rb"(?:k=(\d{1,4})&)?user=([^&]{1,%d})(?:&k=(\d{1,4}))?" % MAX_ID)
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),  # lists are personal, and the model may be replaced at any time
]


class Lanes:
    """Threads for the work that would hold up the event loop. Bulk has a lane apart, so one list never waits for it."""

    def __init__(self) -> None:
        self._single, self._bulk = ThreadPoolExecutor(machine.threads() + 1), ThreadPoolExecutor(machine.threads())

    async def run(self, work: Callable[..., Answer], *arguments: Any, bulk: bool = False) -> bytes:
        lane = self._bulk if bulk else self._single
        return await asyncio.get_running_loop().run_in_executor(lane, lambda: encoded(work(*arguments)))


def encoded(answer: Answer) -> bytes:
    """An answer as JSON, with its lists counted."""
    for each in answer.get("lists", (answer,)):
        if "source" in each:
            metrics.lists[each["source"]].inc()
    return to_json(answer, inf_nan_mode="null")


class Gate:
    """Wraps the FastAPI app, whose routing and validation cost about as much as scoring one user.

    So a `GET /recommend` that is plainly valid is answered here. Anything else, and every mistake, goes to the app.
    """

    def __init__(self, app: ASGIApp, routes: set[str], models: Watch[Answers], lanes: Lanes, access: Access) -> None:
        self.app, self.routes, self.models, self.lanes, self.access = app, routes, models, lanes, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, path, status = time.perf_counter(), scope["path"], 500

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        try:
            if refusal := self.access.refusal(path, dict(scope["headers"])):
                await _json(reply, refusal[0], to_json({"detail": refusal[1]}))
            elif path == "/recommend" and scope["method"] == "GET" and (asked := _plain(scope["query_string"])):
                answers = self.models.current
                body = (
                    encoded(answers.for_user(*asked))
                    if answers.quick
                    else await self.lanes.run(answers.for_user, *asked)
                )
                await _json(reply, 200, body)
            else:
                await self.app(scope, receive, reply)
        finally:
            metrics.seconds(path if path in self.routes else "other", status).observe(time.perf_counter() - started)


def _plain(query: bytes) -> tuple[str, int] | None:
    """The user and k, if the query holds those alone and they are within the limits."""
    if found := _PLAIN_QUERY.fullmatch(query):
        first, user, last = found.groups()
        if 1 <= (k := int(last or first or 10)) <= MAX_K:
            return unquote_plus(user.decode("latin-1")), k
    return None


async def _json(send: Send, status: int, body: bytes) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
