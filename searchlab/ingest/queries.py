"""Read a file of queries."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from searchlab.errors import InputError, SearchlabError, UsageError
from searchlab.ingest.fields import BadRecordError, as_id, as_text, find_field, no_field
from searchlab.ingest.jsonl import read_objects

MAX_QUERY_CHARACTERS = 100_000

_ID_FIELDS = ("_id", "id", "query_id", "qid")
_TEXT_FIELDS = ("text", "query", "question", "title")


def read_queries(path: Path, encoding: str | None = None) -> dict[str, str]:
    """Each query's text by its id, in the file's order."""
    queries: dict[str, str] = {}
    for line, record in read_objects(path, encoding):
        try:
            id_field, text_field = find_field(record, _ID_FIELDS), find_field(record, _TEXT_FIELDS)
            if id_field is None:
                raise no_field("id", record, _ID_FIELDS)
            if text_field is None:
                raise no_field("text", record, _TEXT_FIELDS)
            key, text = as_id(record[id_field]), as_text(record[text_field], text_field)
            if len(text) > MAX_QUERY_CHARACTERS:
                raise BadRecordError(f"the query exceeds {MAX_QUERY_CHARACTERS:,} characters")
            if queries.setdefault(key, text) != text:
                raise BadRecordError(f"an earlier, different query has the id {key!r}")
        except BadRecordError as error:
            raise InputError(path, line, str(error)) from None
    if not queries:
        raise SearchlabError(f"{path} holds no queries.")
    return queries


def as_queries(texts: Mapping[Any, Any]) -> dict[str, str]:
    """Queries from Python, read as those of a file are."""
    try:
        return {as_id(key): as_text(text, "query") for key, text in texts.items()}
    except (AttributeError, BadRecordError) as error:
        raise UsageError(f"Queries must be {{id: text}}: {error}.") from None
