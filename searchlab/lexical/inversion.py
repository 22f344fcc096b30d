"""Turn each row's terms into each term's rows.

One pass measures every term's list, and a second writes each posting and position straight to its
final place. So nothing is sorted, and no memory goes to anything but the result.
"""

from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import STOPPED
from searchlab.arrays import Array, Bytes, Ints, Longs, Matrix, Out, Shorts, narrowed, offsets_of
from searchlab.errors import SearchlabError
from searchlab.kernels import kernel, subroutine
from searchlab.lexical.varints import pack, varint_size, write_varint

_MOST_CODES = 1 << 16
_NOWHERE = -1


class Inverted(NamedTuple):
    """`SegmentArrays` describes these."""

    title_lengths: Array
    text_lengths: Array
    posting_offsets: Ints
    documents: Shorts
    codes: Array
    title_counts: Ints
    text_counts: Ints
    positions: Bytes
    position_sizes: Bytes


class _Cursors(NamedTuple):
    """How far a pass has come, for each term."""

    last_places: Out[Ints]  # among all the rows' terms
    postings: Out[Ints]
    positions: Out[Ints]  # in bytes


class _Lists(NamedTuple):
    documents: Out[Shorts]
    codes: Out[Shorts]
    positions: Out[Bytes]


class _Codebook(NamedTuple):
    """Numbers the distinct pairs of a count in the title and a count in the text."""

    pairs: Out[Matrix[Ints]]
    slots: Out[Ints]  # an open-addressing table of codes


def invert(terms: Ints, field_offsets: Longs, term_count: int) -> Inverted:
    """Row r has its title and its text in `terms`, from field_offsets[2r] and [2r + 1]."""
    cursors = _Cursors(
        np.full(term_count, _NOWHERE, np.int32), *np.zeros((2, term_count), np.int32)
    )
    lengths = np.zeros(len(field_offsets) - 1, np.int32)
    _measure(terms, field_offsets, cursors, lengths)
    posting_offsets = offsets_of(cursors.postings).astype(np.int32)
    position_offsets = offsets_of(cursors.positions).astype(np.int32)

    size = posting_offsets.item(-1)
    lists = _Lists(
        np.empty(size, np.uint16),
        np.empty(size, np.uint16),
        np.empty(position_offsets[-1], np.uint8),
    )
    room = min(size, _MOST_CODES)
    codebook = _Codebook(
        np.empty((room, 2), np.int32), np.full(2 << room.bit_length(), _NOWHERE, np.int32)
    )
    cursors.last_places[:] = _NOWHERE
    cursors.postings[:], cursors.positions[:] = posting_offsets[:-1], position_offsets[:-1]
    counts, held = np.zeros((term_count, 2), np.int32), np.empty(term_count + 1, np.int32)
    code_count = _fill(terms, field_offsets, cursors, counts, held, codebook, lists)
    if code_count > _MOST_CODES:  # It takes titles of millions of words.
        raise SearchlabError("These titles are too long to index; move their words to the text.")
    title_counts, text_counts = codebook.pairs[:code_count].T.copy()
    return Inverted(
        narrowed(lengths[0::2], np.uint8, np.uint16, np.uint32),
        narrowed(lengths[1::2], np.uint8, np.uint16, np.uint32),
        posting_offsets,
        lists.documents,
        lists.codes.astype(np.uint8) if code_count <= 1 << 8 else lists.codes,
        title_counts,
        text_counts,
        lists.positions,
        pack(np.diff(position_offsets)),
    )


@kernel
def _measure(terms: Ints, field_offsets: Longs, cursors: _Cursors, lengths: Out[Ints]) -> None:
    """Move the cursors as `_fill` will, and count each field's terms."""
    last_places, postings, positions = cursors
    for field in range(len(lengths)):
        row_start, start = field_offsets[field - field % 2], field_offsets[field]
        for place, term in enumerate(terms[start : field_offsets[field + 1]], start):
            if term != STOPPED:
                postings[term] += last_places[term] < row_start
                positions[term] += varint_size(place - max(last_places[term], start))
                last_places[term] = place
                lengths[field] += 1


@kernel
def _fill(
    terms: Ints,
    field_offsets: Longs,
    cursors: _Cursors,
    counts: Out[Matrix[Ints]],
    held: Out[Ints],
    codebook: _Codebook,
    lists: _Lists,
) -> int:
    """`held` gathers a row's distinct terms, and `counts` tallies them in each of its fields.

    Returns the number of codes, or one too many if the codebook overflows.
    """
    last_places, postings, positions = cursors
    code_count = 0
    for row in range(len(field_offsets) // 2):
        row_start, held_count = field_offsets[2 * row], 0
        for field in range(2):
            start, end = field_offsets[2 * row + field], field_offsets[2 * row + field + 1]
            for place, term in enumerate(terms[start:end], start):
                if term != STOPPED:
                    held[held_count] = term
                    held_count += last_places[term] < row_start
                    counts[term, field] += 1
                    gap = place - max(last_places[term], start)
                    positions[term] = write_varint(lists.positions, positions[term], gap)
                    last_places[term] = place
        for term in held[:held_count]:
            slot = _slot_of(codebook, counts[term, 0], counts[term, 1])
            if codebook.slots[slot] == _NOWHERE:
                if code_count == _MOST_CODES:
                    return code_count + 1
                codebook.slots[slot] = code_count
                codebook.pairs[code_count, 0] = counts[term, 0]
                codebook.pairs[code_count, 1] = counts[term, 1]
                code_count += 1
            lists.documents[postings[term]] = row
            lists.codes[postings[term]] = codebook.slots[slot]
            postings[term] += 1
            counts[term, 0] = counts[term, 1] = 0
    return code_count


@subroutine
def _slot_of(codebook: _Codebook, in_title: int, in_text: int) -> int:
    """The slot of this pair, or the free one where it belongs."""
    pairs, slots = codebook
    slot = (in_title * 0x9E3779B1 + in_text * 40503) & (len(slots) - 1)
    while slots[slot] != _NOWHERE:
        if pairs[slots[slot], 0] == in_title and pairs[slots[slot], 1] == in_text:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot
