"""The routes."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

import konomi
from konomi.errors import KonomiError
from konomi.kernels import pool
from konomi.recommender.catalog import UnknownItem
from konomi.server import metrics, schemas, writes
from konomi.server.access import Access
from konomi.server.answers import Answer, Answers
from konomi.server.gate import Gate
from konomi.server.lanes import unavailable
from konomi.server.live import Live
from konomi.server.service import Service, Size
from konomi.server.store import Store, StoreDown
from konomi.server.watch import Watch

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_FORMS = {"constrained-str", "constrained-int", "int", "float", "bool", "Event", "Exclusion"}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Problem, "description": "Why it was refused."},
    503: {
        "model": schemas.Problem,
        "description": "Too busy, or the store is down. Retry-After says when to ask again.",
    },
}


def application(models: Watch[Answers], access: Access, store: str | None = None) -> Gate:
    live = Live(Store(store)) if store else None
    service = Service(models, live)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with pool.serial_blas(), models.running():  # requests run side by side, so BLAS's own threads only contend
            async with live.running() if live else nullcontext():
                yield

    app = FastAPI(
        title="konomi",
        version=konomi.__version__,
        lifespan=lifespan,
        responses=_REFUSALS,
        exception_handlers={KonomiError: _mistake, StoreDown: _store_down, RequestValidationError: _invalid},
        docs_url=None,  # these two pages load their scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
    )
    guarded = [Depends(HTTPBearer(auto_error=False))] if access.key else []  # for OpenAPI; the gate does the checking

    async def answer(
        request: Request, method: Callable[[Answers, Any], Answer], asked: schemas.Request, size: Size = "single"
    ) -> Response:
        body = await service.answer(request.receive, lambda answers: method(answers, asked), asked.user_ids, size)
        return Response(body, media_type="application/json")

    @app.get("/health", response_model_exclude_none=True)
    async def health() -> schemas.Health:
        """Answers once the model is loaded and warm. While the store is down, lists still come, so this stays 200."""
        model = models.current.info["model"]
        if live and not live.up:
            return schemas.Health(status="degraded", model=model, store="down")
        return schemas.Health(status="ok", model=model, store="up" if live else None)

    @app.get("/recommend", response_model=schemas.ListAnswer, dependencies=guarded)
    async def recommend_for_user(request: Request, asked: Annotated[schemas.ListQuery, Query()]) -> Response:
        """A list for a user, a cart or both. With neither, or for an unknown user, it holds the popular items."""
        return await recommend(request, schemas.OneList(**asked.model_dump(exclude_unset=True)))

    @app.post("/recommend", response_model=schemas.ListAnswer, dependencies=guarded)
    async def recommend(request: Request, asked: schemas.OneList) -> Response:
        """A list for any of a user, a history and a cart. With none of them, it holds the popular items."""
        return await answer(request, Answers.one_list, asked, "small" if asked.is_small else "single")

    @app.post("/recommend/batch", response_model=schemas.BatchAnswer, dependencies=guarded)
    async def recommend_batch(request: Request, asked: schemas.ManyLists) -> Response:
        """Lists for many users, in the order given."""
        return await answer(request, Answers.many_lists, asked, "bulk")

    @app.get("/similar", response_model=schemas.SimilarAnswer, dependencies=guarded)
    async def similar_to_item(request: Request, asked: Annotated[schemas.SimilarQuery, Query()]) -> Response:
        """The items most like one item, given by id or name."""
        return await similar(request, schemas.Similar(**asked.model_dump()))

    @app.post("/similar", response_model=schemas.SimilarAnswer, dependencies=guarded)
    async def similar(request: Request, asked: schemas.Similar) -> Response:
        """The same, under any of the rules for lists."""
        return await answer(request, Answers.similar, asked)

    @app.post("/predict", response_model=schemas.RatingsAnswer, dependencies=guarded)
    async def predict(request: Request, asked: schemas.Pairs) -> Response:
        """Estimated ratings, from a model that gives them."""
        return await answer(request, Answers.ratings, asked, "bulk" if len(asked.pairs) > 100 else "single")

    @app.get("/items", response_model=schemas.SearchAnswer, dependencies=guarded)
    async def items(request: Request, asked: Annotated[schemas.SearchQuery, Query()]) -> Response:
        """The most popular items that match."""
        return await answer(request, Answers.search, asked)

    @app.get("/history", response_model=schemas.HistoryAnswer, dependencies=guarded)
    async def history(request: Request, asked: Annotated[schemas.HistoryQuery, Query()]) -> Response:
        """A user's latest events, newest first. For an unknown or deleted user there are none."""
        return await answer(request, Answers.history, asked)

    @app.get("/info", response_model=dict[str, Any], dependencies=guarded)
    async def info(request: Request) -> Response:
        """The model's settings and sizes, its age, and the last time in its log."""
        return Response(await service.answer(request.receive, Answers.info_now), media_type="application/json")

    @app.get("/metrics", response_class=Response, dependencies=guarded)
    def prometheus() -> Response:
        """Counts and timings in Prometheus's text format."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    if live:
        app.include_router(writes.routes(service, live), dependencies=guarded)
    for path, (name, kind) in _PAGE.items():
        app.add_route(path, _static(name, kind), include_in_schema=False)
    return Gate(app, {*app.openapi()["paths"], *_PAGE, "/openapi.json"}, service, access)


def _static(name: str, kind: str) -> Callable[[Request], Awaitable[Response]]:
    content = (files("konomi.server") / "page" / name).read_bytes()

    async def serve(_: Request) -> Response:
        return Response(content, media_type=kind, headers={"content-security-policy": _POLICY})

    return serve


async def _mistake(_: Request, error: KonomiError) -> Response:
    return _problem(404 if isinstance(error, UnknownItem) else 422, str(error))


async def _store_down(request: Request, _: StoreDown) -> Response:
    reason = "The store is down, so this is not acknowledged; with an event_id, sending an event again is safe."
    return await http_exception_handler(request, unavailable(reason))


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """One sentence, without the input that FastAPI would echo: that may be huge, or not even JSON."""
    if request.method == "POST" and "json" not in request.headers.get("content-type", ""):
        return _problem(415, "Send JSON, with the header Content-Type: application/json.")
    # A value that may take several forms fails once for each. The one that got furthest is what was meant.
    worst = max(error.errors(), key=lambda each: (len(_place(each)), not each["type"].endswith("_type")))
    place = ".".join(_place(worst)) or worst["loc"][0]
    return _problem(422, f"{place}: {worst['msg'].removeprefix('Value error, ')}.")


def _place(fault: dict[str, Any]) -> list[str]:
    """The keys and positions that lead to a fault, without pydantic's names for the forms that it tried."""
    steps = [] if fault["type"] == "json_invalid" else [str(step)[:50] for step in fault["loc"][1:]]
    return [step for step in steps if "[" not in step and step not in _FORMS]


def _problem(status: int, detail: str) -> Response:
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")
