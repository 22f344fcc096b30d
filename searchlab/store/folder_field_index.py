"""The fields of an index in a folder. A test runs once for each distinct value."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from searchlab.arrays import Bools, Ints
from searchlab.store.catalog import Catalog
from searchlab.store.columns import FieldValues, read_column, source_fields
from searchlab.store.comparisons import Comparer
from searchlab.store.field_index import FieldIndex
from searchlab.store.field_tests import FieldTest
from searchlab.store.file_fields import FILE_FIELDS, file_field_values, group_of, has_file_field
from searchlab.store.stored_documents import all_metadata

if TYPE_CHECKING:
    from searchlab.store.folder_snapshot import FolderSnapshot


class FolderFieldIndex(FieldIndex):
    def __init__(self, snapshot: "FolderSnapshot", catalog: Catalog) -> None:
        self._snapshot, self._catalog = snapshot, catalog

    def select(self, test: FieldTest, truth: bool) -> Bools:
        values, choices = self._column(test.field)
        truths = list(map(test.predicate(Comparer(values)), values))
        example = next((value for value in values if value is not None), None)
        if example is not None and truths.count(None) == len(truths):
            test.fail_to_fit(example)
        by_ordinal: Bools = np.array([found is truth for found in truths], bool)[choices]
        return by_ordinal

    def names(self) -> list[str]:
        sources = self._snapshot.sources
        return [
            *self._snapshot.once("source fields", lambda: source_fields(self._catalog)),
            *(name for name in FILE_FIELDS if has_file_field(sources, name)),
            *self.label_fields(),
        ]

    @property
    def most_sorted(self) -> int:
        return self._snapshot.size

    def comparer(self, name: str) -> Comparer:
        return Comparer(self._column(name).values)

    def values_at(self, name: str, ordinals: Ints) -> FieldValues:
        values, choices = self._column(name)
        return FieldValues(values, choices[ordinals])

    def counts(self, name: str) -> Iterable[tuple[Any, int]]:
        values, choices = self._column(name)
        return zip(values, np.bincount(choices, minlength=len(values)).tolist(), strict=True)

    def sample_metadata(self, count: int) -> list[dict[str, Any]]:
        return [metadata for _, metadata in islice(all_metadata(self._catalog), count)]

    def label_fields(self) -> Sequence[str]:
        return list(self._snapshot.labels.annotators)

    def file_groups(self, field: str) -> dict[str, int]:
        values = file_field_values(self._snapshot.sources, field)
        return Counter(group_of(field, value) for _, value in values)

    def _column(self, name: str) -> FieldValues:
        if not self._snapshot.size:
            return FieldValues([None], np.zeros(0, np.int32))
        summary = self._snapshot.summary
        return self._snapshot.once(
            ("column", name), lambda: read_column(self._catalog, summary, name)
        )
