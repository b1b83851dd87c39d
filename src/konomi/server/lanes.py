"""Threads for the work that would hold up the event loop, and the limits on waiting for one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.types import Receive

from konomi import machine

Done = TypeVar("Done")
MAX_WAIT_SECONDS = 5.0


def unavailable(reason: str) -> HTTPException:
    return HTTPException(503, f"{reason} Try again shortly.", {"retry-after": "1"})


def client_gone() -> HTTPException:
    """Nobody reads this answer, but /metrics counts it, under nginx's number."""
    return HTTPException(499, "The client closed the connection.")


class Lane:
    """Work that cannot start soon is refused, and work whose client has gone is never started."""

    def __init__(self, threads: int, places: int) -> None:
        self._pool, self._threads, self._places = ThreadPoolExecutor(threads), threads, places
        self._jobs = 0  # running or waiting

    async def run(self, receive: Receive, work: Callable[[], Done]) -> Done:
        if self._jobs >= self._threads + self._places:
            raise unavailable("Too many requests are waiting.")
        self._jobs += 1
        try:
            job = self._pool.submit(work)
            return await (_after_waiting(job, receive) if self._jobs > self._threads else asyncio.wrap_future(job))
        finally:
            self._jobs -= 1


class Lanes:
    """Bulk has a lane apart, so that one list never waits for it."""

    def __init__(self) -> None:
        self.single = Lane(machine.threads() + 1, places=512)
        self.bulk = Lane(machine.threads(), places=32)


async def _after_waiting(job: Future[Done], receive: Receive) -> Done:
    result, hangup = asyncio.wrap_future(job), asyncio.create_task(_hangup(receive))
    either: list[asyncio.Future] = [result, hangup]
    try:
        await asyncio.wait(either, timeout=MAX_WAIT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if job.cancel():  # which fails once it has started
            raise client_gone() if hangup.done() else unavailable("The server is too busy.")
        return await result
    finally:
        hangup.cancel()


async def _hangup(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
