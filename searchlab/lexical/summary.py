"""A commit's summary: what depends on all its segments together.

It is stored as a *base*, which describes an earlier commit in full, and a *delta*, which lists the
documents that have come and gone since. A small commit writes only a delta.

It also numbers the live documents in the bytewise order of their ids. Every ranker speaks of a
document by that "ordinal", so a tie is broken by comparing two integers.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT, Strings
from searchlab.arrays import Array, Bools, Doubles, Floats, Ints, Longs, frozen
from searchlab.checked_files import CheckedArray, CheckedFile, map_arrays, write_arrays
from searchlab.forks import ForkSafeLock
from searchlab.lexical import statistics
from searchlab.lexical.norm_cache import cached_norms
from searchlab.lexical.segment import CAPACITY, Segment
from searchlab.lexical.sorted_ids import SortedIds
from searchlab.lexical.statistics import Counted, Scales
from searchlab.lexical.term_weights import TfIdf, Weighting
from searchlab.threads import map_in_threads

_STORED = TfIdf()  # BM25's norms need no pass over the postings, so they are not stored.


class Base:
    """It covers a commit's first segments. The summary of formats 1 and 2 is one, with more in it.

    Each array is verified when it is first asked for.
    """

    def __init__(self, file: CheckedFile) -> None:
        self._arrays = map_arrays(file)
        self.size = len(self._arrays["numbers"])
        self.id_bytes = len(self._arrays["id_text"])
        self.segment_count = sum(name.endswith(".holders") for name in self._arrays)

    def sorted_ids(self) -> SortedIds:
        return _read_ids(self._arrays)

    def of_each_segment(self, name: str) -> list[Array]:
        return [self._arrays[f"{place}.{name}"].whole for place in range(self.segment_count)]


class Delta(NamedTuple):
    """How the live documents differ from a base's."""

    removed: Longs  # numbers of the base's documents
    added: SortedIds

    @classmethod
    def read(cls, file: CheckedFile | None) -> "Delta":
        if file is None:
            no_ids = Strings(np.empty(0, np.uint8), np.zeros(1, np.int32))
            return cls(np.empty(0, np.int64), SortedIds(no_ids, np.empty(0, np.int32)))
        arrays = map_arrays(file)
        return cls(arrays["removed"].whole, _read_ids(arrays))

    def write(self, path: Path) -> None:
        write_arrays(path, {"removed": self.removed, **_id_arrays(self.added)})

    def followed_by(self, later: "Delta") -> "Delta":
        of_the_base = later.removed[~np.isin(later.removed, self.added.numbers)]
        removed = np.concatenate([self.removed, of_the_base])
        return Delta(removed, self.added.changed(later.removed, later.added))


