"""One field of every document, as its distinct values and each document's choice among them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Ints
from searchlab.errors import UsageError
from searchlab.ingest.fields import find_field
from searchlab.lexical.summary import Summary
from searchlab.messages import plural
from searchlab.store.annotations import LabelTable
from searchlab.store.catalog import Catalog
from searchlab.store.comparisons import comparable
from searchlab.store.file_fields import FILE_FIELDS, file_field_values, has_file_field
from searchlab.store.source_tables import SourceTables
from searchlab.store.stored_documents import all_ids, all_metadata, all_titles

log = logging.getLogger(__name__)

BUILT_IN_FIELDS = ("id", "title")
_NESTED = (list, dict)


class FieldValues(NamedTuple):
    values: list[Any]  # None stands for documents without the field
    choices: Ints  # for each document, the place of its value in `values`


def read_column(catalog: Catalog, summary: Summary, name: str) -> FieldValues:
    """`name` may be in any letter case, and `a.b` reaches into the object `a`."""
    rows, path = _rows(catalog, name)
    places: dict[tuple[type, Any], int] = {(type(None), None): 0}
    distinct: list[Any] = [None]
    numbers, choices = [], []
    for number, value in rows:
        kind = type(value)  # It tells True from 1.
        place = places.setdefault((kind, repr(value) if kind in _NESTED else value), len(places))
        if place == len(distinct):
            distinct.append(value)
        numbers.append(number)
        choices.append(place)
    by_ordinal = np.zeros(len(summary.numbers), np.int32)
    by_ordinal[summary.ordinals_of(np.array(numbers, np.int64))] = choices
    values = [_follow(value, path) for value in distinct]
    if path and all(value is None for value in values):
        raise unknown_field(name)
    return FieldValues(values, by_ordinal)


def source_fields(catalog: Catalog) -> list[str]:
    keys: dict[str, Any] = {}
    for _, metadata in all_metadata(catalog):
        keys |= metadata
    return [*BUILT_IN_FIELDS, *keys]


def _values(catalog: Catalog, key: str) -> Iterator[tuple[int, Any]]:
    return ((number, fields[key]) for number, fields in all_metadata(catalog) if key in fields)


def _rows(catalog: Catalog, name: str) -> tuple[Iterable[Any], list[str]]:
    """Each document's number and value, and what is left of a dotted name."""
    labels, sources = LabelTable(catalog), SourceTables(catalog)
    annotators = labels.annotators
    if field := find_field(annotators, [name]):
        if missing := len(labels.unlabelled(annotators[field])):
            cure = f"`annotate` with `field={field!r}` labels them"
            log.warning("The field %s lacks %s; %s.", field, plural(missing, "new document"), cure)
        return _unless_own(catalog, field, labels.given_by(annotators[field])), []
    if (field := find_field(FILE_FIELDS, [name])) and has_file_field(sources, field):
        return _unless_own(catalog, field, file_field_values(sources, field)), []
    if name not in BUILT_IN_FIELDS and (rows := list(_values(catalog, name))):
        return rows, []
    if column := find_field(BUILT_IN_FIELDS, [name]):
        return all_ids(catalog) if column == "id" else all_titles(catalog), []
    known = source_fields(catalog)
    if found := find_metadata_field(known[len(BUILT_IN_FIELDS) :], name):
        return _values(catalog, found[0]), found[1]
    derived = [
        field for field in FILE_FIELDS if field not in known and has_file_field(sources, field)
    ]
    raise unknown_field(name, known, [*derived, *annotators])


def find_metadata_field(keys: list[str], name: str) -> tuple[str, list[str]] | None:
    """The key that a name stands for, and what is left of a dotted name."""
    if found := find_field(keys, [name]):
        return found, []
    outer, *path = name.split(".")
    return (found, path) if (found := find_field(keys, [outer])) else None


def unknown_field(name: str, known: Sequence[str] = (), filled: Sequence[str] = ()) -> UsageError:
    """It lists some of the documents' own fields, and all those that we fill."""
    fields = ", ".join([*known[:22], *filled]) + ", ..." * (len(known) > 22)
    return UsageError(f"No document has the field {name!r}{fields and '; there are '}{fields}.")


def _unless_own(catalog: Catalog, field: str, given: Iterable[tuple[int, Any]]) -> Iterable[Any]:
    """The rows of a field that we fill. A document's own field of that name overrides it."""
    merged = dict(given)
    for key in source_fields(catalog):
        if find_field([key], [field]):
            merged |= {number: own for number, own in _values(catalog, key) if own is not None}
    return merged.items()


def _follow(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(find_field(value, [name])) if isinstance(value, dict) else None
    return comparable(value)
