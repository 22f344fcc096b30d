"""Read queries: records of any format, TREC topics, one query a line, or a data frame."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
    plain_name,
)
from searchlab.ingest.format_choice import choose_format, read_records
from searchlab.ingest.formats import FORMATS
from searchlab.ingest.frames import (
    FRAME,
    Frame,
    frame_records,
    has_labels,
    is_frame,
    is_pandas,
    plain_values,
    row_at,
)
from searchlab.ingest.input_file import InputFile, open_input
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.delimited import find_layout
from searchlab.ingest.records.headers import (
    Cells,
    Header,
    Row,
    are_headings,
    figure_columns,
    first_full_row,
    read_head,
    trimmed,
)
from searchlab.ingest.records.tables import CellTable, text_records

log = logging.getLogger(__name__)

_FRAME = f"{FRAME} of queries"
_ID_FIELDS = ("_id", "id", "query_id", "qid", "q_id", "topic_id", "num", "query_no", "topic")
_TEXT_FIELDS = ("text", "query", "question", "title")
# As Google Analytics, Search Console, Ads, Matomo, Algolia and shops head their reports.
_HEADINGS = (
    *("search_term", "search_terms", "searchterm", "search_query", "search_queries"),
    *("searchquery", "search_keyword", "search_phrase", "search_text", "search_string"),
    *("query_text", "query_string", "top_queries", "queries", "questions", "keyword", "keywords"),
)
_ANY_TEXT_FIELDS = (*_TEXT_FIELDS, *_HEADINGS)
_JSON_STRINGS = re.compile(r'\[\s*+"(?>[^"\\\n]|\\.)*+"\s*+(?:,|\]\s*+\Z)')
_QUERY_WORD = re.compile(
    r"(?:^|_)(?:search(?:es|ed)?|quer(?:y|ies)|questions?|keywords?|terms?|phrases?|q)(?:$|_)"
)
_NOT_THE_QUERY = re.compile(r"(?:^|_)(?:id|no|type|category|count|date|time|page|url|volume)$")


def read_queries(
    path: str | os.PathLike[str], encoding: str | None = None, fields: Sequence[str] = ()
) -> dict[str, str]:
    """Each query's text by its id, in the file's order. With no ids, they count from 1."""
    texts = _wanted(fields)
    with open_input(path, encoding) as file:
        return _collect(_records(file, texts), texts, file.name)


def as_queries(given: Mapping[Any, Any] | Frame, fields: Sequence[str] = ()) -> dict[str, str]:
    """Queries from Python, read as those of a file are. A pandas Series is a mapping."""
    if is_frame(given):
        texts = _wanted(fields)
        return _collect(_frame_records(given, texts), texts, _FRAME)
    if is_pandas(given, "Series"):
        pairs = enumerate(zip(plain_values(given.keys()), plain_values(given), strict=True))
        records = ((row_at(row), {"id": key, "text": text}) for row, (key, text) in pairs)
        return _collect(records, _wanted(()), "Series of queries")
    try:
        return {as_id(key): as_text(text, "query") for key, text in given.items()}
    except (AttributeError, BadRecordError) as error:
        raise UsageError(f"Queries must be {{id: text}}: {error}.") from None


def _wanted(fields: Sequence[str]) -> Wanted:
    return [(name,) for name in fields] or [_ANY_TEXT_FIELDS]


def _collect(records: Iterable[Record], texts: Wanted, name: str) -> dict[str, str]:
    queries: dict[str, str] = {}
    has_ids = None
    for number, (place, record) in enumerate(records, 1):
        try:
            if isinstance(record, BadRecordError):
                raise record
            id_field = find_field(record, _ID_FIELDS)
            if has_ids is None and not id_field and _may_have_ids(record, texts):
                cause = no_field("id", record, _ID_FIELDS)
                log.warning("%s: %s, so the queries are numbered from 1.", name, cause)
            has_ids = bool(id_field) if has_ids is None else has_ids
            if has_ids and not id_field:
                raise BadRecordError(no_field("id", record, _ID_FIELDS))
            key = as_id(record[id_field]) if id_field else str(number)
            text = _text(record, texts)
            if queries.setdefault(key, text) != text:
                raise BadRecordError(f"an earlier, different query has the id {key!r}")
        except BadRecordError as error:
            raise InputError(name, place, error) from None
    if not queries:
        raise SearchlabError(f"{name} holds no queries.")
    return queries


def _frame_records(frame: Any, texts: Wanted) -> Iterator[Record]:
    if is_pandas(frame, "DataFrame") and _has_ids_in_index(frame, texts):
        frame = frame.rename_axis("id")
    for place, record in frame_records(frame, [_ID_FIELDS, *texts], _FRAME):
        yield from ((place, query) for query in _unpacked(record, texts))


def _has_ids_in_index(frame: Any, texts: Wanted) -> bool:
    """Even numbers are ids here: counting from 1 would give queries the judgments of others."""
    index = frame.index
    if index.nlevels > 1 or not index.is_unique or index.dtype.kind in "mM":
        return False
    is_text = any(find_field([index.name], usual) for usual in texts)
    return has_labels(frame) and not (is_text or find_field([*frame, index.name], _ID_FIELDS))


def _records(file: InputFile, texts: Wanted) -> Iterator[Record]:
    row = choose_format(file)
    if not row.has_records and _JSON_STRINGS.match(file.head):
        row = FORMATS["json"]
    elif not row.has_records and _is_table(file, texts):
        row = FORMATS["tsv"]
    if row.gives == "cells":
        with row.read(file, [_ID_FIELDS, *texts], ReaderOptions()) as table:
            yield from _rows(table, texts)
    elif row.has_records:
        # In JSON, "queries" is the list around the records, so it must not identify one.
        usual = [_TEXT_FIELDS] if texts == [_ANY_TEXT_FIELDS] else texts
        is_json = row.name in ("json", "jsonl")
        for place, record in read_records(row, file, [_ID_FIELDS, *usual], ReaderOptions()):
            yield from ((place, query) for query in _unpacked(record, texts, is_json))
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
    is_report = find_field(header.cells, _HEADINGS[:-4]) is not None  # The last four are words.
    return len(header.cells) > 1 and (has_header or is_report or separator == "\t")


def _rows(table: CellTable, texts: Wanted) -> Iterator[Record]:
    header = table.header
    name = find_field(header.cells, texts[0]) if header.recognised else None
    if name is None and texts == [_ANY_TEXT_FIELDS]:
        header, name = _guess_header(table)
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
    record: Mapping[str, Any] | BadRecordError, texts: Wanted, is_json: bool = False
) -> Iterator[Mapping[str, Any] | BadRecordError]:
    """The queries in a record, a bare string, `{"queries": ["..."]}` or `{id: "..."}`."""
    if isinstance(record, NotAnObjectError) and isinstance(record.value, str):
        record = {"text": record.value}
    is_named = texts != [_ANY_TEXT_FIELDS]
    if isinstance(record, BadRecordError) or is_named or find_field(record, _TEXT_FIELDS):
        yield record
        return
    name = find_field(record, _HEADINGS) or _likely_heading(record)
    values = list(record.values())
    items = record[name] if name else values[0] if len(values) == 1 else None
    is_wrapper = is_json and not find_field(record, _ID_FIELDS)
    if is_wrapper and isinstance(items, list):
        for item in items:
            yield from _unpacked(item if isinstance(item, dict) else {"text": item}, texts)
    elif is_wrapper and (pairs := _texts_by_id(items if isinstance(items, dict) else record)):
        yield from ({"id": key, "text": text} for key, text in pairs.items())
    else:
        yield {"text" if key == name else key: value for key, value in record.items()}


def _texts_by_id(pairs: Mapping[str, Any]) -> Mapping[str, str]:
    is_texts = all(isinstance(text, str) for text in pairs.values())
    # With one key like "q" or "search" it is a record. Ids have digits, or are many.
    is_record = _likely_heading(pairs) and len(pairs) < 3
    has_ids = not is_record or all(re.search("[0-9]", key) for key in pairs)
    return pairs if is_texts and has_ids and not find_field(pairs, _HEADINGS) else {}


def _may_have_ids(record: Mapping[str, Any], texts: Wanted) -> bool:
    """Whether a field is left over. In a search report, those after the query are counts."""
    return len(record) > len(texts) and not find_field(list(record)[:1], _HEADINGS)


def _text(record: Mapping[str, Any], wanted: Wanted) -> str:
    parts = []
    for usual in wanted:
        if (field := find_field(record, usual)) is None:
            raise missing_field("query", record, usual, "query_fields")
        parts.append(as_text(record[field], field))
    if len(text := " ".join(parts)) > MAX_QUERY_CHARACTERS:
        raise BadRecordError(f"the query exceeds {MAX_QUERY_CHARACTERS:,} characters")
    return text


def _likely_heading(names: Iterable[str]) -> str | None:
    """The only name with a word like "search" in it."""
    found = [
        name
        for name in names
        if _QUERY_WORD.search(plain := plain_name(name)) and not _NOT_THE_QUERY.search(plain)
    ]
    return found[0] if len(found) == 1 else None


def _guess_header(table: CellTable) -> tuple[Header, str | None]:
    """The header, and the name in it of the queries' column, if that can be told."""
    head, gaps = read_head(table.rows())
    rows = [trimmed(cells) for cells in head]
    if not any(rows):
        return table.header, None
    start = table.header.rows - 1 if table.header.recognised else first_full_row(rows)
    if max(map(len, rows)) == 1 and gaps.count(True) == 1 and gaps.index(True) < len(rows) - 2:
        # In one column, only a blank row tells a title from what follows it.
        start = gaps.index(True) if _is_header(rows[gaps.index(True) :]) else 0
    first, below = rows[start], rows[start + 1 :]
    if table.header.recognised or _is_header(rows[start:]):
        figures = figure_columns(below)
        names = [name for place, name in enumerate(first) if name and place not in figures]
        names = [name for name in names if plain_name(name) not in _ID_FIELDS]
        names = [name for name in names if not _NOT_THE_QUERY.search(plain_name(name))]
        name = names[0] if len(names) == 1 else _likely_heading(names)
        if name and len(first) == 1 and not _likely_heading(first):
            doubt = "if it is a query, put the heading 'query' above it"
            log.warning("%s: %.60r is taken for a heading; %s.", table.file, name, doubt)
        elif name:
            log.info("%s: the queries are in the column %r.", table.file, name)
        return Header(1, start + 1, head[start]), name
    cells = _unheaded_columns(rows, len(head[start]))
    if "text" not in cells:
        return table.header, None
    if are_headings(rows[0]) and not any(map(str.isdigit, rows[0][0])):
        query = (rows[0] + cells)[cells.index("text")]
        log.warning("%s has no header that is known, so %.60r is a query.", table.file, query)
    return Header(0, 0, cells), "text"


