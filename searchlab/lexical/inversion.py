"""Build a segment: turn each document's terms into each term's documents."""

import zlib
from collections.abc import Sequence
from itertools import compress

import numpy as np

from searchlab.analysis.analyzer import STOPPED, Analyzer, Tokens
from searchlab.analysis.strings import Dictionary, Strings
from searchlab.arrays import Array, Bytes, Ints, Longs, Shorts, narrowed, offsets_of
from searchlab.errors import SearchlabError
from searchlab.jit import kernel, subroutine
from searchlab.lexical.segment import SegmentArrays

_UNSIGNED = np.uint8, np.uint16, np.uint32
# The usual pairs of counts have fixed places in a table; only the rest need sorting.
_USUAL_TITLE_COUNTS = 4
_USUAL_TEXT_COUNTS = 64


def build_segment(
    analyzer: Analyzer, numbers: Sequence[int], fields: Sequence[str]
) -> SegmentArrays:
    """`fields` has the title and then the text of each numbered document."""
    tokens = analyzer.analyze(fields)
    return invert(numbers, tokens, tokens.dictionary, tokens.terms, tokens.offsets)


def invert(
    numbers: Sequence[int],
    tokens: Tokens,
    dictionary: Dictionary,
    terms: Ints,
    field_offsets: Longs,
) -> SegmentArrays:
    """`terms` fill each row's two fields, and `tokens` are the words as they were written there."""
    occurrences = offsets_of(_tally(terms, dictionary.strings.size))
    in_field, at_position, lengths = _sort_by_term(terms, field_offsets, occurrences)
    posting_offsets, documents, counts = _count(occurrences, in_field)
    position_offsets, positions = _pack_positions(occurrences, in_field, at_position)
    codes, title_counts, text_counts = _encode_counts(counts[:, 0], counts[:, 1])
    word_text, word_terms, word_witnesses = _distinct_words(tokens)
    least_number = np.array([min(numbers, default=0)], np.int64)
    return SegmentArrays(
        least_number=least_number,
        number_steps=narrowed(np.array(numbers) - least_number, np.uint16, np.int32, np.int64),
        title_lengths=narrowed(lengths[0::2], *_UNSIGNED),
        text_lengths=narrowed(lengths[1::2], *_UNSIGNED),
        term_text=dictionary.strings.text,
        term_offsets=dictionary.strings.offsets,
        term_slots=dictionary.slots,
        word_text=word_text,
        word_terms=word_terms,
        word_witnesses=word_witnesses,
        posting_offsets=posting_offsets,
        documents=documents,
        codes=codes,
        title_counts=title_counts,
        text_counts=text_counts,
        position_offsets=position_offsets,
        positions=positions,
    )


def _distinct_words(tokens: Tokens) -> tuple[Bytes, Array, Shorts]:
    first = _first_places(tokens.words, len(tokens.spellings))
    kept = (tokens.terms[first] != STOPPED) & (first < tokens.offsets[-1])
    fields = np.searchsorted(tokens.offsets, first[kept], "right") - 1
    text = Strings.of(list(compress(tokens.spellings, kept.tolist()))).text
    return (
        np.frombuffer(zlib.compress(text.data, 1), np.uint8),
        narrowed(tokens.terms[first[kept]], *_UNSIGNED),
        (fields // 2).astype(np.uint16),
    )


@kernel
def _first_places(words: Ints, count: int) -> Longs:
    places = np.empty(count, np.int64)
    for place in range(len(words) - 1, -1, -1):
        places[words[place]] = place
    return places


@kernel
def _tally(terms: Ints, count: int) -> Longs:
    occurrences = np.zeros(count + 1, np.int64)  # The last is for STOPPED, which is -1.
    for term in terms:
        occurrences[term] += 1
    return occurrences[:count]


@kernel
def _sort_by_term(terms: Ints, field_offsets: Longs, occurrences: Longs) -> tuple[Ints, Ints, Ints]:
    """A counting sort. It is stable, so a term's occurrences stay in reading order."""
    in_field = np.empty(occurrences[-1], np.int32)
    at_position = np.empty(occurrences[-1], np.int32)
    lengths = np.zeros(len(field_offsets) - 1, np.int32)
    next_free = occurrences.copy()
    for field in range(len(lengths)):
        for position, term in enumerate(terms[field_offsets[field] : field_offsets[field + 1]]):
            if term != STOPPED:
                in_field[next_free[term]] = field
                at_position[next_free[term]] = position
                next_free[term] += 1
                lengths[field] += 1
    return in_field, at_position, lengths


@kernel
def _count(occurrences: Longs, in_field: Ints) -> tuple[Ints, Shorts, Ints]:
    """Gather a term's occurrences in one document into a posting, with a count for each field."""
    offsets = np.zeros(len(occurrences), np.int32)
    documents = np.empty(len(in_field), np.uint16)
    counts = np.zeros((len(in_field), 2), np.int32)
    size = 0
    for term in range(len(occurrences) - 1):
        previous = -1
        for field in in_field[occurrences[term] : occurrences[term + 1]]:
            size += field // 2 != previous
            previous = documents[size - 1] = field // 2
            counts[size - 1, field % 2] += 1
        offsets[term + 1] = size
    return offsets, documents[:size], counts[:size]


@kernel
def _pack_positions(occurrences: Longs, in_field: Ints, at_position: Ints) -> tuple[Ints, Bytes]:
    offsets = np.zeros(len(occurrences), np.int32)
    packed = np.empty(5 * len(in_field), np.uint8)
    size = 0
    for term in range(len(occurrences) - 1):
        for occurrence in range(occurrences[term], occurrences[term + 1]):
            gap = at_position[occurrence]
            if occurrence > occurrences[term] and in_field[occurrence] == in_field[occurrence - 1]:
                gap -= at_position[occurrence - 1]
            size = _append_varint(packed, size, gap)
        offsets[term + 1] = size
    return offsets, packed[:size]


@subroutine
def _append_varint(packed: Bytes, size: int, value: int) -> int:
    while value >= 0x80:
        packed[size] = value & 0x7F | 0x80
        value >>= 7
        size += 1
    packed[size] = value
    return size + 1


def _encode_counts(in_title: Ints, in_text: Ints) -> tuple[Array, Ints, Ints]:
    """Each posting's code, and each code's count in the title and in the text."""
    usual_titles, usual_texts = np.divmod(
        np.arange(_USUAL_TITLE_COUNTS * _USUAL_TEXT_COUNTS), _USUAL_TEXT_COUNTS
    )
    rare = np.flatnonzero((in_title >= _USUAL_TITLE_COUNTS) | (in_text >= _USUAL_TEXT_COUNTS))
    rare_pairs, rare_codes = np.unique(
        np.stack([in_title[rare], in_text[rare]]), axis=1, return_inverse=True
    )
    title_counts, text_counts = np.hstack([[usual_titles, usual_texts], rare_pairs], dtype=np.int32)
    places = in_title * _USUAL_TEXT_COUNTS + in_text
    places[rare] = len(usual_titles) + rare_codes
    is_used = _tally(places, len(title_counts)) > 0
    if is_used.sum() > 1 << 16:  # It takes titles of millions of words.
        raise SearchlabError("These titles are too long to index; move their words to the text.")
    codes = narrowed(np.maximum(np.cumsum(is_used) - 1, 0), *_UNSIGNED).take(places)
    return codes, title_counts[is_used], text_counts[is_used]
