"""Read relevance judgments: BEIR's three columns, TREC's four, SMART's pairs, or records."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from searchlab.errors import InputError, Place, SearchlabError, UsageError
from searchlab.ingest.fields import BadRecordError, as_id, find_field
from searchlab.ingest.format_choice import choose_format, read_records
from searchlab.ingest.formats import Format
from searchlab.ingest.frames import FRAME, Columns, Frame, is_frame, row_at
from searchlab.ingest.input_file import InputFile, open_input
from searchlab.ingest.pool_marks import MODEL_LABELLED, PoolMark
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.smart import unpadded

Judgments = dict[str, dict[str, int]]  # query id -> document id -> grade

QUERY_COLUMNS = ("query_id", "qid", "q_id", "query", "topic")
DOCUMENT_COLUMNS = ("corpus_id", "doc_id", "docid", "docno", "document_id", "document", "pid")
_GRADE_COLUMNS = ("score", "relevance", "grade", "rel", "label")
_COLUMNS = QUERY_COLUMNS, DOCUMENT_COLUMNS, _GRADE_COLUMNS
_TREC_ROW = re.compile(r"\s*\S+\s+(?:Q?0|pool:\S+|model-labelled)\s+\S+\s+\S+\s*")
# SMART's "query document 0 0.0" lists what is relevant. As TREC's, it would judge the document 0.
_SMART_ROW = re.compile(r"\s*([0-9]+)\s+(0*[1-9][0-9]*)(?:\s+0\s+0(?:\.0*)?)?\s*")
_INCOMPLETE = "a judgment needs a query id, a document id and a grade"
_NOT_PEOPLES = (
    f"this grade is {MODEL_LABELLED}, and judgments are people's; compare with `judge=...` again, "
    "which keeps the model's grades apart"
)
_HEADER_WITHIN = 10
_FRAME = f"{FRAME} of judgments"

_Row = tuple[Place, str, str, int, object]  # the last is TREC's iteration, which may hold a mark


class Qrels(Judgments):
    """Judgments, and the marks of those queries that searchlab pooled."""

    def __init__(self, judgments: Judgments | None = None) -> None:
        super().__init__(judgments or {})
        self.marks: dict[str, PoolMark] = {}

    def pooled_rankers(self) -> Sequence[str]:
        return next((mark.rankers for mark in self.marks.values()), ())


def read_judgments(path: str | os.PathLike[str], encoding: str | None = None) -> Qrels:
    with open_input(path, encoding) as file:
        row = choose_format(file)
        # A text file's rows need no header here, so even a CSV is read by its lines.
        has_records = row.has_records and (row.content == "binary" or row.name in ("json", "jsonl"))
        return _collect(_records(file, row) if has_records else _lines(file), file.name)


def _collect(rows: Iterable[_Row], name: str) -> Qrels:
    judgments = Qrels()
    for place, query, document, grade, extra in rows:
        if extra == MODEL_LABELLED:
            raise InputError(name, place, _NOT_PEOPLES)
        if extra and query not in judgments.marks and (mark := PoolMark.parse(extra)):
            judgments.marks[query] = mark
        if judgments.setdefault(query, {}).setdefault(document, grade) != grade:
            cause = f"query {query!r} already has another grade for {document!r}"
            raise InputError(name, place, cause)
    if not judgments:
        raise SearchlabError(f"{name} holds no judgments.")
    return judgments


def _frame_rows(frame: Frame) -> Iterator[_Row]:
    columns = Columns(frame, _FRAME)
    # Beside a label, `score` is a ranker's, as in a run that was joined with its judgments.
    usual = QUERY_COLUMNS, DOCUMENT_COLUMNS, ("label", "relevance", "score", "grade", "rel")
    required = list(map(columns.require, ("query id", "document id", "grade"), usual))
    marks = columns.find(["pool"]) or columns.find(["iteration"])
    for row, (query, document, grade) in enumerate(zip(*required, strict=True)):
        try:
            judgment = as_id(query), as_id(document), _read_grade(str(grade))
        except BadRecordError as error:
            raise InputError(_FRAME, row_at(row), error) from None
        yield row_at(row), *judgment, marks and marks[row]


def _records(file: InputFile, row: Format) -> Iterator[_Row]:
    for place, record in read_records(row, file, _COLUMNS, ReaderOptions()):
        try:
            if isinstance(record, BadRecordError):
                raise record
            if all(isinstance(grades, dict) for grades in record.values()):
                for query, grades in _nested(record).items():
                    yield from ((place, query, *judgment, None) for judgment in grades.items())
                continue
            values = [record[field] for usual in _COLUMNS if (field := find_field(record, usual))]
            if len(values) < len(_COLUMNS):
                raise BadRecordError(_INCOMPLETE)
            query, document, grade = as_id(values[0]), as_id(values[1]), _read_grade(str(values[2]))
            yield place, query, document, grade, record.get("pool") or record.get("iteration")
        except BadRecordError as error:
            raise InputError(file.name, place, error) from None


def _lines(file: InputFile) -> Iterator[_Row]:
    lines = list(file.filled_lines())
    pairs = [(number, pair) for number, line in lines if (pair := _SMART_ROW.fullmatch(line))]
    if len(pairs) == len(lines):
        for number, pair in pairs:
            yield number, unpadded(pair[1]), unpadded(pair[2]), 1, None
        return
    delimiter, columns, header_line = _find_layout(lines[:_HEADER_WITHIN])
    for number, line in lines:
        cells = _split(line, delimiter)
        if not cells or _header(cells):
            continue
        if columns is None and delimiter == "\t" and _TREC_ROW.fullmatch(line):
            cells = line.split()  # As in trec_eval, tabs and spaces may be mixed.
        try:
            usual = cells[1] if len(cells) == 4 else None
            mark = next((cell for cell in cells if cell.startswith("pool:")), usual)
            yield number, *_read_row(cells, columns), mark
        except BadRecordError as error:
            if number > header_line:  # Above the header it is a title.
                raise InputError(file.name, number, error) from None


def as_judgments(grades: Mapping[Any, Mapping[Any, Any]] | Frame) -> Qrels:
    """Judgments from Python, read as those of a file are."""
    if isinstance(grades, Qrels):
        return grades
    if is_frame(grades):
        return _collect(_frame_rows(grades), _FRAME)
    try:
        return Qrels(_nested(grades))
    except (AttributeError, BadRecordError) as error:
        shape = "{query id: {document id: grade}}"
        raise UsageError(f"Judgments must be {shape}: {error}.") from None


def _nested(judgments: Mapping[Any, Mapping[Any, Any]]) -> Judgments:
    return {
        as_id(query): {as_id(key): _read_grade(str(grade)) for key, grade in grades.items()}
        for query, grades in judgments.items()
    }


def _find_layout(lines: list[tuple[int, str]]) -> tuple[str | None, list[int] | None, int]:
    """The delimiter, the columns that a header names, and the header's line."""
    for number, line in lines:
        for delimiter in ("\t", ",", ";", "|", None):
            if columns := _header(_split(line, delimiter)):
                return delimiter, columns, number
    first = lines[0][1] if lines else ""
    return next((mark for mark in "\t,;" if len(_split(first, mark)) in (3, 4)), None), None, 0


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # A huge cell: the row is then reported for its shape.
        return [line]
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def _header(cells: list[str]) -> list[int] | None:
    names = [name for usual in _COLUMNS if (name := find_field(cells, usual))]
    return [cells.index(name) for name in names] if len(names) == len(_COLUMNS) else None


def _read_row(cells: list[str], columns: list[int] | None) -> tuple[str, str, int]:
    if columns is None and len(cells) in (3, 4):
        columns = [0, len(cells) - 2, len(cells) - 1]  # TREC's second is the iteration.
    if columns is None or max(columns) >= len(cells) or not all(cells[n] for n in columns):
        raise BadRecordError(_INCOMPLETE)
    query, document, grade = (cells[column] for column in columns)
    return query, document, _read_grade(grade)


def _read_grade(cell: str) -> int:
    if cell in ("False", "True"):  # As pandas holds and writes a test of relevance.
        return int(cell == "True")
    with suppress(ValueError):
        grade = float(cell.replace(",", "."))
        if grade.is_integer() and abs(grade) < 1000 and not re.search(r",[0-9]{3}", cell):
            return int(grade)
    raise BadRecordError(f"the grade {cell!r:.40} is not a whole number below 1,000")
