"""The routes that search, answer and embed."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from searchlab import Hit, HitList, Index, UsageError, reranked
from searchlab.server import schemas
from searchlab.server.engine import STOPS_ON_DISCONNECT, Engine, Served
from searchlab.server.guard import IMAGE_ROUTE
from searchlab.server.schemas import Reply, SearchQuery, takes_file, takes_query

router = APIRouter(tags=["search"], dependencies=[STOPS_ON_DISCONNECT])

SearchReply = list[Hit] | list[HitList]


@router.get("/api/search", response_model=SearchReply, openapi_extra=takes_query(SearchQuery))
def search(engine: Served, request: Request) -> Reply:
    """What `searchlab search --format json` prints."""
    return search_by_body(engine, SearchQuery.of(request.query_params))


@router.post("/api/search", response_model=SearchReply)
def search_by_body(engine: Served, given: SearchQuery) -> Reply:
    """The same, for a query or a filter that is too long for an address."""
    if given.q is None and given.like is None:
        raise UsageError("Give a query as q, or a document's id as like.")
    return _search(engine, given, query=given.q or "", syntax=given.syntax, like=given.like)


@router.post(IMAGE_ROUTE, response_model=SearchReply, openapi_extra=takes_file("image/*"))
async def search_by_image(
    engine: Served, given: Annotated[schemas.ListQuery, Query()], request: Request
) -> Reply:
    """Find what is like the JPEG, PNG or WebP picture that is the body."""
    return await run_in_threadpool(_search, engine, given, image=await request.body())


@router.get("/api/suggest", response_model=schemas.SuggestReply)
def suggest(engine: Served, q: str, syntax: bool = False) -> Reply:
    """The query with near words for those that no document has, and a notice if none matches."""
    notice, corrected = engine.read(
        lambda index: (index.notice(q, syntax=syntax), index.suggest(q))
    )
    return Reply({"suggestion": corrected, "notice": notice and notice.message})


@router.post("/api/ask", response_model=schemas.AskReply)
def ask(engine: Served, given: schemas.AskQuery) -> Reply:
    """What `searchlab ask --format json` prints, with the answer as its source's highlight."""
    model, options = engine.answerer(given.model), given.model_dump(exclude={"q", "model"})

    def answer(index: Index) -> dict[str, Any]:
        engine.check_rankers(index, given.ranker)
        if found := index.ask(given.q, model=model, **options):
            return found.as_json(with_highlights=True)
        return dict.fromkeys(schemas.AskReply.model_fields)

    return Reply(engine.read(answer))


@router.post("/api/embed", response_model=schemas.EmbedReply)
def embed(engine: Served, given: schemas.EmbedQuery) -> Reply:
    """A unit vector for each text, and zeros for a blank one."""
    if any(len(text) > schemas.MAX_EMBEDDED for text in given.texts):
        raise UsageError(f"A text can have at most {schemas.MAX_EMBEDDED:,} characters.")
    name, model = engine.read(lambda index: engine.model(index, given.model))
    vectors = model.embed(given.texts, as_queries=given.as_queries).tolist()
    truncated = model.too_long(given.texts, as_queries=given.as_queries)
    return Reply({"model": name, "vectors": vectors, "truncated": truncated})


def _search(engine: Engine, given: schemas.ListQuery, **options: Any) -> Reply:
    specs = given.ranker
    if given.rerank is not None:
        specs = reranked(specs, given.rerank, engine.index.word_ranker())
    options |= {"k": given.passages or given.k, "passages": bool(given.passages)}
    options |= given.model_dump(include={"where", "sort", "fold", "explain"})

    def find(index: Index) -> SearchReply:
        engine.check_rankers(index, *specs)
        if len(specs) > 1:
            return index.side_by_side(rankers=specs, **options)
        return index.search(ranker=next(iter(specs), None), **options)

    with engine.searches.slot():
        results = engine.read(find, pin=bool(engine.in_question(specs)))
        return Reply([result.as_json(with_highlights=given.highlights) for result in results])
