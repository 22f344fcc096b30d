"""The fields of an index that searchlab made on a cluster."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from searchlab.arrays import Ints
from searchlab.cluster.clause import NOTHING, Clause
from searchlab.cluster.fields import filters, sorting
from searchlab.cluster.fields.filter_fields import NAMES, VALUES, Mark, field_key
from searchlab.cluster.fields.listing import MOST_LISTED, list_terms
from searchlab.cluster.fields.stored_field import VALUE_REQUEST, StoredField
from searchlab.cluster.snapshot import VanishedError
from searchlab.ingest.fields import find_field, plain_name
from searchlab.lexical.bags import Bags
from searchlab.store.columns import (
    BUILT_IN_FIELDS,
    FieldValues,
    find_metadata_field,
    unknown_field,
)
from searchlab.store.comparisons import NO_CONTEXT, Comparer
from searchlab.store.field_index import FieldIndex
from searchlab.store.field_tests import FieldTest
from searchlab.store.file_fields import FILE_FIELDS

if TYPE_CHECKING:
    from searchlab.cluster.native_snapshot import NativeSnapshot


class NativeFieldIndex(FieldIndex):
    def __init__(self, snapshot: "NativeSnapshot") -> None:
        self._snapshot = snapshot

    def select(self, test: FieldTest, truth: bool) -> Clause:
        if not self._snapshot.size:
            return NOTHING
        return filters.select(self._field(test.field), test, truth)

    def names(self) -> list[str]:
        return [*BUILT_IN_FIELDS, *self._metadata_keys(), *filter(self._is_from_files, FILE_FIELDS)]

    @property
    def most_sorted(self) -> int:
        return sorting.MOST_SORTED

    def comparer(self, name: str) -> Comparer:
        return self._field(name).comparer() if self._snapshot.size else NO_CONTEXT

    def values_at(self, name: str, ordinals: Ints) -> FieldValues:
        snapshot, keys = self._snapshot, self._snapshot.ids_at(ordinals)
        hits = {snapshot.id_of(hit): hit for hit in snapshot.hits_for(keys, VALUE_REQUEST)}
        if len(hits) < len(keys):
            raise VanishedError(f"Documents of {snapshot.connection.address} keep being deleted.")
        values = list(map(self._field(name).value_in, map(hits.__getitem__, keys))) if keys else []
        return FieldValues(values, np.arange(len(keys), dtype=np.int32))

    def shortlists(
        self, name: str, is_descending: bool, query: Bags, allowed: Clause | None, k: int
    ) -> list[tuple[Clause, int]] | None:
        if not self._snapshot.size or k > self.most_sorted:
            return None
        matching = self._snapshot.searcher.matching(query)
        matching = matching if allowed is None else matching & allowed
        parts = sorting.shortlists(self._field(name), is_descending, matching, k)
        return [(part if allowed is None else part & allowed, depth) for part, depth in parts]

    def counts(self, name: str) -> Iterable[tuple[Any, int]] | None:
        field = self._field(name)
        counts = [(value, field.marks[mark]) for mark, value in field.constants().items()]
        for kind in field.kinds:
            if (of_kind := field.counts(kind)) is None:
                return None
            counts += of_kind
        return counts

    def sample_metadata(self, count: int) -> list[dict[str, Any]]:
        body = {"_source": ["metadata"], "size": count, "sort": ["number"]}
        hits = self._snapshot.connection.search(body | {"track_total_hits": False})["hits"]["hits"]
        return [json.loads(hit["_source"]["metadata"]) for hit in hits]

    def file_groups(self, field: str) -> dict[str, int] | None:
        return self._filled(field).listed(VALUES, Mark.FROM_FILE)

    def _field(self, name: str) -> StoredField:
        """It tries the same readings of the name as `columns.read_column`, in the same order."""
        if (filled := find_field(FILE_FIELDS, [name])) and self._is_from_files(filled):
            self._check_one_spelling(filled, name)
            return self._filled(filled)
        if name not in BUILT_IN_FIELDS and name in self._metadata_keys():
            return StoredField(self._snapshot, name, field_key(".", name))
        if filled := find_field(BUILT_IN_FIELDS, [name]):
            return self._filled(filled)
        keys = self._metadata_keys()
        if (found := find_metadata_field(keys, name)) is None:
            derived = [one for one in FILE_FIELDS if one not in keys and self._is_from_files(one)]
            raise unknown_field(name, [*BUILT_IN_FIELDS, *keys], derived)
        outer, path = found
        if not path or outer != name.partition(".")[0]:
            self._check_one_spelling(outer, name)
        key = field_key(".", outer)
        for inner in path:
            key = field_key(key, plain_name(inner))
        field = StoredField(self._snapshot, name, key)
        if path and not field.marks:
            raise unknown_field(name)
        if Mark.AMBIGUOUS in field.marks:
            raise self._snapshot.refusal(f"Using {name}, which one object spells in two ways,")
        return field

    def _filled(self, name: str) -> StoredField:
        return StoredField(self._snapshot, name, field_key("", name))

    def _is_from_files(self, name: str) -> bool:
        return Mark.FROM_FILE in self._filled(name).marks

    def _check_one_spelling(self, key: str, name: str) -> None:
        """A folder chooses by the order in which documents came, and a cluster has none."""
        alike = [one for one in self._metadata_keys() if plain_name(one) == plain_name(key)]
        if len(alike) > 1:
            raise self._snapshot.refusal(f"Using {name!r} for {alike[0]!r} or {alike[1]!r}")

    def _metadata_keys(self) -> list[str]:
        def read() -> list[str] | None:
            names = list_terms(self._snapshot.connection, NAMES)
            return None if names is None else sorted(map(json.loads, names))

        if (keys := self._snapshot.once(NAMES, read)) is None:
            raise self._snapshot.refusal(f"Using metadata of over {MOST_LISTED:,} different fields")
        return keys
