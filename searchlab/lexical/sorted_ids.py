"""Documents in the bytewise order of their ids, which a commit keeps by merging."""

from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import Strings, copy_bytes
from searchlab.arrays import Array, Bytes, Ints, Longs, Out, frozen, narrowed
from searchlab.errors import SearchlabError
from searchlab.kernels import kernel, subroutine

MAX_ID_BYTES = (1 << 31) - 1  # of all an index's ids together


class SortedIds(NamedTuple):
    ids: Strings
    numbers: Array  # each one's number in the catalogue

    @classmethod
    def sort(cls, terminated: bytes | bytearray, numbers: Longs, removed: Longs) -> "SortedIds":
        """Of ids in any order, each followed by NUL. It leaves out the removed numbers."""
        _check_size(len(terminated))
        ids = Strings.from_bytes(terminated)
        order = np.arange(len(numbers), dtype=np.int32)[~np.isin(numbers, removed)]
        _sort(ids, order, np.empty_like(order))
        return cls(ids.select(order), narrowed(numbers, np.int32, np.int64)[order])

    def changed(self, removed: Longs, added: "SortedIds") -> "SortedIds":
        """Without the documents that have these numbers, and with the added ones."""
        if not len(self.numbers):
            return added
        kept = self.numbers.astype(np.result_type(self.numbers, added.numbers), copy=False)
        gaps = np.empty(0, np.int64)
        if len(removed):
            gaps = np.flatnonzero(np.isin(kept, removed))
            kept = np.delete(kept, gaps)
        freed = int((self.ids.offsets[gaps + 1] - self.ids.offsets[gaps]).sum())
        _check_size(size := len(self.ids.text) - freed + len(added.ids.text))
        text = np.empty(size, np.uint8)
        offsets = np.zeros(len(kept) + len(added.numbers) + 1, np.int32)
        places = np.empty(len(added.numbers), np.int64)
        _merge(self.ids, gaps, added.ids, text, offsets, places)
        ids = Strings(frozen(text), frozen(offsets))
        return SortedIds(ids, np.insert(kept, places, added.numbers))


def _check_size(size: int) -> None:
    if size > MAX_ID_BYTES:
        raise SearchlabError("The ids of one index cannot exceed 2 GB in all.")


@kernel
def _sort(ids: Strings, order: Out[Ints], scratch: Out[Ints]) -> None:
    """A merge sort, which passes over runs that are in order already, as most sources' are."""
    width = 1
    while width < len(order):
        for start in range(0, len(order) - width, 2 * width):
            if _precedes(ids, order[start + width], ids, order[start + width - 1]):
                _merge_runs(ids, order[start : start + 2 * width], width, scratch)
        width *= 2


@subroutine
def _merge_runs(ids: Strings, order: Ints, middle: int, scratch: Ints) -> None:
    for left in range(middle):
        scratch[left] = order[left]
    left, right = 0, middle
    while left < middle:
        place = left + right - middle
        if right < len(order) and _precedes(ids, order[right], ids, scratch[left]):
            order[place], right = order[right], right + 1
        else:
            order[place], left = scratch[left], left + 1


@kernel
def _merge(
    old: Strings,
    gaps: Longs,
    added: Strings,
    text: Out[Bytes],
    offsets: Out[Ints],
    places: Out[Longs],
) -> None:
    """Copy the old ids in runs, each of which ends at a gap or where an added id belongs.

    `places` gets, for each added id, how many of the old ones that stay come before it.
    """
    start = count = gap = 0
    for new in range(len(places) + 1):
        is_last = new == len(places)
        end = len(old.offsets) - 1 if is_last else _place_among(old, start, added, new)
        while gap < len(gaps) and gaps[gap] < end:
            count = _append(old, start, gaps[gap], text, offsets, count)
            start, gap = gaps[gap] + 1, gap + 1
        count, start = _append(old, start, end, text, offsets, count), end
        if not is_last:
            places[new] = count - new
            count = _append(added, new, new + 1, text, offsets, count)


@subroutine
def _place_among(old: Strings, low: int, added: Strings, new: int) -> int:
    high = len(old.offsets) - 1
    while low < high:
        middle = (low + high) // 2
        if _precedes(old, middle, added, new):
            low = middle + 1
        else:
            high = middle
    return low


@subroutine
def _precedes(ids: Strings, place: int, others: Strings, other: int) -> bool:
    here, there = np.uint64(ids.offsets[place]), np.uint64(others.offsets[other])
    while ids.text[here] and ids.text[here] == others.text[there]:
        here, there = here + np.uint64(1), there + np.uint64(1)
    return bool(ids.text[here] < others.text[there])


@subroutine
def _append(ids: Strings, start: int, end: int, text: Bytes, offsets: Ints, count: int) -> int:
    """Copy these ids to follow the first `count` in `text`. Returns the new count."""
    first, target = ids.offsets[start], offsets[count]
    copy_bytes(ids.text, first, ids.offsets[end], text, target)
    for step in range(1, end - start + 1):
        offsets[np.uint64(count + step)] = ids.offsets[np.uint64(start + step)] - first + target
    return count + end - start
