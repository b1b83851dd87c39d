"""The routes that change the store. Each answers only once its change is durable."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from konomi.server import schemas
from konomi.server.answers import checked_time
from konomi.server.live import Live
from konomi.server.overlay import read_events, with_attributes
from konomi.server.service import Service
from konomi.server.store import Event


def routes(service: Service, live: Live) -> APIRouter:
    router = APIRouter()

    @router.post("/events")
    async def add_events(request: Request, asked: schemas.NewEvents) -> schemas.EventsAnswer:
        """Store all of these events or none. Each shapes its user's next list."""
        answers = service.models.current

        def checked() -> list[Event]:
            now = time.time_ns() // 1000
            events = [_stored(event, answers.user_id(event.user_id), now) for event in asked.events]
            read_events(answers.model, events)
            return events

        small = len(asked.events) <= schemas.SMALL
        events = checked() if small else await service.lanes.single.run(request.receive, checked)
        stored = await live.add_events(events)
        return schemas.EventsAnswer(stored=stored, duplicates=len(events) - stored)

    @router.post("/items")
    async def change_items(request: Request, asked: schemas.NewItems) -> schemas.ItemsAnswer:
        """Add items, change their attributes, or say whether they may be listed. What is not given stays."""
        items = [(str(item.item_id), item.available, item.attributes) for item in asked.items]
        described: dict[str, dict[str, Any]] = {}
        for item_id, _, attributes in items:  # an item may come twice, and the store merges the two
            described.setdefault(item_id, {}).update(attributes)
        # A trial, so that what the model would refuse is never stored.
        await service.lanes.bulk.run(
            request.receive, lambda: with_attributes(service.model_with_items(live), described)
        )
        await live.write(live.store.change_items, items)
        return schemas.ItemsAnswer(stored=len(items))

    @router.delete("/user")
    async def delete_user(asked: Annotated[schemas.UserToDelete, Query()]) -> schemas.DeletionAnswer:
        """Forget a user: in lists at once, and in the next training on this store."""
        user_id = service.models.current.user_id(asked.user)
        return schemas.DeletionAnswer(deleted_events=await live.write(live.store.delete_user, user_id))

    return router


def _stored(event: schemas.NewEvent, user_id: str, now: int) -> Event:
    timestamp, dated = (now, False) if event.timestamp is None else (checked_time(event.timestamp), True)
    event_id = None if event.event_id is None else str(event.event_id)
    return Event(user_id, str(event.item_id), event.rating, event.event, timestamp, dated, event_id)
