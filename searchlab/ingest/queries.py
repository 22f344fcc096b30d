"""Read a file of queries: records of any format, TREC topics, or one query a line."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from searchlab.errors import InputError, SearchlabError, UsageError
from searchlab.ingest.fields import (
    BadRecordError,
    Record,
    Wanted,
    as_id,
    as_text,
    find_field,
    no_field,
)
from searchlab.ingest.formats import RECORD_READERS, choose_format
from searchlab.ingest.input_file import InputFile, open_input
from searchlab.ingest.options import ReaderOptions
from searchlab.ingest.records.delimited import find_layout

log = logging.getLogger(__name__)

MAX_QUERY_CHARACTERS = 100_000

_ID_FIELDS = ("_id", "id", "query_id", "qid", "topic_id", "num", "query_no", "topic")
_TEXT_FIELDS = ("text", "query", "question", "title")


def read_queries(
    path: str | os.PathLike[str], encoding: str | None = None, fields: Sequence[str] = ()
) -> dict[str, str]:
    """Each query's text by its id, in the file's order. With no ids, they count from 1."""
    texts: Wanted = [(name,) for name in fields] or [_TEXT_FIELDS]
    wanted = [_ID_FIELDS, *texts]
    queries: dict[str, str] = {}
    has_ids = None
    with open_input(path, encoding) as file:
        for number, (place, record) in enumerate(_records(file, wanted), 1):
            try:
                if isinstance(record, BadRecordError):
                    raise record
                id_field = find_field(record, _ID_FIELDS)
                if has_ids is None and not id_field and len(record) > len(texts):
                    cause = no_field("id", record, _ID_FIELDS)
                    log.warning("%s: %s, so the queries are numbered from 1.", file.name, cause)
                has_ids = bool(id_field) if has_ids is None else has_ids
                if has_ids and not id_field:
                    raise BadRecordError(no_field("id", record, _ID_FIELDS))
                key = as_id(record[id_field]) if id_field else str(number)
                text = _text(record, texts)
                if queries.setdefault(key, text) != text:
                    raise BadRecordError(f"an earlier, different query has the id {key!r}")
            except BadRecordError as error:
                raise InputError(file.name, place, error) from None
    if not queries:
        raise SearchlabError(f"{file.name} holds no queries.")
    return queries


def as_queries(texts: Mapping[Any, Any]) -> dict[str, str]:
    """Queries from Python, read as those of a file are."""
    try:
        return {as_id(key): as_text(text, "query") for key, text in texts.items()}
    except (AttributeError, BadRecordError) as error:
        raise UsageError(f"Queries must be {{id: text}}: {error}.") from None


def _records(file: InputFile, wanted: Wanted) -> Iterator[Record]:
    name = choose_format(file)
    if name not in RECORD_READERS:
        separator, header = find_layout(file, wanted)
        # Commas are common in a query, and tabs are not.
        is_prose = any(len(cell.split()) > 2 for cell in header.cells)
        has_header = header.recognised > 1 and not is_prose
        if not has_header and not (separator == "\t" and len(header.cells) > 1):
            lines = [(number, line.strip()) for number, line in file.filled_lines()]
            is_headed = bool(lines and find_field([lines[0][1]], _TEXT_FIELDS))
            return ((number, {"text": line}) for number, line in lines[is_headed:])
        name = "tsv"
    return RECORD_READERS[name](file, wanted, ReaderOptions())


def _text(record: Mapping[str, Any], wanted: Wanted) -> str:
    parts = []
    for usual in wanted:
        if (field := find_field(record, usual)) is None:
            raise BadRecordError(no_field("query", record, usual, "--query-field"))
        parts.append(as_text(record[field], field))
    if len(text := " ".join(parts)) > MAX_QUERY_CHARACTERS:
        raise BadRecordError(f"the query exceeds {MAX_QUERY_CHARACTERS:,} characters")
    return text
