"""The routes and the page as one application, and how a request fails."""

from functools import partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, HTMLResponse, Response

from searchlab import SearchlabError, StaleGradeError, UnavailableError, UnknownIdError, UsageError
from searchlab.cancellation import CancelledWorkError
from searchlab.server import document_routes, judging_routes, search_routes, video_routes
from searchlab.server.engine import Engine
from searchlab.server.guard import Access, Guard, LocalToken
from searchlab.server.schemas import Refusal, Reply, refusal
from searchlab.server.tickets import Tickets

_PAGE = Path(__file__).with_name("page")
# The page draws ranked lists as the report of `compare` does, with the same two files.
_REPORT = Path(__file__).parents[1] / "evaluation/report"


def create_app(engine: Engine, access: Access, local_token: LocalToken | None = None) -> FastAPI:
    """`local_token` is for a server that was given no token."""
    app = FastAPI(
        title="searchlab",
        version=version("searchlab"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # These two pages would load their scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        responses={"4XX": {"model": Refusal, "description": "The cause, in one sentence."}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            SearchlabError: _failed,
            RequestValidationError: _malformed,
            HTTPException: _refused,
            ClientDisconnect: partial(_bad_request, "The body was cut short."),
            CancelledWorkError: partial(_bad_request, "The client has gone."),
        },
    )
    app.state.engine = engine
    app.state.local_token = local_token
    app.state.tickets = tickets = Tickets(local_token.value if local_token else access.token)
    app.add_middleware(Guard, access, local_token, tickets)
    for routes in (search_routes, document_routes, video_routes, judging_routes):
        app.include_router(routes.router)
    app.add_route("/", _page, include_in_schema=False)
    for file in [*_PAGE.iterdir(), _REPORT / "lists.js", _REPORT / "shared.css"]:
        if file.suffix != ".html":
            app.add_route(f"/{file.name}", partial(_file, file), ["GET"], include_in_schema=False)
    if access.token or local_token:
        described = app.openapi()
        described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        described["security"] = [{"token": []}] if access.token else [{"token": []}, {}]
    return app


async def _page(_: Request) -> Response:
    frame, judge = ((_PAGE / name).read_text("utf-8") for name in ("index.html", "judge.html"))
    return HTMLResponse(frame.replace("<!-- judge.html -->", judge))


async def _file(file: Path, _: Request) -> Response:
    return FileResponse(file)


async def _failed(request: Request, error: SearchlabError) -> Reply:
    """The request is at fault, unless the index itself cannot be used just now."""
    for kind, status in (UsageError, 400), (UnknownIdError, 404), (StaleGradeError, 409):
        if isinstance(error, kind):
            return refusal(status, str(error))
    try:
        await run_in_threadpool(request.app.state.engine.index.commit)
    except SearchlabError:
        return refusal(503, str(error))
    return refusal(503 if isinstance(error, UnavailableError) else 400, str(error))


async def _bad_request(cause: str, _: Request, __: Exception) -> Reply:
    return refusal(400, cause)


async def _malformed(_: Request, error: RequestValidationError) -> Reply:
    fault = error.errors()[0]
    place, *path = fault["loc"]
    if fault["type"] == "json_invalid":
        return refusal(400, f"The body is not JSON: {fault['ctx']['error']}.")
    if place == "body" and not path:
        return refusal(400, "The body must be a JSON object, sent as application/json.")
    name = ".".join(str(key) for key in path if "[" not in str(key))[:80]  # not a union's members
    if fault["type"] == "extra_forbidden":
        return refusal(400, f"There is no option {name!r} here; see /api/openapi.json.")
    return refusal(400, f"{name}: {fault['msg']}.")


async def _refused(request: Request, error: HTTPException) -> Reply:
    cause = error.detail
    if cause in ("Not Found", "Method Not Allowed"):
        cause = f"There is no {request.method} {request.scope['path']:.80}; see /api/openapi.json."
    elif error.status_code == 400:  # FastAPI gives no cause when it cannot read a body.
        cause = "The body must be JSON in UTF-8, and not nested deeply."
    return refusal(error.status_code, cause, error.headers)
