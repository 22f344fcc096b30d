"""The kernels that read the places of terms. `Segment` describes how those are packed."""

from typing import NamedTuple

import numpy as np

from searchlab.arrays import Bools, Bytes, Floats, Ints, Longs, Shorts
from searchlab.jit import kernel, subroutine
from searchlab.lexical.maxscore import Postings

# An occurrence is one integer: its document, then a bit that is set in the text, then its position.
FIELD_SHIFT = 32
DOCUMENT_SHIFT = 33


class Positions(NamedTuple):
    """Those of two terms."""

    title_counts: Ints
    text_counts: Ints
    of_first: Bytes
    of_second: Bytes


@kernel
def unpack(documents: Shorts, counts: Ints, packed: Bytes, wanted: Bools) -> Longs:
    """One term's occurrences in the wanted documents, in ascending order."""
    found = np.empty(len(packed), np.int64)
    size = place = 0
    for posting, document in enumerate(documents):
        for field in range(2):
            occurrence = np.int64(document) << DOCUMENT_SHIFT | field << FIELD_SHIFT
            for _ in range(counts[posting, field]):
                gap, place = _read_varint(packed, place)
                occurrence += gap
                found[size] = occurrence
                size += wanted[document]
    return found[:size]


@kernel
def add_pair(
    postings: Postings, positions: Positions, first: int, second: int, gap: int, held: Floats
) -> None:
    """Add 1 for each row in whose text `second` stands `gap` words after `first`."""
    title_counts, text_counts, ones, others = positions
    one, one_end = postings.offsets[first], postings.offsets[first + 1]
    other, other_end = postings.offsets[second], postings.offsets[second + 1]
    at_one = at_other = 0
    while one < one_end and other < other_end:
        row, other_row = postings.documents[one], postings.documents[other]
        code, other_code = postings.codes[one], postings.codes[other]
        if row <= other_row:
            at_one = _skip(ones, at_one, title_counts[code])
        if row >= other_row:
            at_other = _skip(others, at_other, title_counts[other_code])
        if row == other_row:
            sizes = text_counts[code], text_counts[other_code]
            held[row] += _follows(ones, at_one, sizes[0], others, at_other, sizes[1], gap)
        if row <= other_row:
            at_one = _skip(ones, at_one, text_counts[code])
            one += 1
        if row >= other_row:
            at_other = _skip(others, at_other, text_counts[other_code])
            other += 1


@subroutine
def _follows(
    ones: Bytes, at_one: int, count: int, others: Bytes, at_other: int, left: int, gap: int
) -> bool:
    position, other_position = 0, -1
    for _ in range(count):
        step, at_one = _read_varint(ones, at_one)
        position += step
        while left and other_position < position + gap:
            step, at_other = _read_varint(others, at_other)
            other_position = max(other_position, 0) + step
            left -= 1
        if other_position == position + gap:
            return True
    return False


@subroutine
def _skip(packed: Bytes, place: int, count: int) -> int:
    while count:
        count -= packed[place] < 0x80
        place += 1
    return place


@subroutine
def _read_varint(packed: Bytes, place: int) -> tuple[int, int]:
    value = shift = 0
    while packed[place] >= 0x80:
        value |= (packed[place] & 0x7F) << shift
        shift += 7
        place += 1
    return value | packed[place] << shift, place + 1
