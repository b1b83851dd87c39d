"""What every request passes through: the access rules, limits on uploads, the clock, and one short cut."""

import itertools
import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Self
from urllib.parse import unquote_plus

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from konomi.errors import KonomiError
from konomi.server import metrics
from konomi.server.access import Access
from konomi.server.answers import Answers
from konomi.server.schemas import MAX_ID, MAX_K, SMALL, OneList
from konomi.server.service import Service, Size
from konomi.server.uploads import Uploads

_PLAIN_QUERY = re.compile(rb"(?:k=(\d{1,4})&)?user=([^&]{1,%d})(?:&k=(\d{1,4}))?" % MAX_ID)
_POSTED_LIST = "POST", "/recommend", b"application/json"
_SHORT_BODY = 4000  # bytes; a longer one is seldom small, and would be parsed twice
_ANSWERS_PER_HANGUP = 40  # enough to share out twenty connections in a few seconds, at 1,000 requests a second
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),  # lists are personal, and the model may be replaced at any time
]


class Gate:
    """Wraps the FastAPI app, and itself answers a `/recommend` that is plainly valid.

    Measured in CPU time, FastAPI's routing and validation add 120 µs to a list and a thread 35 µs, where scoring one
    user on 64 factors and 10,000 items takes 75 µs. Anything else, and every mistake, goes to the app.
    """

    def __init__(self, app: ASGIApp, routes: set[str], service: Service, access: Access) -> None:
        self.app, self.routes, self.service, self.access = app, routes, service, access
        self.uploads = Uploads()
        self.hangs_up: Iterator[bool] = itertools.repeat(False)

    def among_workers(self) -> Self:
        """Whichever worker wakes first takes all of a client's pooled connections. Closing one now and then has the
        client open another, which goes to a worker that is idle.
        """
        self.hangs_up = itertools.cycle([False] * (_ANSWERS_PER_HANGUP - 1) + [True])
        return self

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, path, status = time.perf_counter(), scope["path"], 500

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
                if next(self.hangs_up):
                    message["headers"].append((b"connection", b"close"))
            await send(message)

        try:
            headers = dict(scope["headers"])
            if refusal := self.access.refusal(scope["method"], path, headers):
                status, reason = refusal
                raise HTTPException(status, reason, {"www-authenticate": "Bearer"} if status == 401 else None)
            if scope["method"] != "GET":
                async with self.uploads.whole(receive) as (body, read):
                    is_list = (scope["method"], path, headers.get(b"content-type")) == _POSTED_LIST
                    if is_list and (answer := await self._posted(body, receive)):
                        await _json(reply, 200, answer)
                    else:
                        await self.app(scope, read, reply)
            elif path == "/recommend" and (asked := _plain(scope["query_string"])):
                user, k = asked
                size: Size = "small" if k <= SMALL else "single"
                body = await self.service.answer(receive, lambda answers: answers.for_user(user, k), [user], size)
                await _json(reply, 200, body)
            else:
                await self.app(scope, receive, reply)
        except HTTPException as refused:
            await _json(reply, refused.status_code, to_json({"detail": refused.detail}), refused.headers)
        finally:
            metrics.seconds(path if path in self.routes else "other", status).observe(time.perf_counter() - started)

    async def _posted(self, body: bytes, receive: Receive) -> bytes | None:
        """The answer to a small request for one list, unless it holds a mistake."""
        if len(body) > _SHORT_BODY:
            return None
        with suppress(ValueError, RecursionError, KonomiError):
            if (asked := OneList.model_validate(json.loads(body))).is_small:
                work = partial(Answers.one_list, asked=asked)
                return await self.service.answer(receive, work, asked.user_ids, "small")
        return None


def _plain(query: bytes) -> tuple[str, int] | None:
    """The user and k, if the query holds those alone and they are within the limits."""
    if found := _PLAIN_QUERY.fullmatch(query):
        first, user, last = found.groups()
        if 1 <= (k := int(last or first or 10)) <= MAX_K:
            return unquote_plus(user.decode("latin-1")), k
    return None


async def _json(send: Send, status: int, body: bytes, more: Mapping[str, str] | None = None) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if more:
        headers += [(name.encode(), value.encode()) for name, value in more.items()]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