def _is_header(rows: list[Cells]) -> bool:
    first, *below = rows
    if not below or first[0][:1].isdigit():
        return False
    figures = [place for place in figure_columns(below) if place < len(first)]
    if figures:
        return not set(figures) & set(figure_columns([first])) and any(first[n] for n in figures)
    if not are_headings(first) or any(re.search(r"[0-9?]", cell) for cell in first):
        return False
    is_styled = all(cell[:1].isupper() or "_" in cell for cell in first if cell)
    if _likely_heading(first) and (is_styled or len(first[-1].split()) == 1 < len(first)):
        return True
    if len(first) > 1 and all(re.search("[0-9]", cells[0]) for cells in below if cells):
        return True  # The ids have digits, and what is above them has none.
    is_plain_below = not any(cells[-1][:1].isupper() for cells in below if cells)
    return is_styled and is_plain_below


def _unheaded_columns(rows: list[Cells], width: int) -> Cells:
    """An id and a query, or a query and its counts."""
    names = [""] * width
    firsts = [cells[0] for cells in rows if cells]
    figures = figure_columns(rows)
    words = [place for place in range(1, max(map(len, rows))) if place not in figures]
    are_codes = all(re.search("[0-9]", cell) and len(cell.split()) < 3 for cell in firsts)
    is_wide = width > 1 and max(map(len, rows)) > 1
    if is_wide and (are_codes or (words and not any(" " in cell for cell in firsts))):
        names[0] = "id"
        names[min(words[0] if words else 1, width - 1)] = "text"
    elif not words or not is_wide:
        names[0] = "text"
    elif width == 2 and all(len(cells[0]) < len(cells[1]) for cells in rows if len(cells) == 2):
        names = ["id", "text"]
    return names
