"""Reading requests' bodies, within limits of size, time and total memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from konomi.server.lanes import client_gone, unavailable
from konomi.server.schemas import MAX_BODY

MAX_SECONDS = 10.0
MAX_HELD = 8 * MAX_BODY  # bytes, of all requests that are not yet answered
_SMALL = 16_000  # bytes: these are let in regardless, so that large uploads cannot shut out lists and single events


class Uploads:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def whole(self, receive: Receive) -> AsyncIterator[tuple[bytes, Receive]]:
        """Read the body, and yield it with a `receive` that gives it in one piece."""
        body = bytearray()
        try:
            await self._read(receive, body)
            unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            yield unread[0]["body"], again
        finally:
            self._held -= len(body)
            body.clear()  # an exception's traceback would keep it

    async def _read(self, receive: Receive, body: bytearray) -> None:
        try:
            async with asyncio.timeout(MAX_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    body += (piece := message.get("body", b""))
                    self._held += len(piece)
                    if len(body) > MAX_BODY:
                        raise HTTPException(413, f"Content Too Large: a body may have {MAX_BODY:,} bytes at most.")
                    if self._held > MAX_HELD and len(body) > _SMALL:
                        raise unavailable("Too many large requests are under way.")
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise HTTPException(
                408, f"The body took over {MAX_SECONDS:g} s to come.", {"connection": "close"}
            ) from None
        raise client_gone()
