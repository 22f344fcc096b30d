"""The fields that a filter can test, with some of their values."""

from typing import Any

import numpy as np

from searchlab.arrays import Ints
from searchlab.search.hits import whole_document
from searchlab.store.file_fields import FILE_FIELDS, has_file_field
from searchlab.store.folder_snapshot import FolderSnapshot

_SAMPLE = 32  # documents
_EXAMPLES = 3


def field_examples(snapshot: FolderSnapshot) -> dict[str, list[Any]]:
    """The names come from every document, and the values from a few, so a rare field has none."""
    names = [
        *snapshot.once("source fields", snapshot.source_fields),
        *(name for name in FILE_FIELDS if has_file_field(snapshot.sources, name)),
        *snapshot.labels.annotators,
    ]
    seen: dict[str, list[Any]] = {name: [] for name in names}
    for key in snapshot.ids_at(_evenly_spaced(snapshot.size, _SAMPLE)):
        document = whole_document(snapshot, key)
        for name, value in ({"id": key, "title": document.title} | document.metadata).items():
            if value not in (None, "", [], *seen.setdefault(name, [])):
                seen[name].append(value)
    return {
        name: [values[place] for place in _evenly_spaced(len(values), _EXAMPLES)]
        for name, values in seen.items()
    }


def _evenly_spaced(size: int, most: int) -> Ints:
    return np.linspace(0, size - 1, min(size, most)).astype(np.int32)
