"""The routes by which the page keeps queries and grades their hits."""

import shlex
from dataclasses import asdict
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi import Request as HttpRequest
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from searchlab.api.judging import Grade, JudgedQuery, Pending, Standing
from searchlab.errors import SearchlabError, UsageError
from searchlab.server.engine import Engine, Served
from searchlab.server.replies import Reply, takes_file
from searchlab.server.schemas import Shape, Spec
from searchlab.store.location import index_name
from searchlab.store.snapshot import Snapshot

router = APIRouter(prefix="/api/judging", tags=["judging"])

MAX_POOLED = 12
_OPTIONS_NOTE = " `searchlab judgments INDEX --add FILE` takes that option."


class Pooling(Shape):
    ranker: list[Spec] = Field([], max_length=MAX_POOLED)
    """Default: those of `searchlab compare`."""
    count: int = Field(1, ge=1, le=100)


class Turn(Shape):
    pending: list[Pending]
    standing: Standing
    command: str
    """It compares these rankers by the grades."""


class NewQueries(Shape):
    queries: list[str] | dict[str, str]
    """Texts, or texts by their ids."""


class Added(Shape):
    ids: list[str]


class NewGrade(Shape):
    query_id: str
    document_id: str
    grade: int = Field(ge=0, le=2, strict=True)
    version: str | None = None
    """As `next` gave it. If the document has changed since, it will come again."""


class Undone(Shape):
    undone: Grade | None


@router.get("/next", response_model=Turn)
def next_to_grade(engine: Served, asked: Annotated[Pooling, Query()]) -> Reply:
    """The documents to grade next, and how the rankers stand."""

    def check(snapshot: Snapshot) -> str:
        for spec in asked.ranker:
            engine.check_ranker(snapshot, spec)
        return index_name(snapshot.folder)

    command = ["searchlab", "compare", engine.reader.read(check)]
    command += [own for spec in asked.ranker for own in ("--ranker", spec)]
    turn: dict[str, Any] = {
        "pending": [asdict(own) for own in engine.judging.next(asked.ranker, asked.count)],
        "standing": asdict(engine.judging.progress(asked.ranker)),
    }
    return Reply(turn | {"command": shlex.join(command)})


@router.post("/grades", status_code=204)
def grade(engine: Served, given: NewGrade) -> None:
    """0 is not relevant, 1 partly and 2 relevant. It is on disk when this answers."""
    engine.judging.grade(given.query_id, given.document_id, given.grade, version=given.version)


@router.post("/undo", response_model=Undone)
def undo(engine: Served) -> Reply:
    """Take back the last grade."""
    undone = engine.judging.undo()
    return Reply({"undone": undone and asdict(undone)})


@router.get("/queries", response_model=list[JudgedQuery])
def list_queries(engine: Served) -> Reply:
    return Reply([asdict(own) for own in engine.judging.queries()])


@router.post("/queries", response_model=Added)
def add_queries(engine: Served, given: NewQueries) -> Reply:
    return Reply({"ids": engine.judging.add_queries(given.queries)})


@router.post("/queries/file", response_model=Added, openapi_extra=takes_file("*/*"))
async def load_queries(
    engine: Served, name: Annotated[str, Query(max_length=255)], http: HttpRequest
) -> Reply:
    """Add the queries of the file that is the body. Its `name` tells its format."""
    return Reply({"ids": await run_in_threadpool(_load, engine, name, await http.body())})


@router.delete("/queries", status_code=204)
def remove_query(engine: Served, id: str) -> None:
    """Its grades go with it."""
    engine.judging.remove_query(id)


@router.get("/export", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def export(engine: Served, what: Literal["qrels", "trec", "queries"] = "qrels") -> Response:
    """The grades as JSON Lines or as TREC qrels, or the queries as JSON Lines."""
    judging = engine.judging
    if what == "queries":
        return Response(judging.queries_text(), media_type="text/plain")
    text = judging.qrels_text("trec" if what == "trec" else "jsonl")
    return Response(text, media_type="text/plain")


def _load(engine: Engine, name: str, content: bytes) -> list[str]:
    suffixes = [own for own in PurePath(name).suffixes[-2:] if own[1:].isalnum() and len(own) < 9]
    with TemporaryDirectory() as folder:
        file = Path(folder, "queries" + "".join(suffixes))
        file.write_bytes(content)
        try:
            return engine.judging.add_queries(file)
        except SearchlabError as error:
            if str(file) not in str(error):
                raise
            cause = str(error).replace(str(file), name)
            raise UsageError(cause + _OPTIONS_NOTE * (" --" in cause)) from None
