"""Read another tool's run: TREC's six columns, `{query: {document: score}}` as JSON, or a frame."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from searchlab.errors import InputError, Place, SearchlabError, UnreadableError
from searchlab.ingest.fields import BadRecordError, as_id
from searchlab.ingest.frames import FRAME, Columns, Frame, row_at
from searchlab.ingest.input_file import InputFile, open_input
from searchlab.ingest.qrels import DOCUMENT_COLUMNS, QUERY_COLUMNS

Scores = dict[str, dict[str, float]]  # query id -> document id -> score

_Row = tuple[Place, str, str, object, float | None]  # query, document, score and rank
_AMBIGUOUS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_COLUMNS = "query, Q0, document, rank, score and tag"
_JSON_SHAPE = "a run in JSON is {query: {document: score}}"


class Run(NamedTuple):
    scores: Scores
    is_reversed: bool  # its scores mostly rise with its ranks, as distances do
    tag: str | None = None  # the last column of a TREC run, where searchlab puts the ranker's spec


def read_run(path: str | os.PathLike[str], encoding: str | None = None) -> Run:
    with open_input(path, encoding) as file:
        if file.head.startswith("{"):
            return _collect(_json(file), file.name)
        first = file.head.partition("\n")[0].split()
        return _collect(_trec(file), file.name)._replace(tag=first[5] if len(first) == 6 else None)


def frame_run(frame: Frame, name: str = FRAME) -> Run:
    """The run in a data frame, which errors call `name`. With no scores, its ranks order it."""
    return _collect(_frame(Columns(frame, name), name), name)


def _collect(rows: Iterable[_Row], name: str) -> Run:
    run: Scores = {}
    trend, before = 0, ("", 0.0, 0.0)
    for place, query, key, cell, rank in rows:
        if (score := _number(cell)) is None:
            raise InputError(name, place, f"the score {cell!r:.40} is not a number")
        if isinstance(cell, str) and _AMBIGUOUS.fullmatch(cell):
            cause = f"the comma in {cell!r} could mark thousands or decimals; use a point"
            raise InputError(name, place, cause)
        if run.setdefault(query, {}).setdefault(key, score) != score:
            raise InputError(name, place, f"query {query!r} already has another score for {key!r}")
        if rank is not None:
            slope = (score - before[1]) * (rank - before[2]) * (query == before[0])
            trend, before = trend + (slope > 0) - (slope < 0), (query, score, rank)
    if not run:
        raise SearchlabError(f"{name} holds no hits.")
    return Run(run, trend > 0)


def _frame(columns: Columns, name: str) -> Iterator[_Row]:
    queries = columns.require("query id", QUERY_COLUMNS)
    keys = columns.require("document id", DOCUMENT_COLUMNS)
    if (ranks := columns.find(["rank"])) is None:
        scores, ranks = columns.require("score", ["score"]), [None] * len(keys)
    elif (found := columns.find(["score"])) is None:
        scores = [rank if (number := _number(rank)) is None else -number for rank in ranks]
    else:
        scores = found
    for row, (query, key, score, rank) in enumerate(zip(queries, keys, scores, ranks, strict=True)):
        try:
            yield row_at(row), as_id(query), as_id(key), score, _number(rank)
        except BadRecordError as error:
            raise InputError(name, row_at(row), error) from None


def _trec(file: InputFile) -> Iterator[_Row]:
    is_first = True
    for number, line in file.filled_lines():
        cells = line.split()
        rank = _number(cells[3]) if len(cells) in (5, 6) else None
        is_header = is_first and len(cells) in (5, 6) and cells[4].lower() in ("score", "sim")
        if is_header or cells[0] == "#" or (cells[0].startswith("#") and rank is None):
            continue
        is_first = False
        if rank is None:
            cause = f"a line of a run has six columns: {_COLUMNS}; and no id has a space"
            raise InputError(file.name, number, cause)
        yield number, cells[0], cells[2], cells[4], rank


def _json(file: InputFile) -> Iterator[_Row]:
    try:
        with file.text() as text:
            # As pairs, so that a repeated key loses nothing.
            run = json.loads(text.read().lstrip("\ufeff"), object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise InputError(file.name, error.lineno, f"it is not JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise UnreadableError(file.name, _JSON_SHAPE) from None
    for query, scores in run:
        place = f"query {query!r:.40}"
        try:
            if not isinstance(scores, tuple):
                raise BadRecordError(_JSON_SHAPE)
            if fault := file.check("".join([query, *dict(scores)])):
                raise fault
            yield from ((place, as_id(query), as_id(key), score, None) for key, score in scores)
        except BadRecordError as error:
            raise InputError(file.name, place, error) from None


def _number(cell: object) -> float | None:
    if type(cell) is float:
        return None if math.isnan(cell) else cell
    try:
        value = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return None if math.isnan(value) else value
