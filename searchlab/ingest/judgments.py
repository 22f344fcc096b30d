"""Read relevance judgments: BEIR's three columns, or TREC's four."""

import csv
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from searchlab.errors import InputError, SearchlabError, UsageError
from searchlab.ingest.fields import BadRecordError, as_id, find_field
from searchlab.ingest.text import read_lines

Judgments = dict[str, dict[str, int]]  # query id -> document id -> grade

_COLUMNS = (
    ("query_id", "qid", "query", "topic"),
    ("corpus_id", "doc_id", "docid", "docno", "document_id", "document", "pid"),
    ("score", "relevance", "grade", "rel", "label"),
)
_TREC_ROW = re.compile(r"\s*\S+\s+Q?0\s+\S+\s+\S+\s*")
_HEADER_WITHIN = 10


def read_judgments(path: Path, encoding: str | None = None) -> Judgments:
    lines = list(read_lines(path, encoding))
    delimiter, columns, header_line = _find_layout(lines[:_HEADER_WITHIN])
    judgments: Judgments = {}
    for number, line in lines:
        cells = _split(line, delimiter)
        if not cells or _header(cells):
            continue
        try:
            if columns is None and delimiter == "\t" and _TREC_ROW.fullmatch(line):
                cells = line.split()  # As in trec_eval, tabs and spaces may be mixed.
            query, document, grade = _read_row(cells, columns)
            if judgments.setdefault(query, {}).setdefault(document, grade) != grade:
                raise BadRecordError(f"query {query!r} already has another grade for {document!r}")
        except BadRecordError as error:
            if number > header_line:  # Above the header it is a title.
                raise InputError(path, number, str(error)) from None
    if not judgments:
        raise SearchlabError(f"{path} holds no judgments.")
    return judgments


def as_judgments(grades: Mapping[Any, Mapping[Any, Any]]) -> Judgments:
    """Judgments from Python, read as those of a file are."""
    try:
        return {
            as_id(query): {as_id(key): _read_grade(str(grade)) for key, grade in own.items()}
            for query, own in grades.items()
        }
    except (AttributeError, BadRecordError) as error:
        raise UsageError(
            f"Judgments must be {{query id: {{document id: grade}}}}: {error}."
        ) from None


def _find_layout(lines: list[tuple[int, str]]) -> tuple[str | None, list[int] | None, int]:
    """The delimiter; and the columns that a header names, and its line."""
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
    except csv.Error:  # A cell of over 128 kB: the row is then reported for its shape.
        return [line]
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def _header(cells: list[str]) -> list[int] | None:
    names = [name for usual in _COLUMNS if (name := find_field(cells, usual))]
    return [cells.index(name) for name in names] if len(names) == len(_COLUMNS) else None


def _read_row(cells: list[str], columns: list[int] | None) -> tuple[str, str, int]:
    if columns is None and len(cells) in (3, 4):
        columns = [0, len(cells) - 2, len(cells) - 1]  # TREC's second column means nothing.
    if columns is None or max(columns) >= len(cells) or not all(cells[n] for n in columns):
        raise BadRecordError("a judgment needs a query id, a document id and a grade")
    query, document, grade = (cells[column] for column in columns)
    return query, document, _read_grade(grade)


def _read_grade(cell: str) -> int:
    with suppress(ValueError):
        grade = float(cell.replace(",", "."))
        if grade.is_integer() and abs(grade) < 1000 and not re.search(r",[0-9]{3}", cell):
            return int(grade)
    raise BadRecordError(f"the grade {cell!r:.40} is not a whole number below 1,000")