class Summary:
    """Each part is read, or derived, when it is first asked for."""

    def __init__(
        self,
        segments: Sequence[Segment],
        base: Base | None,
        delta: Delta,
        delta_path: Path | None = None,
    ) -> None:
        """With no base, the delta adds every document, and all is derived from the segments."""
        self._segments = segments
        self._base = base
        self._delta = delta
        self._delta_path = delta_path
        self._lock = ForkSafeLock()
        self.size = (base.size if base else 0) - len(delta.removed) + len(delta.added.numbers)

    @cached_property
    def rows(self) -> int:
        """How many records and sections are live."""
        return int(sum(map(np.count_nonzero, self._live)))

    @cached_property
    def ids(self) -> Strings:
        return self._sorted_ids.ids

    @property
    def numbers(self) -> Array:
        """Ordinal -> number in the catalogue."""
        return self._sorted_ids.numbers

    @cached_property
    def places(self) -> Array:
        """Ordinal -> segment * CAPACITY + the local number of its first row."""
        places = np.empty(self.size, np.uint32)
        for place, ordinals in enumerate(self.ordinals):
            firsts = np.flatnonzero((np.diff(ordinals, prepend=ABSENT) != 0) & self._live[place])
            places[ordinals[firsts]] = place * CAPACITY + firsts
        return places

    @cached_property
    def ordinals(self) -> list[Ints]:
        """For each segment: local number -> ordinal, or ABSENT if deleted."""
        return [frozen(self.ordinals_of(segment.numbers)) for segment in self._segments]

    @cached_property
    def holders(self) -> list[Ints]:
        """For each segment: term -> how many live rows of the index hold it."""
        if self._base is None:
            return statistics.count_holders(self._segments, self._live)
        holders = self._base.of_each_segment("holders")
        if self._delta_path is None:
            return holders
        was_live = map(np.isfinite, self._base.of_each_segment("tfidf.norms"))
        earlier = list(map(Counted, holders, was_live))
        return statistics.count_holders(self._segments, self._live, earlier)

    def ordinal_of(self, key: str) -> int | None:
        (text, offsets), wanted = self.ids, key.encode() + b"\0"

        def id_at(ordinal: int) -> bytes:
            return text[offsets[ordinal] : offsets[ordinal + 1]].tobytes()

        ordinal = bisect_left(range(self.size), wanted, key=id_at)
        return ordinal if ordinal < self.size and id_at(ordinal) == wanted else None

    def ordinals_of(self, numbers: Longs) -> Ints:
        """ABSENT for a document that was deleted or replaced."""
        ordinals: Ints = self._by_number.take(numbers, mode="clip") - 1
        return ordinals

    def scales(self, weighting: Weighting) -> list[Scales]:
        all_norms = self._norms(weighting)
        return [
            Scales(frozen(statistics.frequencies(weighting, segment).astype("f4")), frozen(norms))
            for segment, norms in zip(self._segments, all_norms, strict=True)
        ]

    def agrees_with(self, other: "Summary") -> bool:
        """Also whether the segments hold each live document once."""
        mine, theirs = ([each.ids.text, each.numbers, *each.holders] for each in (self, other))
        indexed = sum(
            np.count_nonzero(alive[segment.first_rows[:-1]])
            for segment, alive in zip(self._segments, self._live, strict=True)
        )
        # Another CPU may have rounded a logarithm the other way.
        is_close = partial(np.allclose, rtol=1e-6, atol=0)
        return bool(
            self.size == other.size == indexed
            and all(map(np.array_equal, mine, theirs))
            and all(map(is_close, self._norms(_STORED), other._norms(_STORED)))
        )

    def write_base(self, path: Path) -> None:
        arrays, holders = _id_arrays(self._sorted_ids), self.holders
        for place, norms in enumerate(self._vector_norms(_STORED, holders)):
            arrays |= {f"{place}.holders": holders[place], f"{place}.tfidf.norms": norms}
        write_arrays(path, arrays)

    @cached_property
    def _sorted_ids(self) -> SortedIds:
        if self._base is None:
            return self._delta.added
        of_the_base = self._base.sorted_ids()
        return of_the_base.changed(*self._delta) if self._delta_path else of_the_base

    @cached_property
    def _by_number(self) -> Ints:
        """Each ordinal plus 1, so that unused numbers take no memory. It begins and ends with 0."""
        table = np.zeros(int(self.numbers.max(initial=0)) + 2, np.int32)
        table[self.numbers] = np.arange(1, self.size + 1, dtype=np.int32)
        return table

    @cached_property
    def _live(self) -> list[Bools]:
        return [ordinals != ABSENT for ordinals in self.ordinals]

    def _norms(self, weighting: Weighting) -> list[Floats]:
        if not isinstance(weighting, TfIdf):
            lengths = [statistics.term_counts(weighting, segment) for segment in self._segments]
            return statistics.derive_norms(weighting, self._segments, self._live, lengths)

        def derive() -> list[Floats]:
            return self._vector_norms(weighting, self.holders)

        if weighting != _STORED or self._base is None:
            return derive()
        if self._delta_path is None:
            return self._base.of_each_segment("tfidf.norms")
        with self._lock:  # One thread derives them, and the others read its file.
            return cached_norms(self._delta_path, list(map(len, self._segments)), derive)

    def _vector_norms(self, weighting: TfIdf, holders: list[Ints]) -> list[Floats]:
        rows = self.rows

        def lengths_in(segment: Segment, held: Ints) -> Doubles:
            lengths = statistics.vector_lengths(weighting, segment, held, rows)
            if self._base is None:  # No search follows, which would read them again.
                segment.file.release()
            return lengths

        lengths = map_in_threads(lengths_in, self._segments, holders)
        return statistics.derive_norms(weighting, self._segments, self._live, lengths)


def _read_ids(arrays: dict[str, CheckedArray]) -> SortedIds:
    """Offsets are not stored, since finding them takes little longer than verifying them would."""
    return SortedIds(Strings.from_bytes(arrays["id_text"].whole), arrays["numbers"].whole)


def _id_arrays(sorted_ids: SortedIds) -> dict[str, Array]:
    return {"id_text": sorted_ids.ids.text, "numbers": sorted_ids.numbers}
