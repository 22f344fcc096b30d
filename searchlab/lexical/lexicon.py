"""The dictionaries of a commit's segments, as one: where a term is, and how many rows hold it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT, Dictionary, find_string, hash_of, terminated
from searchlab.arrays import Bytes, Ints, Longs, Matrix, Out, Shorts
from searchlab.kernels import kernel
from searchlab.lexical.segment import Segment
from searchlab.lexical.summary import Summary

_REMEMBERED_CHARACTERS = 1 << 20  # of terms, one of which may be as long as a query


class Entries(NamedTuple):
    """Those of some terms."""

    numbers: Matrix[Ints]  # (segments, terms): as that segment numbers it, or ABSENT
    holders: Longs  # how many live records and sections hold it
    postings: int  # the sum of those


class PostingRows(NamedTuple):
    """One segment's postings, without their counts."""

    offsets: Ints
    documents: Shorts
    ordinals: Ints  # ABSENT for a deleted row
    has_deletions: bool


class Lexicon:
    def __init__(self, segments: Sequence[Segment], summary: Summary) -> None:
        self._segments = segments
        self._summary = summary
        self._holders: dict[str, int] = {}
        self._characters = 0
        self._unverified = list(range(len(segments)))  # where some postings still are

    def look_up(self, terms: Sequence[str]) -> Entries:
        """After this, the `unverified` postings of these terms may be read."""
        numbers = np.empty((len(self._segments), len(terms)), np.int32)
        _find_terms(self._dictionaries, np.frombuffer(terminated(terms), np.uint8), numbers)
        self._unverified = [
            place
            for place in self._unverified
            if not self._segments[place].verify_postings(numbers[place])
        ]
        holders = np.zeros(len(terms), np.int64)
        postings = _count_holders(self.posting_rows, numbers, holders)
        self._characters += sum(len(term) for term in terms if term not in self._holders)
        if self._characters > _REMEMBERED_CHARACTERS:
            self._holders, self._characters = {}, sum(map(len, terms))
        self._holders.update(zip(terms, holders.tolist(), strict=True))
        return Entries(numbers, holders, postings)

    def holders(self, terms: Sequence[str]) -> list[int]:
        """They are remembered, since after a deletion counting them reads the terms' postings."""
        known = self._holders
        try:
            return [known[term] for term in terms]
        except KeyError:
            new = [term for term in terms if term not in known]
            counted = dict(zip(new, self.look_up(new).holders.tolist(), strict=True))
            return [counted[term] if term in counted else known[term] for term in terms]

    @cached_property
    def _dictionaries(self) -> tuple[Dictionary, ...]:
        return tuple(segment.dictionary for segment in self._segments)

    @cached_property
    def posting_rows(self) -> tuple[PostingRows, ...]:
        return tuple(
            PostingRows(
                segment.posting_offsets,
                segment.parts["documents"].unverified,
                ordinals,
                bool(ordinals.min(initial=0) == ABSENT),
            )
            for segment, ordinals in zip(self._segments, self._summary.ordinals, strict=True)
        )


@kernel
def _find_terms(
    dictionaries: tuple[Dictionary, ...], terms: Bytes, numbers: Out[Matrix[Ints]]
) -> None:
    """Each of the terms is followed by NUL."""
    start = end = 0
    for term in range(numbers.shape[1]):
        while terms[end]:
            end += 1
        hashed = hash_of(terms, start, end)
        for place in range(len(dictionaries)):
            (text, offsets), slots = dictionaries[place]
            numbers[place, term] = find_string(text, offsets, slots, hashed, terms, start, end)
        start = end = end + 1


@kernel
def _count_holders(
    segments: tuple[PostingRows, ...], numbers: Matrix[Ints], holders: Out[Longs]
) -> int:
    """Returns their sum."""
    total = 0
    for place in range(len(segments)):
        offsets, documents, ordinals, has_deletions = segments[place]
        for term, number in enumerate(numbers[place]):
            if number != ABSENT:
                rows = documents[offsets[number] : offsets[number + 1]]
                live = len(rows)
                if has_deletions:
                    for row in rows:
                        live -= int(ordinals[row] == ABSENT)
                holders[term] += live
                total += live
    return total
