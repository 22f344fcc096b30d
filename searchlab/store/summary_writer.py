"""Write a commit's summary: a delta while that is small, or a new base."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from searchlab.analysis.strings import terminated
from searchlab.arrays import Array, Longs, distinct
from searchlab.lexical.segment import CAPACITY, Segment
from searchlab.lexical.sorted_ids import MAX_ID_BYTES, SortedIds
from searchlab.lexical.summary import Base, Delta, Summary
from searchlab.store.catalog import Catalog
from searchlab.store.checksums import checked_file
from searchlab.store.transaction import new_file

# A delta holds at most this share of its base, and at most one segment's worth. So a new base
# costs little for each change that led to it, and a delta stays quick to write and to read.
_DELTA_SHARE = 1 / 16


def derive_summary(catalog: Catalog, segments: Sequence[Segment]) -> Summary:
    """From the documents and the postings alone, as a fresh build would."""
    return Summary(segments, None, _all_documents(catalog).as_delta())


class _Changes:
    """The documents that a commit adds and removes."""

    def __init__(self) -> None:
        self.numbers, self.removed = array("q"), array("q")
        self.ids = bytearray()

    def add(self, numbers: Longs, ids: bytes) -> None:
        self.numbers.frombytes(numbers.tobytes())
        self.ids += ids

    def as_delta(self) -> Delta:
        numbers, removed = np.asarray(self.numbers), np.asarray(self.removed)
        added = SortedIds.sort(self.ids, numbers, removed)
        return Delta(distinct(removed[~np.isin(removed, numbers)]), added)


def _all_documents(catalog: Catalog) -> _Changes:
    changes, cursor = _Changes(), catalog.execute("SELECT number, id FROM documents")
    while rows := cursor.fetchmany(512):
        numbers, ids = zip(*rows, strict=True)
        sound = [key.replace("\0", "\ufffd") for key in ids]  # Damage can put one in.
        changes.add(np.asarray(array("q", numbers)), terminated(sound))
    return changes


class SummaryWriter:
    """Tell it of every document that comes or goes, then call `gather` and `write`."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._changes = _Changes()
        self._has_stored = True
        self._base: Base | None = None
        self._delta = Delta.read(None)
        if catalog.setting("summary") is None:
            self.start_over()

    def start_over(self) -> None:
        """Trust nothing of the stored summary."""
        self._changes, self._has_stored = _all_documents(self._catalog), False

    def add(self, numbers: range, ids: bytes) -> None:
        """Each id is followed by NUL."""
        self._changes.add(np.arange(numbers.start, numbers.stop, dtype=np.int64), ids)

    def remove(self, numbers: Iterable[int]) -> None:
        self._changes.removed.extend(numbers)

    def gather(self) -> None:
        """Join this commit's changes to the stored delta. Of the base it reads only the sizes."""
        if self._has_stored:
            catalog, delta = self._catalog, self._catalog.setting("delta")
            self._base = Base(checked_file(catalog, catalog.setting("summary")))
            self._delta = Delta.read(delta and checked_file(catalog, delta))
        self._delta = self._delta.followed_by(self._changes.as_delta())
        self._changes = _Changes()

    @property
    def settled_segments(self) -> int:
        """How many segments the base covers. They are the first, and must stay as they are."""
        return self._base.segment_count if self._base else 0

    @property
    def recent_numbers(self) -> Array:
        """Those of the live documents in the other segments."""
        return self._delta.added.numbers

    def is_delta_small(self, recent_rows: int) -> bool:
        base, (removed, added) = self._base, self._delta
        if base is None or base.id_bytes + len(added.ids.text) > MAX_ID_BYTES:
            return False
        return recent_rows + len(removed) <= min(_DELTA_SHARE * base.size, CAPACITY)

    def drop_base(self) -> None:
        """Make every document a recent one, so that any segment may be rewritten."""
        if self._base:
            added = self._base.sorted_ids().changed(*self._delta)
            self._base, self._delta = None, Delta(self._delta.removed[:0], added)

    def write(self, recent_segments: Sequence[Segment]) -> None:
        path = new_file(self._catalog.folder, "summary")
        if self._base:
            self._delta.write(path)
        else:
            Summary(recent_segments, None, self._delta).write_base(path)
            self._catalog.set_setting("summary", path.name)
        self._catalog.set_setting("delta", path.name if self._base else None)
