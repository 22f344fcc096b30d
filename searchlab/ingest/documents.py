"""Records to documents: which field is the id, the title and the text; the rest is metadata."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from searchlab.errors import InputError
from searchlab.ingest.fields import BadRecordError, as_id, as_text, find_field, is_missing, no_field

log = logging.getLogger(__name__)

_ID_FIELDS = (
    "_id",
    "id",
    "doc_id",
    "docid",
    "docno",
    "document_id",
    "documentid",
    "pid",
    "uid",
    "uuid",
)
_TITLE_FIELDS = ("title", "headline", "subject")
_TEXT_FIELDS = ("text", "contents", "content", "body", "abstract", "passage", "description")
_MAX_WARNINGS = 5


class Document(NamedTuple):
    id: str
    title: str
    text: str
    metadata: str  # a JSON object
    file: str  # with `line`, where it was read
    line: int


class _Layout(NamedTuple):
    id: str | None
    title: str | None
    text: str | None
    others: tuple[str, ...]
    surprises: tuple[str, ...]  # what its owner may not expect


def to_documents(
    records: Iterable[tuple[int, Mapping[str, Any]]], file: str, id_prefix: str = ""
) -> Iterator[Document]:
    """`records` come with their line numbers."""
    warned: set[str] = set()
    for line, record in records:
        try:
            if not isinstance(record, dict | Mapping):  # The test for dict is much the faster.
                raise BadRecordError(f"a document must be a mapping, not {record!r:.40}")
            layout = _layout(tuple(record))
            title = as_text(record[layout.title], layout.title) if layout.title else ""
            text = as_text(record[layout.text], layout.text) if layout.text else ""
            metadata = _metadata(record, layout.others) if layout.others else "{}"
            key = as_id(record[layout.id]) if layout.id else _content_id(title, text, metadata)
            key = as_id(id_prefix + key) if id_prefix else key
        except BadRecordError as error:
            raise InputError(file, line, str(error)) from None
        for surprise in layout.surprises:
            if surprise not in warned and len(warned) < _MAX_WARNINGS:
                warned.add(surprise)
                log.warning("%s, line %d: %s.", file, line, surprise)
        yield Document(key, title, text, metadata, file, line)


@lru_cache(maxsize=256)
def _layout(names: tuple[str, ...]) -> _Layout:
    key, title, text = (find_field(names, own) for own in (_ID_FIELDS, _TITLE_FIELDS, _TEXT_FIELDS))
    if text is None and title is None:
        raise no_field("text", names, _TEXT_FIELDS)
    others = tuple(name for name in names if name not in (key, title, text))
    surprises = []
    if key is None:
        surprises.append(f"{no_field('id', names, _ID_FIELDS)}, so the id comes from the content")
    if text is None and others:
        surprises.append(f"{no_field('text', names, _TEXT_FIELDS)}, so only the title is searched")
    if second := find_field(others, _TEXT_FIELDS):
        surprises.append(f"'{text}' is searched, and '{second}' is only kept as metadata")
    return _Layout(key, title, text, others, tuple(surprises))


def _metadata(record: Mapping[str, Any], names: tuple[str, ...]) -> str:
    values = {name: None if is_missing(record[name]) else record[name] for name in names}
    nested = values.get("metadata")
    # BEIR nests its metadata. Lift it, unless that would overwrite a field.
    if isinstance(nested, dict) and not nested.keys() & values.keys():
        values = {name: value for name, value in values.items() if name != "metadata"} | nested
    try:
        return json.dumps(
            values, sort_keys=True, separators=(",", ":"), allow_nan=False, default=_plain
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise BadRecordError(f"its metadata cannot be stored as JSON ({error})") from None


def _plain(value: Any) -> Any:
    """What JSON lacks but a data frame's row is likely to hold."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it has a {type(value).__name__}")


def _content_id(*parts: str) -> str:
    """Unlike a row number, this stays the same when other records come and go."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]
