"""The routes that show a document, or describe the index."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from searchlab import DocumentView, Facet, Index, SearchlabError
from searchlab.server import schemas
from searchlab.server.engine import STOPS_ON_DISCONNECT, Served
from searchlab.server.schemas import Reply

router = APIRouter(tags=["index"], dependencies=[STOPS_ON_DISCONNECT])


@router.head("/api/health", include_in_schema=False)
@router.get("/api/health", response_model=schemas.Health, openapi_extra={"security": []})
def health(engine: Served) -> Reply:
    """200 while the index and its model can be used, and else 503."""
    try:
        engine.index.ping()
    except SearchlabError:
        return Reply({"status": "failing"}, 503)
    return Reply({"status": "ok"})


@router.get("/api/info", response_model=schemas.InfoReply)
def info(engine: Served) -> Reply:
    """What `searchlab info` says, and the rankers and models that this server has."""

    def facts(index: Index) -> dict[str, Any]:
        return {
            "index": index.info(),
            "commit": index.commit(),
            "rankers": engine.rankers(index),
            "models": engine.models(index),
            "answerers": list(engine.answerers),
            "has_pictures": index.has_pictures(),
        }

    return Reply(engine.read(facts))


@router.get("/api/facets", response_model=list[Facet])
def list_facets(engine: Served, where: str = "") -> Reply:
    """The fields that have few values, or those of a filter, with a filter for each value."""
    return Reply(engine.read(lambda index: index.facets(where)))


@router.get("/api/document", response_model=DocumentView)
def document(engine: Served, given: Annotated[schemas.DocumentQuery, Query()]) -> Reply:
    """A document, the passage of it that a hit's snippet shows, and the words that match."""

    def view(index: Index) -> DocumentView:
        engine.check_rankers(index, given.ranker)
        return index.view(query=given.q, **given.model_dump(exclude={"q"}))

    return Reply(engine.read(view).as_json())


@router.get(
    "/api/thumbnail", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
def thumbnail(
    engine: Served,
    request: Request,
    id: str,
    size: Annotated[int, Query(ge=1, le=2048)] = 320,
    seconds: float | None = None,
) -> Response:
    """A picture, or a video's frame, upright and no larger than `size` on its longer side."""

    def shrink(index: Index) -> bytes:
        shrunk = index.thumbnail(id, size, seconds)
        check_file_access(request, index, id)
        return shrunk

    return Response(engine.read(shrink), media_type="image/jpeg")


def check_file_access(request: Request, index: Index, id: str) -> None:
    """A file may have become private since it was indexed."""
    local_token = request.app.state.local_token
    if local_token and not index.is_public(id) and not local_token.demand(request.headers):
        cure = "open the address with a token that the server has printed"
        raise HTTPException(403, f"This document's file is private; {cure}.")
