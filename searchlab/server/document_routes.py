"""The routes that show a document, or describe the index."""

from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Response

from searchlab.analysis.snippets import mark
from searchlab.api import hits
from searchlab.api.describing import describe
from searchlab.api.querying import Request, interpret
from searchlab.api.searching import prepare
from searchlab.ranking.excerpts import passage_matches
from searchlab.server import schemas
from searchlab.server.engine import Served
from searchlab.server.facets import facets
from searchlab.server.replies import Reply
from searchlab.store.snapshot import Snapshot

router = APIRouter(tags=["index"])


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
            "rankers": engine.rankers(snapshot),
            "models": engine.models(snapshot),
            "answerers": list(engine.offer.answerers),
            "has_pictures": snapshot.pictures is not None,
        }

    return Reply(engine.reader.read(facts))


@router.get("/api/facets", response_model=list[schemas.Facet])
def list_facets(engine: Served) -> Reply:
    """The fields that have few values, with a filter for each value."""
    return Reply([own.model_dump() for own in engine.reader.read(facets)])


@router.get("/api/document", response_model=schemas.Document)
def document(engine: Served, asked: Annotated[schemas.Viewing, Query()]) -> Reply:
    """A document, and the passage of it that best answers a query."""

    def view(snapshot: Snapshot) -> dict[str, Any]:
        check_id(snapshot, asked.id)
        engine.check_ranker(snapshot, asked.ranker)
        whole = hits.whole_document(snapshot, asked.id)
        text, start = whole.text, asked.start
        passage = _best_passage(snapshot, asked, text) if asked.q.strip() and text else None
        if start is None:
            centred = (passage["start"] + passage["end"] - asked.size) // 2 if passage else 0
            start = max(min(centred, len(text) - asked.size), 0)
        part = {"text": text[start : start + asked.size], "start": start, "length": len(text)}
        return whole.as_json() | part | {"passage": passage}

    return Reply(engine.reader.read(view))


@router.get(
    "/api/thumbnail", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
def thumbnail(
    engine: Served, id: str, size: Annotated[int, Query(ge=1, le=2048)] = 320
) -> Response:
    """A picture of the index, upright and no larger than `size` on its longer side."""

    def shrink(snapshot: Snapshot) -> bytes:
        check_id(snapshot, id)
        return hits.thumbnail(snapshot, id, size)

    return Response(engine.reader.read(shrink), media_type="image/jpeg")


def check_id(snapshot: Snapshot, key: str) -> None:
    if not snapshot.has_id(key):
        raise HTTPException(404, f"No document has the id {key!r:.200}.")


def _best_passage(snapshot: Snapshot, asked: schemas.Viewing, text: str) -> dict[str, Any] | None:
    ranker, _ = prepare(snapshot, asked.ranker, 1)
    batch, focus = interpret(snapshot, Request(asked.q, None, asked.syntax, None))
    ordinal = snapshot.ordinal_of(asked.id)
    ranker.score(batch, np.array([[ordinal]], np.int32))  # So that its models have their say.
    spans, matches = passage_matches(batch, 0, focus, ordinal, text)
    if not matches.any():
        return None
    start, end = spans[matches.argmax()]
    marked = next(mark(snapshot.analyzer, focus, [text[start:end]])).whole()
    return {"start": start, "end": end, "text": marked.text, "highlights": marked.highlights}
