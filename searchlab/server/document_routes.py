"""The routes that show a document, or describe the index."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi import Request as HttpRequest

from searchlab.jobs.index_info import describe
from searchlab.search import document_view, hits
from searchlab.search.search_request import Request
from searchlab.server import schemas
from searchlab.server.disconnects import STOPS_ON_DISCONNECT
from searchlab.server.engine import Served
from searchlab.server.facets import facets, filter_facets
from searchlab.server.replies import Reply
from searchlab.store.snapshot import Snapshot

router = APIRouter(tags=["index"], dependencies=[STOPS_ON_DISCONNECT])


@router.head("/api/health", include_in_schema=False)
@router.get("/api/health", response_model=schemas.Health, openapi_extra={"security": []})
def health(engine: Served) -> Reply:
    """200 while the index and its model can be used, and else 503."""
    return Reply({"status": "ok"}) if engine.can_search() else Reply({"status": "failing"}, 503)


@router.get("/api/info", response_model=schemas.Info)
def info(engine: Served) -> Reply:
    """What `searchlab info` says, and the rankers and models that this server has."""

    def facts(snapshot: Snapshot) -> dict[str, Any]:
        return {
            "index": asdict(describe(snapshot)),
            "commit": snapshot.commit_name,
            "rankers": engine.rankers(snapshot),
            "models": engine.models(snapshot),
            "answerers": list(engine.offer.answerers),
            "has_pictures": snapshot.pictures is not None,
        }

    return Reply(engine.read(facts))


@router.get("/api/facets", response_model=list[schemas.Facet])
def list_facets(engine: Served, where: str = "") -> Reply:
    """The fields that have few values, or those of a filter, with a filter for each value."""
    found = engine.read(partial(filter_facets, where=where) if where else facets)
    return Reply([facet.model_dump() for facet in found])


@router.get("/api/document", response_model=schemas.Document)
def document(engine: Served, asked: Annotated[schemas.Viewing, Query()]) -> Reply:
    """A document, the passage of it that a hit's snippet shows, and the words that match."""
    request = Request(asked.q, None, asked.syntax, asked.like)

    def show(snapshot: Snapshot) -> dict[str, Any]:
        check_id(snapshot, asked.id)
        if asked.like is not None:
            check_id(snapshot, asked.like)
        engine.check_ranker(snapshot, asked.ranker)
        whole = hits.whole_document(snapshot, asked.id)
        text, start, size = whole.text, asked.start, asked.size
        passage, focus = document_view.view(
            snapshot, asked.id, text, request, asked.ranker, asked.span
        )
        if start is None:
            centred = (sum(passage) - size) // 2 if passage else 0
            start = max(min(centred, len(text) - size), 0)

        def part(text: str, start: int, end: int) -> dict[str, Any]:
            highlights = document_view.matches(snapshot, focus, text, start, end)
            return {"start": start, "text": text[start:end], "highlights": highlights}

        return {
            **whole.as_json(),
            **part(text, start, start + size),
            "length": len(text),
            "title_highlights": part(whole.title, 0, len(whole.title))["highlights"],
            "passage": passage and part(text, *passage) | {"end": passage[1]},
        }

    return Reply(engine.read(show))


@router.get(
    "/api/thumbnail", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
def thumbnail(
    engine: Served, http: HttpRequest, id: str, size: Annotated[int, Query(ge=1, le=2048)] = 320
) -> Response:
    """A picture of the index, upright and no larger than `size` on its longer side."""

    def shrink(snapshot: Snapshot) -> bytes:
        check_id(snapshot, id)
        shrunk, local_token = hits.thumbnail(snapshot, id, size), http.app.state.local_token
        source = Path(hits.whole_document(snapshot, id).source)
        if local_token and not local_token.admits_to_file(http.headers, source):
            cure = "open the address with a token that the server has printed"
            raise HTTPException(403, f"This picture's file is private; {cure}.")
        return shrunk

    return Response(engine.read(shrink), media_type="image/jpeg")


def check_id(snapshot: Snapshot, key: str) -> None:
    if not snapshot.has_id(key):
        raise HTTPException(404, f"No document has the id {key!r:.200}.")
