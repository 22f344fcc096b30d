"""The routes by which the page keeps queries and grades their hits."""

import logging
import re
import shlex
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi import Request as HttpRequest
from starlette.concurrency import run_in_threadpool

from searchlab.errors import SearchlabError, UsageError
from searchlab.jobs.judge import JudgedQuery, StoredGrade
from searchlab.jobs.stored_queries import Queries
from searchlab.server.disconnects import STOPS_ON_DISCONNECT
from searchlab.server.engine import Engine, Served
from searchlab.server.judging_schemas import (
    Added,
    GradeListing,
    Loaded,
    NewGrade,
    NewQueries,
    Pooling,
    Rankers,
    Turn,
    Undone,
)
from searchlab.server.replies import Reply, takes_file
from searchlab.store.grades import StaleGradeError
from searchlab.store.location import index_name
from searchlab.store.snapshot import Snapshot

router = APIRouter(prefix="/api/judging", tags=["judging"])

FileName = Annotated[str, Query(max_length=255)]
_FLAG_ADVICE = re.compile(r"; [^;]* --[a-z][^;]*(?=\.$)")  # The page has no flags.


@router.get("/next", response_model=Turn, dependencies=[STOPS_ON_DISCONNECT])
def next_to_grade(engine: Served, asked: Annotated[Pooling, Query()]) -> Reply:
    """The documents to grade next, and how the rankers stand."""
    rankers = asked.ranker or engine.judging.rankers()
    command = ["searchlab", "compare", _check(engine, rankers)]
    command += [word for spec in rankers for word in ("--ranker", spec)]
    turn: dict[str, Any] = {
        "pending": [asdict(pending) for pending in engine.judging.next(rankers, asked.count)],
        "standing": asdict(engine.judging.progress(rankers)),
    }
    return Reply(turn | {"command": shlex.join(command)})


@router.get("/rankers", response_model=Rankers)
def pooled_rankers(engine: Served) -> Reply:
    """The rankers that the index is judged for."""
    return Reply({"rankers": engine.judging.rankers()})


@router.put("/rankers", status_code=204)
def choose_rankers(engine: Served, given: Rankers) -> None:
    _check(engine, given.rankers)
    engine.judging.set_rankers(given.rankers)


@router.get("/grades", response_model=list[StoredGrade])
def list_grades(engine: Served, asked: Annotated[GradeListing, Query()]) -> Reply:
    """The latest first."""
    return Reply([asdict(stored) for stored in engine.judging.grades(**dict(asked))])


@router.post("/grades", status_code=204)
def grade(engine: Served, given: NewGrade) -> None:
    """0 is not relevant, 1 partly and 2 relevant. It is on disk when this answers."""
    with _unless_stale():
        engine.judging.grade(**dict(given))


@router.post("/grades/file", response_model=Loaded, openapi_extra=takes_file("*/*"))
async def load_grades(engine: Served, name: FileName, http: HttpRequest) -> Reply:
    """Add the grades of the file that is the body. Its queries must be stored."""

    def add(file: Path) -> dict[str, Any]:
        with _warnings() as warnings:
            return {"added": engine.judging.add_qrels(file), "warnings": warnings}

    return Reply(await run_in_threadpool(_load, add, name, await http.body()))


@router.post("/undo", response_model=Undone)
def undo(engine: Served, given: NewGrade | None = None) -> Reply:
    """Take back the grade that was posted with this body; with none, the last of anyone's."""
    if given is None:
        undone = engine.judging.undo()
        return Reply({"undone": undone and asdict(undone)})
    with _unless_stale():
        engine.judging.take_back(**dict(given))
    return Reply({"undone": given.model_dump(exclude={"version"})})


@router.get("/queries", response_model=list[JudgedQuery])
def list_queries(engine: Served) -> Reply:
    return Reply([asdict(own) for own in engine.judging.queries()])


@router.post("/queries", response_model=Added)
def add_queries(engine: Served, given: NewQueries) -> Reply:
    return Reply(_add_queries(engine, given.queries))


@router.post("/queries/file", response_model=Added, openapi_extra=takes_file("*/*"))
async def load_queries(engine: Served, name: FileName, http: HttpRequest) -> Reply:
    """Add the queries of the file that is the body. Its `name` tells its format."""
    add = partial(_add_queries, engine)
    return Reply(await run_in_threadpool(_load, add, name, await http.body()))


@router.delete("/queries", status_code=204)
def remove_query(engine: Served, id: str) -> None:
    """Its grades go with it."""
    engine.judging.remove_query(id)


@router.get("/export", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def export(engine: Served, what: Literal["qrels", "trec", "queries"] = "qrels") -> Response:
    """The grades as JSON Lines or as TREC qrels, or the queries as JSON Lines."""
    if what == "queries":
        text, content = engine.judging.queries_text(), "queries"
    else:
        text, content = engine.judging.qrels_text("trec" if what == "trec" else "jsonl"), "grades"
    if not text:
        raise UsageError(f"There are no {content} to export yet.")
    return Response(text, media_type="text/plain")


def _check(engine: Engine, rankers: Sequence[str]) -> str:
    """Refuse a ranker that this server does not run. Returns the index's name."""

    def check(snapshot: Snapshot) -> str:
        for spec in rankers:
            engine.check_ranker(snapshot, spec)
        return index_name(snapshot.folder)

    return engine.read(check)


@contextmanager
def _unless_stale() -> Iterator[None]:
    try:
        yield
    except StaleGradeError as error:
        raise HTTPException(409, str(error)) from None


def _add_queries(engine: Engine, queries: Queries) -> dict[str, Any]:
    before = {query.id for query in engine.judging.queries()}
    with _warnings() as warnings:
        ids = engine.judging.add_queries(queries)
    return {"ids": ids, "added": len(set(ids) - before), "warnings": warnings}


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """A list that gets, as the block ends, what this thread would have told a terminal."""
    logger, handler, thread = (
        logging.getLogger("searchlab"),
        BufferingHandler(1 << 31),
        threading.get_ident(),
    )
    handler.addFilter(lambda record: record.thread == thread and record.levelno >= logging.WARNING)
    messages: list[str] = []
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        messages += (_FLAG_ADVICE.sub("", record.getMessage()) for record in handler.buffer)


def _load(add: Callable[[Path], dict[str, Any]], name: str, content: bytes) -> dict[str, Any]:
    """Messages name the user's file, and not its copy."""
    suffixes = [end for end in PurePath(name).suffixes[-2:] if end[1:].isalnum() and len(end) < 9]
    with TemporaryDirectory() as folder:
        file = Path(folder, "upload" + "".join(suffixes))
        file.write_bytes(content)
        try:
            reply = add(file)
        except SearchlabError as error:
            if str(file) not in str(error):
                raise
            raise UsageError(str(error).replace(str(file), name)) from None
    return reply | {"warnings": [text.replace(str(file), name) for text in reply["warnings"]]}
