"""The kernels that read the places of terms. `Segment` describes how those are packed."""

from typing import NamedTuple

import numpy as np

from searchlab.arrays import Bools, Bytes, Floats, Ints, Longs, Out, Shorts
from searchlab.kernels import kernel, subroutine
from searchlab.lexical.segment import Codes, Segment
from searchlab.lexical.varints import read_varint

# An occurrence is one integer: its document, then a bit that is set in the text, then its position.
FIELD_SHIFT = 32
DOCUMENT_SHIFT = 33


class Positions(NamedTuple):
    """One segment's arrays, of which only the parts of some terms are verified."""

    posting_offsets: Ints
    documents: Shorts
    codes: Codes
    title_counts: Ints
    text_counts: Ints
    position_offsets: Ints
    packed: Bytes

    @classmethod
    def of(cls, segment: Segment, terms: Ints) -> "Positions":
        """For reading these terms, none of which is ABSENT."""
        offsets, packed = segment.position_offsets, segment.parts["positions"]
        segment.verify_postings(terms := terms.ravel())
        if not packed.is_verified:
            packed.verify(offsets[terms], offsets[terms + 1])
        return cls(
            segment.posting_offsets,
            segment.parts["documents"].unverified,
            segment.parts["codes"].unverified,
            segment.title_counts,
            segment.text_counts,
            offsets,
            packed.unverified,
        )


def occurrences(segment: Segment, term: int, wanted: Bools) -> Longs:
    """One term's occurrences in the wanted rows, in ascending order."""
    positions = Positions.of(segment, np.array([term], np.int32))
    start, end = positions.position_offsets[term : term + 2]
    found = np.empty(end - start, np.int64)  # Each takes a byte at least.
    return found[: _unpack(positions, term, wanted, found)]


@kernel
def _unpack(positions: Positions, term: int, wanted: Bools, found: Out[Longs]) -> int:
    offsets, documents, codes, title_counts, text_counts, position_offsets, packed = positions
    place, size, unread = int(position_offsets[term]), 0, 0
    for posting in range(np.uint64(offsets[term]), np.uint64(offsets[term + 1])):
        row, counts = (
            documents[posting],
            (title_counts[codes[posting]], text_counts[codes[posting]]),
        )
        if not wanted[row]:
            unread += counts[0] + counts[1]
            continue
        place, unread = _skip(packed, place, unread), 0
        for field in range(2):
            occurrence = np.int64(row) << DOCUMENT_SHIFT | field << FIELD_SHIFT
            for _ in range(counts[field]):
                gap, place = read_varint(packed, place)
                occurrence += gap
                found[size] = occurrence
                size += 1
    return size


@subroutine
def count_pair(
    positions: Positions,
    first: int,
    second: int,
    gap: int,
    scores: Floats,
    floor: np.float32,
    held: Floats,
) -> None:
    """Add 1 for each row above the floor in whose text `second` stands `gap` words after `first`.

    The positions of other rows are only counted, and then skipped all at once.
    """
    offsets, documents, codes, title_counts, text_counts, position_offsets, packed = positions
    other, other_end = np.uint64(offsets[second]), np.uint64(offsets[second + 1])
    at_one, at_other = int(position_offsets[first]), int(position_offsets[second])
    unread = other_unread = 0
    for one in range(np.uint64(offsets[first]), np.uint64(offsets[first + 1])):
        row, code = documents[one], codes[one]
        unread += title_counts[code]
        if scores[row] > floor:
            while other < other_end and documents[other] < row:
                other_unread += title_counts[codes[other]] + text_counts[codes[other]]
                other += np.uint64(1)
            if other < other_end and documents[other] == row:
                at_one, unread = _skip(packed, at_one, unread), 0
                at_other, other_unread = _skip(packed, at_other, other_unread), 0
                in_text = _skip(packed, at_other, title_counts[codes[other]])
                counts = text_counts[code], text_counts[codes[other]]
                held[row] += _follows(packed, at_one, counts[0], in_text, counts[1], gap)
        unread += text_counts[code]


@subroutine
def _follows(packed: Bytes, at_one: int, count: int, at_other: int, left: int, gap: int) -> bool:
    position, other_position = 0, -1
    for _ in range(count):
        step, at_one = read_varint(packed, at_one)
        position += step
        while left and other_position < position + gap:
            step, at_other = read_varint(packed, at_other)
            other_position = max(other_position, 0) + step
            left -= 1
        if other_position == position + gap:
            return True
    return False


@subroutine
def _skip(packed: Bytes, place: int, count: int) -> int:
    """Pass so many numbers. They take as many bytes at least, which the CPU can read at once."""
    while count:
        start, place, count = place, place + count, 0
        for byte in range(np.uint64(start), np.uint64(place)):
            count += packed[byte] >> 7  # It ends no number.
    return place
