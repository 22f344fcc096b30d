"""Read a file of queries: records of any format, TREC topics, or one query a line."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from searchlab.errors import InputError, SearchlabError, UsageError
from searchlab.ingest.fields import (
    MAX_QUERY_CHARACTERS,
    BadRecordError,
    NotAnObjectError,
    Record,
    Wanted,
    as_id,
    as_text,
    find_field,
    missing_field,
    no_field,
)
from searchlab.ingest.format_choice import choose_format, open_table, read_records
from searchlab.ingest.formats import FORMATS
from searchlab.ingest.input_file import InputFile, open_input
from searchlab.ingest.query_columns import HEADINGS, guess_header, likely_heading
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.delimited import find_layout
from searchlab.ingest.records.headers import Row
from searchlab.ingest.records.tables import CellTable, text_records

log = logging.getLogger(__name__)


_ID_FIELDS = ("_id", "id", "query_id", "qid", "topic_id", "num", "query_no", "topic")
_TEXT_FIELDS = ("text", "query", "question", "title")
_ANY_TEXT_FIELDS = (*_TEXT_FIELDS, *HEADINGS)
_JSON_STRINGS = re.compile(r'\[\s*+"(?:[^"\\\n]|\\.)*+"\s*+(?:,|\]\s*+\Z)')


def read_queries(
    path: str | os.PathLike[str], encoding: str | None = None, fields: Sequence[str] = ()
) -> dict[str, str]:
    """Each query's text by its id, in the file's order. With no ids, they count from 1."""
    texts: Wanted = [(name,) for name in fields] or [_ANY_TEXT_FIELDS]
    queries: dict[str, str] = {}
    has_ids = None
    with open_input(path, encoding) as file:
        for number, (place, record) in enumerate(_records(file, texts), 1):
            try:
                if isinstance(record, BadRecordError):
                    raise record
                id_field = find_field(record, _ID_FIELDS)
                if has_ids is None and not id_field and _may_have_ids(record, texts):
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


def _records(file: InputFile, texts: Wanted) -> Iterator[Record]:
    row = choose_format(file)
    if not row.has_records and _JSON_STRINGS.match(file.head):
        row = FORMATS["json"]
    if not row.has_records and _is_table(file, texts):
        row = FORMATS["tsv"]
    if row.gives == "cells":
        with open_table(row, file, [_ID_FIELDS, *texts], ReaderOptions()) as table:
            yield from _rows(table, texts)
    elif row.has_records:
        # In JSON, "queries" is the list around the records, so it must not identify one.
        usual = [_TEXT_FIELDS] if texts == [_ANY_TEXT_FIELDS] else texts
        for place, record in read_records(row, file, [_ID_FIELDS, *usual], ReaderOptions()):
            yield from ((place, query) for query in _unpacked(record, texts, row.name))
    else:
        lines = [(number, line.strip()) for number, line in file.filled_lines()]
        if lines and find_field([lines[0][1]], _ANY_TEXT_FIELDS):
            log.info("%s: the queries are below the heading %r.", file.name, lines.pop(0)[1])
        yield from ((number, {"text": line}) for number, line in lines)


def _is_table(file: InputFile, texts: Wanted) -> bool:
    """Queries often have commas, so only a tab or a known header shows a table."""
    separator, header = find_layout(file, [_ID_FIELDS, *texts])
    is_prose = any(len(cell.split()) > 2 for cell in header.cells)
    has_header = header.recognised > 1 and not is_prose
    is_report = find_field(header.cells, HEADINGS[:-4]) is not None  # The last four are words.
    return len(header.cells) > 1 and (has_header or is_report or separator == "\t")


def _rows(table: CellTable, texts: Wanted) -> Iterator[Record]:
    header = table.header
    name = find_field(header.cells, texts[0]) if header.recognised else None
    if name is None and texts == [_ANY_TEXT_FIELDS]:
        header, name = guess_header(table, _ID_FIELDS)
        if name:
            header = header._replace(cells=["text" if c == name else c for c in header.cells])
            name = "text"
    column = header.cells.index(name) if name else 0

    def rows() -> Iterator[Row]:
        """Google Analytics writes "Grand total" past the last column, in a row with no query."""
        for place, cells in table.rows():
            is_total = isinstance(cells, list) and cells[len(header.cells) :] and not cells[column]
            yield place, [] if is_total and name else cells

    return text_records(table._replace(rows=rows, header=header), [_ID_FIELDS, *texts])


def _unpacked(
    record: Mapping[str, Any] | BadRecordError, texts: Wanted, file_format: str
) -> Iterator[Mapping[str, Any] | BadRecordError]:
    """The queries in a record, a bare string, `{"queries": ["..."]}` or `{id: "..."}`."""
    if isinstance(record, NotAnObjectError) and isinstance(record.value, str):
        record = {"text": record.value}
    is_named = texts != [_ANY_TEXT_FIELDS]
    if isinstance(record, BadRecordError) or is_named or find_field(record, _TEXT_FIELDS):
        yield record
        return
    has_id = find_field(record, _ID_FIELDS)
    name = find_field(record, HEADINGS) or likely_heading(record)
    values = list(record.values())
    items = record[name] if name else values[0] if len(values) == 1 else None
    is_json = file_format in ("json", "jsonl") and not has_id
    if is_json and isinstance(items, list):
        for item in items:
            yield from _unpacked(item if isinstance(item, dict) else {"text": item}, texts, "")
    elif is_json and (pairs := _texts_by_id(items if name or len(values) == 1 else None, record)):
        yield from ({"id": key, "text": text} for key, text in pairs.items())
    else:
        yield {"text" if key == name else key: value for key, value in record.items()}


def _texts_by_id(inner: Any, record: Mapping[str, Any]) -> Mapping[str, str]:
    pairs = inner if isinstance(inner, dict) else record
    is_texts = all(isinstance(text, str) for text in pairs.values())
    # With one key like "q" or "search" it is a record. Ids have digits, or are many.
    has_ids = not (likely_heading(pairs) and len(pairs) < 3) or all(
        re.search("[0-9]", key) for key in pairs
    )
    return pairs if is_texts and has_ids and not find_field(pairs, HEADINGS) else {}


def _may_have_ids(record: Mapping[str, Any], texts: Wanted) -> bool:
    """Whether a field is left over. In a search report, those after the query are counts."""
    return len(record) > len(texts) and not find_field(list(record)[:1], HEADINGS)


def _text(record: Mapping[str, Any], wanted: Wanted) -> str:
    parts = []
    for usual in wanted:
        if (field := find_field(record, usual)) is None:
            raise missing_field("query", record, usual, "query_fields")
        parts.append(as_text(record[field], field))
    if len(text := " ".join(parts)) > MAX_QUERY_CHARACTERS:
        raise BadRecordError(f"the query exceeds {MAX_QUERY_CHARACTERS:,} characters")
    return text
