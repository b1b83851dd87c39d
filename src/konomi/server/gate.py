"""What every request passes through: the access rules, limits on uploads, the clock, and one short cut."""

import re
import time
from collections.abc import Mapping
from urllib.parse import unquote_plus

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from konomi.server import metrics
from konomi.server.access import Access
from konomi.server.schemas import MAX_ID, MAX_K, SMALL
from konomi.server.service import Service, Size
from konomi.server.uploads import Uploads

_PLAIN_QUERY = re.compile(rb"(?:k=(\d{1,4})&)?user=([^&]{1,%d})(?:&k=(\d{1,4}))?" % MAX_ID)
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),  # lists are personal, and the model may be replaced at any time
]


class Gate:
    """Wraps the FastAPI app, and itself answers a `GET /recommend` that is plainly valid.

    Measured in CPU time, FastAPI's routing and validation add 120 µs to a list and a thread 35 µs, where scoring one
    user on 64 factors and 10,000 items takes 75 µs. Anything else, and every mistake, goes to the app.
    """

    def __init__(self, app: ASGIApp, routes: set[str], service: Service, access: Access) -> None:
        self.app, self.routes, self.service, self.access = app, routes, service, access
        self.uploads = Uploads()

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
            if refusal := self.access.refusal(scope["method"], path, dict(scope["headers"])):
                status, reason = refusal
                raise HTTPException(status, reason, {"www-authenticate": "Bearer"} if status == 401 else None)
            if scope["method"] != "GET":
                async with self.uploads.whole(receive) as read:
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
