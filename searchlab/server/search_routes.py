"""The routes that search, answer and embed."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi import Request as HttpRequest
from starlette.concurrency import run_in_threadpool

from searchlab.errors import UsageError
from searchlab.ranking.spec import reranked
from searchlab.search import retrieval, search_request
from searchlab.search.search_request import Request
from searchlab.search.side_by_side import side_by_side
from searchlab.server import schemas
from searchlab.server.disconnects import STOPS_ON_DISCONNECT
from searchlab.server.document_routes import check_id
from searchlab.server.engine import Engine, Served
from searchlab.server.guard import PICTURE_ROUTE
from searchlab.server.replies import Reply, takes_file
from searchlab.store.snapshot import Snapshot
from searchlab.turns import TURNS

router = APIRouter(tags=["search"], dependencies=[STOPS_ON_DISCONNECT])

Found = list[schemas.Hit] | list[schemas.Column]


@router.get("/api/search", response_model=Found)
def search(engine: Served, asked: Annotated[schemas.Search, Query()]) -> Reply:
    """What `searchlab search --format json` prints."""
    if asked.q is None and asked.like is None:
        raise UsageError("Give a query as q, or a document's id as like.")
    return _listed(engine, asked, Request(asked.q or "", asked.where, asked.syntax, asked.like))


@router.post("/api/search", response_model=Found)
def search_by_body(engine: Served, asked: schemas.Search) -> Reply:
    """The same, for a query or a filter that is too long for an address."""
    return search(engine, asked)


@router.post(PICTURE_ROUTE, response_model=Found, openapi_extra=takes_file("image/*"))
async def search_by_image(
    engine: Served, asked: Annotated[schemas.Listing, Query()], http: HttpRequest
) -> Reply:
    """Find what is like the JPEG, PNG or WebP picture that is the body."""
    request = Request("", asked.where, False, None, await http.body())
    return await run_in_threadpool(_listed, engine, asked, request)


@router.get("/api/suggest", response_model=schemas.Suggestion)
def suggest(engine: Served, q: str, syntax: bool = False) -> Reply:
    """The query with near words for those that no document has, and a notice if none matches."""

    def remarks(snapshot: Snapshot) -> dict[str, str | None]:
        unmatched = search_request.unmatched(snapshot, Request(q, None, syntax, None))
        notice = unmatched.message if unmatched else None
        return {"suggestion": search_request.suggest(snapshot, q), "notice": notice}

    return Reply(engine.read(remarks))


@router.post("/api/ask", response_model=schemas.Answer)
def ask(engine: Served, asked: schemas.Question) -> Reply:
    """What `searchlab ask --format json` prints, with the answer as its source's highlight."""
    model = engine.answerer(asked.model)
    from searchlab.search import answers

    def answer(snapshot: Snapshot) -> answers.Answer | None:
        engine.check_ranker(snapshot, asked.ranker)
        question = answers.Question(asked.q, asked.where, model, asked.min_score, "auto")
        return answers.ask(snapshot, question, asked.k, asked.ranker)

    found = engine.read(answer)
    source = found and found.source.as_json(with_highlights=True)
    return Reply(answers.answer_as_json(found) | {"source": source})


@router.post("/api/embed", response_model=schemas.Vectors)
def embed(engine: Served, asked: schemas.Texts) -> Reply:
    """A unit vector for each text, and zeros for a blank one."""
    texts = search_request.checked(asked.texts)
    name, model = engine.read(lambda snapshot: engine.model(snapshot, asked.model))
    vectors = model.embed(texts, as_queries=asked.as_queries).tolist()
    truncated = model.too_long(texts, as_queries=asked.as_queries)
    return Reply({"model": name, "vectors": vectors, "truncated": truncated})


def _listed(engine: Engine, asked: schemas.Listing, request: Request) -> Reply:
    specs = reranked(asked.ranker, asked.rerank)
    how = asked.passages or asked.k, bool(asked.passages), asked.explain

    def find(snapshot: Snapshot) -> list[dict[str, Any]]:
        for spec in specs:
            engine.check_ranker(snapshot, spec)
        if request.like is not None:
            check_id(snapshot, request.like)
        if len(specs) > 1:
            columns = side_by_side(snapshot, request, specs, *how)
            return [own.as_json(with_highlights=asked.highlights) for own in columns]
        k, passages, explain = how
        hits = retrieval.search(snapshot, request, k, next(iter(specs), None), passages, explain)
        return [hit.as_json(with_highlights=asked.highlights) for hit in hits]

    with TURNS.taken():
        return Reply(engine.read(find))
