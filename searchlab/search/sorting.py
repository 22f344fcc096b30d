"""Order the documents that match by a field of their metadata."""

import re
from typing import Any

import numpy as np

from searchlab.arrays import Ints, Longs
from searchlab.errors import UsageError
from searchlab.store.comparisons import Comparer, SortKey
from searchlab.store.snapshot import Snapshot

_DIRECTION = re.compile(r"(?is)(.*?)(?::\s*(asc|desc))?\s*")


class Order:
    def __init__(self, snapshot: Snapshot, sort: str) -> None:
        """`sort` is a field's name, which may end in `:desc` or `:asc`."""
        parts = _DIRECTION.fullmatch(sort) if isinstance(sort, str) else None
        if not parts or not (field := parts[1].strip()):
            raise UsageError(f"Sort by a field, as in 'year' or 'year:desc', not {sort!r:.40}.")
        self._is_descending = (parts[2] or "").lower() == "desc"
        empty: tuple[list[Any], Ints] = [], np.zeros(0, np.int32)
        self._values, self._choices = snapshot.column(field) if snapshot.size else empty
        self._comparer = Comparer(self._values)

    def of(self, ordinals: Ints) -> Longs:
        """The places of these documents in order. Equal values keep theirs, and none comes last."""
        held, choices = np.unique(self._choices[ordinals], return_inverse=True)
        keys = [self._key(self._values[choice]) for choice in held.tolist()]
        ordered = sorted(set(filter(None, keys)), reverse=self._is_descending)
        ordered.sort(key=lambda key: key[0])
        ranks: dict[SortKey | None, int] = {key: rank for rank, key in enumerate(ordered)}
        by_value = np.array([ranks.get(key, len(ranks)) for key in keys], np.int64)
        return np.argsort(by_value[choices], kind="stable")

    def _key(self, value: Any) -> SortKey | None:
        if isinstance(value, list):  # It stands where the first of its items would.
            keys = sorted(filter(None, map(self._key, value)), reverse=self._is_descending)
            return min(keys, key=lambda key: key[0], default=None)
        return self._comparer.sort_key(value)
