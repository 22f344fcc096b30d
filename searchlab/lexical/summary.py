"""A commit's summary: what is derived from all its segments, stored so that opening reads nothing.

It also numbers the live documents in the bytewise order of their ids. Every ranker speaks of a
document by that "ordinal", so a tie is broken by comparing two integers.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from searchlab.analysis.strings import ABSENT, Strings
from searchlab.arrays import Array, Ints, Longs, narrowed
from searchlab.checked_files import CheckedFile, map_arrays, write_arrays
from searchlab.lexical.segment import CAPACITY, Segment
from searchlab.lexical.statistics import Scales, count_holders, derive_scales
from searchlab.lexical.term_weights import DEFAULT_WEIGHTINGS, Weighting


def write_summary(path: Path, segments: Sequence[Segment], numbers: Longs, ids: Strings) -> None:
    """`numbers` and `ids` are those of the live documents, in the order of the ids."""
    numbers = narrowed(numbers, np.int32, np.int64)
    by_number = np.argsort(numbers).astype(np.int32)
    places = np.empty(len(numbers), np.uint32)
    arrays: dict[str, Array] = {"id_text": ids.text, "id_offsets": ids.offsets}
    live = []
    for place, segment in enumerate(segments):
        ordinals = arrays[f"{place}.ordinals"] = _ordinals_of(segment.numbers, numbers, by_number)
        live.append(ordinals != ABSENT)
        firsts = segment.first_rows[:-1][live[-1][segment.first_rows[:-1]]]
        places[ordinals[firsts]] = place * CAPACITY + firsts
    arrays |= {"numbers": numbers, "by_number": by_number, "places": places}
    arrays["rows"] = np.array([sum(map(np.count_nonzero, live))], np.int64)
    holders = count_holders(segments, live)
    arrays |= {f"{place}.holders": held for place, held in enumerate(holders)}
    for weighting in DEFAULT_WEIGHTINGS:
        for place, scales in enumerate(derive_scales(weighting, segments, live, holders)):
            for name, array in scales._asdict().items():
                arrays[f"{place}.{weighting.name}.{name}"] = array
    write_arrays(path, arrays)


class Summary:
    """Each array is verified when it is first asked for."""

    def __init__(self, file: CheckedFile, segment_count: int) -> None:
        self._arrays = map_arrays(file)
        self._segment_count = segment_count
        self.size = len(self._arrays["numbers"])

    @cached_property
    def rows(self) -> int:
        """How many records and sections are live. Before format 3, each document was one row."""
        return self._arrays["rows"].whole.item() if "rows" in self._arrays else self.size

    @property
    def ids(self) -> Strings:
        return Strings(self._arrays["id_text"].whole, self._arrays["id_offsets"].whole)

    @property
    def numbers(self) -> Array:
        """Ordinal -> number in the catalogue."""
        return self._arrays["numbers"].whole

    @property
    def places(self) -> Array:
        """Ordinal -> segment * CAPACITY + the local number of its first row."""
        return self._arrays["places"].whole

    @cached_property
    def ordinals(self) -> list[Ints]:
        """For each segment: local number -> ordinal, or ABSENT if deleted."""
        return self._of_each_segment("ordinals")

    @cached_property
    def holders(self) -> list[Ints]:
        """For each segment: term -> how many live rows of the index hold it."""
        return self._of_each_segment("holders")

    def has_id(self, key: str) -> bool:
        (text, offsets), wanted = self.ids, key.encode() + b"\0"

        def id_at(ordinal: int) -> bytes:
            return text[offsets[ordinal] : offsets[ordinal + 1]].tobytes()

        ordinal = bisect_left(range(self.size), wanted, key=id_at)
        return ordinal < self.size and id_at(ordinal) == wanted

    def numbers_at(self, ordinals: Ints) -> Array:
        return self._arrays["numbers"].take(ordinals)

    def ordinals_of(self, numbers: Longs) -> Ints:
        """ABSENT for a document that was deleted or replaced."""
        return _ordinals_of(numbers, self.numbers, self._arrays["by_number"].whole)

    def stored_scales(self, weighting: Weighting) -> list[Scales] | None:
        if weighting not in DEFAULT_WEIGHTINGS:
            return None
        parts = (self._of_each_segment(f"{weighting.name}.{name}") for name in Scales._fields)
        return list(map(Scales, *parts))

    def _of_each_segment(self, name: str) -> list[Array]:
        return [self._arrays[f"{place}.{name}"].whole for place in range(self._segment_count)]


def _ordinals_of(wanted: Longs, numbers: Longs, by_number: Ints) -> Ints:
    if not len(numbers):
        return np.full(len(wanted), ABSENT, np.int32)
    places = np.searchsorted(numbers, wanted.astype(numbers.dtype), sorter=by_number)
    found = by_number.take(places, mode="clip")
    return np.where(numbers[found] == wanted, found, ABSENT).astype(np.int32)
