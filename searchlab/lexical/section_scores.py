"""Score every section of a segment for one query: its terms, and its words in their order.

Nothing is pruned, since a document's score is the best of many rows.
"""

from typing import NamedTuple

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bytes, Floats, Ints
from searchlab.jit import kernel, subroutine
from searchlab.lexical.maxscore import Postings


class Positions(NamedTuple):
    """`Segment` describes the arrays."""

    offsets: Ints
    packed: Bytes
    title_counts: Ints
    text_counts: Ints


@kernel
def add_terms(postings: Postings, terms: Ints, weights: Floats, scores: Floats) -> None:
    for step, term in enumerate(terms):
        if term != ABSENT:
            for posting in range(postings.offsets[term], postings.offsets[term + 1]):
                row, frequency = (
                    postings.documents[posting],
                    postings.frequencies[postings.codes[posting]],
                )
                scores[row] += weights[step] * (
                    frequency / (postings.saturation * frequency + postings.norms[row])
                )


@kernel
def count_pair(
    postings: Postings, positions: Positions, first: int, second: int, gap: int, counts: Ints
) -> None:
    """How often `second` stands `gap` words after `first`, in each row's text."""
    one, one_end = postings.offsets[first], postings.offsets[first + 1]
    other, other_end = postings.offsets[second], postings.offsets[second + 1]
    at_one, at_other = positions.offsets[first], positions.offsets[second]
    while one < one_end and other < other_end:
        row, other_row = postings.documents[one], postings.documents[other]
        code, other_code = postings.codes[one], postings.codes[other]
        if row <= other_row:
            at_one = _skip(positions.packed, at_one, positions.title_counts[code])
        if row >= other_row:
            at_other = _skip(positions.packed, at_other, positions.title_counts[other_code])
        if row == other_row:
            sizes = positions.text_counts[code], positions.text_counts[other_code]
            counts[row] = _followers(positions.packed, at_one, sizes[0], at_other, sizes[1], gap)
        if row <= other_row:
            at_one = _skip(positions.packed, at_one, positions.text_counts[code])
            one += 1
        if row >= other_row:
            at_other = _skip(positions.packed, at_other, positions.text_counts[other_code])
            other += 1


@subroutine
def _followers(packed: Bytes, at_one: int, ones: int, at_other: int, others: int, gap: int) -> int:
    count = position = 0
    other_position = -1
    for _ in range(ones):
        step, at_one = _read_varint(packed, at_one)
        position += step
        while others and other_position < position + gap:
            step, at_other = _read_varint(packed, at_other)
            other_position = max(other_position, 0) + step
            others -= 1
        count += other_position == position + gap
    return count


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
