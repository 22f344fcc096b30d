"""The routes by which the page keeps queries and grades their hits."""

import logging
import re
import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from searchlab import JudgedQuery, ModelStanding, SearchlabError, StoredGrade, UsageError
from searchlab.server import schemas
from searchlab.server.engine import STOPS_ON_DISCONNECT, Engine, Served
from searchlab.server.schemas import Reply, takes_file

router = APIRouter(prefix="/api/judging", tags=["judging"])

FileName = Annotated[str, Query(max_length=255)]
# A warning's last clause may advise an option, which the page does not have.
_OPTION_ADVICE = re.compile(r"; [^;]*`[a-z_]+=[^;]*(?=\.$)")


@router.get("/next", response_model=schemas.NextReply, dependencies=[STOPS_ON_DISCONNECT])
def next_to_grade(engine: Served, given: Annotated[schemas.PoolQuery, Query()]) -> Reply:
    """The documents to grade next, and how the rankers stand."""
    judging, rankers = engine.index.judging, engine.pooled(given.ranker)
    command = ["searchlab", "compare", engine.index.name, *engine.index_flags]
    command += [word for spec in rankers for word in ("--ranker", spec)]
    pending = judging.next(rankers, given.count)
    standing = judging.progress(rankers, judge=engine.judge, wait=False)
    return Reply({"pending": pending, "standing": standing, "command": shlex.join(command)})


@router.get("/model", response_model=ModelStanding)
def model_standing(engine: Served, given: Annotated[schemas.RankersQuery, Query()]) -> Reply:
    """The verdict of the server's judge. Ask again for as long as it has an `activity`."""
    if engine.judge is None:
        raise UsageError("This server has no judge; start it with one.")
    rankers = engine.pooled(given.ranker)
    return Reply(engine.index.judging.model_standing(engine.judge, rankers, wait=False))


@router.get("/rankers", response_model=schemas.PooledRankers)
def pooled_rankers(engine: Served) -> Reply:
    """The rankers that the index is judged for."""
    return Reply({"rankers": engine.index.judging.rankers()})


@router.put("/rankers", status_code=204)
def choose_rankers(engine: Served, given: schemas.PooledRankers) -> None:
    engine.read(lambda index: engine.check_rankers(index, *given.rankers))
    engine.index.judging.set_rankers(given.rankers)


@router.get("/grades", response_model=list[StoredGrade])
def list_grades(engine: Served, given: Annotated[schemas.GradesQuery, Query()]) -> Reply:
    """The stored grades, the latest first."""
    return Reply(engine.index.judging.grades(**dict(given)))


@router.post("/grades", status_code=204)
def grade(engine: Served, given: schemas.NewGrade) -> None:
    """0 is not relevant, 1 partly and 2 relevant. It is on disk when this answers."""
    engine.index.judging.grade(**dict(given))


@router.post("/grades/file", response_model=schemas.LoadReply, openapi_extra=takes_file("*/*"))
async def load_grades(engine: Served, name: FileName, request: Request) -> Reply:
    """Add the grades of the file that is the body. Its queries must be stored."""
    return await run_in_threadpool(_load, engine, _add_grades, name, await request.body())


@router.post("/undo", response_model=schemas.UndoReply)
def undo(engine: Served, given: schemas.NewGrade | None = None) -> Reply:
    """Take back the grade that was posted with this body; with none, the last of anyone's."""
    if given is None:
        return Reply({"undone": engine.index.judging.undo()})
    engine.index.judging.take_back(**dict(given))
    return Reply({"undone": given.model_dump(exclude={"version"})})


@router.get("/queries", response_model=list[JudgedQuery])
def list_queries(engine: Served) -> Reply:
    return Reply(engine.index.judging.queries())


@router.post("/queries", response_model=schemas.AddReply)
def add_queries(engine: Served, given: schemas.QueriesToAdd) -> Reply:
    return Reply(_add_queries(engine, given.queries))


@router.post("/queries/file", response_model=schemas.AddReply, openapi_extra=takes_file("*/*"))
async def load_queries(engine: Served, name: FileName, request: Request) -> Reply:
    """Add the queries of the file that is the body. Its `name` tells its format."""
    return await run_in_threadpool(_load, engine, _add_queries, name, await request.body())


@router.delete("/queries", status_code=204)
def remove_query(engine: Served, id: str) -> None:
    """Remove a query and its grades."""
    engine.index.judging.remove_query(id)


@router.get("/export", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def export(engine: Served, what: Literal["qrels", "trec", "queries"] = "qrels") -> Response:
    """The grades as JSON Lines or as TREC qrels, or the queries as JSON Lines."""
    judging, form = engine.index.judging, "trec" if what == "trec" else "jsonl"
    if not (text := judging.queries_text() if what == "queries" else judging.qrels_text(form)):
        content = "queries" if what == "queries" else "grades"
        raise UsageError(f"There are no {content} to export yet.")
    return Response(text, media_type="text/plain")


def _add_queries(engine: Engine, queries: Path | list[str] | dict[str, str]) -> dict[str, Any]:
    before = {query.id for query in engine.index.judging.queries()}
    with _warnings() as warnings:
        ids = engine.index.judging.add_queries(queries)
    return {"ids": ids, "added": len(set(ids) - before), "warnings": warnings}


def _add_grades(engine: Engine, file: Path) -> dict[str, Any]:
    with _warnings() as warnings:
        return {"added": engine.index.judging.add_qrels(file), "warnings": warnings}


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Collect the warnings that this thread logs. The list is filled when the block ends."""
    logger, handler = logging.getLogger("searchlab"), BufferingHandler(1 << 31)
    thread = threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread and record.levelno >= logging.WARNING)
    messages: list[str] = []
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        messages += (_OPTION_ADVICE.sub("", record.getMessage()) for record in handler.buffer)


def _load(engine: Engine, add: Callable[..., dict[str, Any]], name: str, content: bytes) -> Reply:
    """Messages name the user's file, and not its copy."""
    suffixes = [end for end in PurePath(name).suffixes[-2:] if end[1:].isalnum() and len(end) < 9]
    with TemporaryDirectory() as folder:
        file = Path(folder, "upload" + "".join(suffixes))
        file.write_bytes(content)
        try:
            reply = add(engine, file)
        except SearchlabError as error:
            if str(file) not in str(error):
                raise
            raise UsageError(str(error).replace(str(file), name)) from None
    reply["warnings"] = [text.replace(str(file), name) for text in reply["warnings"]]
    return Reply(reply)
