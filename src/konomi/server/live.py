"""The store as the event loop uses it: reads that give up in time, writes that share a commit, and its health.

No event is kept in memory. Each list asks the store for its user's events since training, so every server and worker
sees an event as soon as it is acknowledged, and start-up does not depend on how many there are.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal, TypeVar

from konomi.progress import note
from konomi.server import metrics
from konomi.server.lanes import unavailable
from konomi.server.store import READERS, Event, Store, StoreDown

Done = TypeVar("Done")
READ_SECONDS = 2.0  # after which a list does without the store
WRITE_SECONDS = 8.0  # longer than the databases' own wait for a lock
_PROBE_SECONDS = 0.5
_MAX_WAITING = 2000  # requests, for the next commit


class Live:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.changes = store.changes(0)  # swapped whole, so a request that holds it sees one state
        self._catching_up = threading.Lock()
        self._readers, self._writer = ThreadPoolExecutor(READERS), ThreadPoolExecutor(1)
        self._reads = 0  # under way
        self._failing: set[str] = set()
        self._waiting: list[tuple[Sequence[Event], asyncio.Future[int]]] = []
        self._committing: asyncio.Task | None = None

    @property
    def up(self) -> bool:
        return not self._failing

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        probe = asyncio.create_task(self._probe())
        try:
            yield
        finally:
            probe.cancel()
            self.store.close()

    async def events_of(self, user_ids: Sequence[str], after: int) -> list[Event] | None:
        """These users' events after a sequence number, with `changes` brought up to date; None if the store is down."""
        if "reads" in self._failing and self._reads:  # one request at a time waits to find out whether it is back
            return None
        if self.store.is_local and len(user_ids) <= 1 and self.up:  # this never waits, and a thread would cost more
            with suppress(StoreDown):
                revision, events = self.store.fresh(user_ids, after)
                if revision <= self.changes.revision:
                    return events
        self._reads += 1
        try:
            return await self._ask("reads", lambda: self._read(user_ids, after))
        except StoreDown:
            return None
        finally:
            self._reads -= 1

    async def add_events(self, events: Sequence[Event]) -> int:
        """How many were new, once they are durable. What arrives during one commit shares the next."""
        if len(self._waiting) >= _MAX_WAITING:
            raise unavailable("Too many writes are waiting.")
        answer: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting.append((events, answer))
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._commit())
        stored = await answer
        metrics.events("stored").inc(stored)
        metrics.events("duplicate").inc(len(events) - stored)
        return stored

    async def write(self, work: Callable[..., Done], *arguments: Any) -> Done:
        """Run one of the store's methods that changes items or users."""
        done = await self._ask("writes", lambda: work(*arguments))
        await self.events_of([], 0)  # so that the change holds here even if the store goes down next
        return done

    async def _commit(self) -> None:
        while self._waiting:
            batches, answers = zip(*self._waiting, strict=True)
            self._waiting = []
            try:
                counts = await self._ask("writes", lambda: self.store.add_events(batches))  # noqa: B023
            except Exception as error:  # each request must hear of it
                for answer in answers:
                    answer.set_exception(error)
            else:
                for answer, count in zip(answers, counts, strict=True):
                    answer.set_result(count)

    def _read(self, user_ids: Sequence[str], after: int) -> list[Event]:
        revision, events = self.store.fresh(user_ids, after)
        if revision > self.changes.revision:
            with self._catching_up:
                if revision > (old := self.changes).revision:
                    new = self.store.changes(old.revision)
                    self.changes = new._replace(items=old.items | new.items, deleted=old.deleted | new.deleted)
        return events

    async def _ask(self, side: Literal["reads", "writes"], work: Callable[[], Done]) -> Done:
        threads, seconds = (self._readers, READ_SECONDS) if side == "reads" else (self._writer, WRITE_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                done = await asyncio.get_running_loop().run_in_executor(threads, work)
        except (StoreDown, TimeoutError) as error:
            cause = str(error) or f"It gave no answer in {seconds:g} s."
            self._report(self._failing | {side}, f"The store is down: {cause} Lists come from the model alone.")
            raise StoreDown(cause) from None
        if side in self._failing:
            self._report(self._failing - {side}, "The store is back.")
        return done

    def _report(self, failing: set[str], message: str) -> None:
        was_up, self._failing = self.up, failing
        metrics.store_up().set(self.up)
        if self.up != was_up:
            with suppress(OSError):  # a closed terminal must not fail a request
                note(message)

    async def _probe(self) -> None:
        """Keeps /health true, and `changes` current, while no request comes."""
        while True:
            metrics.store_up().set(self.up)
            pause = asyncio.create_task(asyncio.sleep(_PROBE_SECONDS))
            if await self.events_of([], 0) is not None and "writes" in self._failing:
                with suppress(StoreDown):
                    await self._ask("writes", lambda: self.store.add_events([]))
            await pause
