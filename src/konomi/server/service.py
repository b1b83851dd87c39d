"""Getting a request answered: by the current model, with what the store adds to it, on the right thread."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic_core import to_json
from starlette.types import Receive

from konomi.recommender.recommender import Recommender
from konomi.server import metrics
from konomi.server.answers import Answer, Answers
from konomi.server.lanes import Lanes
from konomi.server.live import Live
from konomi.server.overlay import Overlay
from konomi.server.schemas import SMALL
from konomi.server.watch import Watch

Size = Literal["small", "single", "bulk"]


class Service:
    def __init__(self, models: Watch[Answers], live: Live | None = None) -> None:
        self.models, self.live, self.lanes = models, live, Lanes()
        self._overlay: Overlay | None = None
        if live:
            self.model_with_items(live)

    async def answer(
        self, receive: Receive, work: Callable[[Answers], Answer], users: Sequence[Any] = (), size: Size = "single"
    ) -> bytes:
        """What `work` answers, as JSON. It may read the histories of `users` and of no one else."""
        lane = self.lanes.bulk if size == "bulk" else self.lanes.single
        if self.live is None:
            answers = self.models.current
            if size == "small" and answers.quick:
                return _encoded(work(answers))
            return await lane.run(receive, lambda: _encoded(work(answers)))

        overlay = self._current_overlay(self.live)
        user_ids = list(dict.fromkeys(map(overlay.loaded.user_id, users)))
        events = await self.live.events_of(user_ids, overlay.read_up_to)
        changes = self.live.changes

        def with_store() -> bytes:
            answer = work(overlay.answers(changes, user_ids, events or []))
            return _encoded(answer | {"stale": True} if events is None else answer)

        if size == "small" and overlay.loaded.quick and len(events or []) <= SMALL and overlay.has(changes):
            return with_store()
        return await lane.run(receive, with_store)

    def model_with_items(self, live: Live) -> Recommender:
        """This may take long, so it is for a lane."""
        return self._current_overlay(live).with_items(live.changes).model

    def _current_overlay(self, live: Live) -> Overlay:
        if self._overlay is None or self._overlay.loaded is not self.models.current:
            self._overlay = Overlay(self.models.current, live.store.id)
        return self._overlay


def _encoded(answer: Answer) -> bytes:
    """An answer as JSON, with its lists counted."""
    for each in answer.get("lists", (answer,)):
        if "source" in each:
            metrics.lists[each["source"]].inc()
    return to_json(answer, inf_nan_mode="null")
