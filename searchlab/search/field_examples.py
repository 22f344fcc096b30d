"""The fields that a filter can test, with some of their values."""

from typing import Any

import numpy as np

from searchlab.arrays import Ints
from searchlab.search.hits import whole_document
from searchlab.store.snapshot import Snapshot

_SAMPLE = 32  # documents
_EXAMPLES = 3


def field_examples(snapshot: Snapshot) -> dict[str, list[Any]]:
    """The names come from every document, and the values from a few, so a rare field has none."""
    seen: dict[str, list[Any]] = {name: [] for name in snapshot.field_index.names()}
    for key in sorted(stored.id for stored in snapshot.documents_at(snapshot.sample(_SAMPLE))):
        document = whole_document(snapshot, key)
        for name, value in ({"id": key, "title": document.title} | document.metadata).items():
            if name in seen and value not in (None, "", [], *seen[name]):
                seen[name].append(value)
    return {
        name: [values[place] for place in _evenly_spaced(len(values), _EXAMPLES)]
        for name, values in seen.items()
    }


def _evenly_spaced(size: int, most: int) -> Ints:
    return np.linspace(0, size - 1, min(size, most)).astype(np.int32)
