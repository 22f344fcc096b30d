"""One field of every document, as its distinct values and each document's choice among them."""

import json
import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Ints
from searchlab.errors import UsageError
from searchlab.ingest.fields import find_field
from searchlab.lexical.summary import Summary
from searchlab.messages import plural
from searchlab.store.annotations import LabelTable
from searchlab.store.catalog import Catalog
from searchlab.store.file_fields import FILE_FIELDS, file_field_values, has_file_field
from searchlab.store.source_tables import SourceTables
from searchlab.store.stored_documents import all_ids, all_metadata, all_titles

log = logging.getLogger(__name__)

_BUILT_IN_FIELDS = ("id", "title")
_FIELDS = "FROM json_each(?) AS document, json_each(document.value) AS field"
_BATCH = 256  # documents whose metadata SQLite parses at once


class FieldValues(NamedTuple):
    values: list[Any]  # the first is None, for documents without the field
    choices: Ints  # for each ordinal, the place of its value in `values`


def read_column(catalog: Catalog, summary: Summary, name: str) -> FieldValues:
    """`name` may be in any letter case, and `a.b` reaches into the object `a`."""
    rows, path = _rows(catalog, name)
    distinct: dict[tuple[str, Any], int] = {("null", None): 0}
    numbers, choices = [], []
    for number, kind, value in rows:
        numbers.append(number)
        choices.append(distinct.setdefault((kind, value), len(distinct)))
    by_ordinal = np.zeros(len(summary.numbers), np.int32)
    by_ordinal[summary.ordinals_of(np.array(numbers, np.int64))] = choices
    values = [_follow(_decode(kind, value), path) for kind, value in distinct]
    if path and all(value is None for value in values):
        raise UsageError(f"No document has the field {name!r}.")
    return FieldValues(values, by_ordinal)


def source_fields(catalog: Catalog) -> list[str]:
    keys: dict[str, None] = {}
    for _, metadata in _batches(catalog):
        keys |= dict.fromkeys(catalog.column(f"SELECT DISTINCT field.key {_FIELDS}", metadata))
    return [*_BUILT_IN_FIELDS, *keys]


def _batches(catalog: Catalog) -> Iterator[tuple[tuple[int, ...], str]]:
    """Some documents' numbers, and their metadata as one JSON array."""
    rows = (row for row in all_metadata(catalog) if row[1] != b"{}")
    while batch := list(islice(rows, _BATCH)):
        numbers, metadata = zip(*batch, strict=True)
        yield numbers, f"[{b','.join(metadata).decode(errors='replace')}]"


def _values(catalog: Catalog, key: str) -> Iterator[tuple[int, str, Any]]:
    query = f"SELECT document.key, field.type, field.value {_FIELDS} WHERE field.key = ?"
    for numbers, metadata in _batches(catalog):
        for place, kind, value in catalog.execute(query, (metadata, key)):
            yield numbers[place], kind, value


def _rows(catalog: Catalog, name: str) -> tuple[Iterable[Any], list[str]]:
    """Each document's number, JSON type and value; and what is left of a dotted name."""
    labels, sources = LabelTable(catalog), SourceTables(catalog)
    annotators = labels.annotators
    if field := find_field(annotators, [name]):
        if missing := len(labels.unlabelled(annotators[field])):
            cure = f"`annotate` with `field={field!r}` labels them"
            log.warning("The field %s lacks %s; %s.", field, plural(missing, "new document"), cure)
        return _unless_own(catalog, field, labels.given_by(annotators[field])), []
    if (field := find_field(FILE_FIELDS, [name])) and has_file_field(sources, field):
        return _unless_own(catalog, field, file_field_values(sources, field)), []
    if name not in _BUILT_IN_FIELDS and (rows := list(_values(catalog, name))):
        return rows, []
    if column := find_field(_BUILT_IN_FIELDS, [name]):
        texts = all_ids(catalog) if column == "id" else all_titles(catalog)
        return ((number, "text", text) for number, text in texts), []
    known = source_fields(catalog)
    outer, *path = name.split(".")
    if found := find_field(known, [name]):
        return _values(catalog, found), []
    if found := find_field(known[len(_BUILT_IN_FIELDS) :], [outer]):
        return _values(catalog, found), path
    derived = [
        field for field in FILE_FIELDS if field not in known and has_file_field(sources, field)
    ]
    fields = ", ".join([*known[:22], *derived, *annotators]) + ", ..." * (len(known) > 22)
    raise UsageError(f"No document has the field {name!r}; there are {fields}.")


def _unless_own(catalog: Catalog, field: str, given: Iterable[tuple[int, Any]]) -> Iterable[Any]:
    """The rows of a field that we fill. A document's own field of that name overrides it."""
    merged = {number: (number, "text", value) for number, value in given}
    for key in source_fields(catalog):
        if find_field([key], [field]):
            merged |= {row[0]: row for row in _values(catalog, key) if row[1] != "null"}
    return merged.values()


def _decode(kind: str, value: Any) -> Any:
    if kind in ("array", "object"):
        return json.loads(value)
    return bool(value) if kind in ("true", "false") else value


def _follow(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(find_field(value, [name])) if isinstance(value, dict) else None
    return value
