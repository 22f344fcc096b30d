"""What scoring needs from the whole collection. Only live documents count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import Strings, intern
from searchlab.arrays import Array, Bools, Doubles, Floats, Ints, Shorts, frozen, offsets_of
from searchlab.jit import kernel
from searchlab.lexical.segment import Segment
from searchlab.lexical.term_weights import TfIdf, Weighting

_SECTION_TITLE = 3  # how many words of its text a word of a section's title counts for


class Scales(NamedTuple):
    """One segment's side of a weighting's formula."""

    frequencies: Floats  # for each code
    norms: Floats  # for each document; infinite for a deleted one, which therefore scores 0
    bounds: Floats  # for each term, the most that it adds for a query weight of 1


def count_holders(segments: Sequence[Segment], live: Sequence[Bools]) -> list[Ints]:
    """For each term of each segment, how many live documents of all segments hold it."""
    if not segments:
        return []
    local = [
        np.diff(segment.posting_offsets)
        if alive.all()
        else _live_holders(segment.posting_offsets, segment.documents, alive)
        for segment, alive in zip(segments, live, strict=True)
    ]
    terms = Strings.from_bytes(np.concatenate([segment.term_text for segment in segments]))
    shared_numbers, _ = intern(terms.text, *terms.spans())
    totals = np.bincount(shared_numbers, np.concatenate(local)).astype(np.int32)
    return np.split(totals[shared_numbers], offsets_of(np.array([len(n) for n in local]))[1:-1])


def derive_scales(
    weighting: Weighting,
    segments: Sequence[Segment],
    live: Sequence[Bools],
    holders: Sequence[Ints],
) -> list[Scales]:
    """Two passes over the postings at most: one for lengths, one for bounds."""
    documents = sum(int(alive.sum()) for alive in live)
    frequencies = [
        weighting.frequency(
            _title_weight(weighting, segment) * segment.title_counts + segment.text_counts
        )
        for segment in segments
    ]
    lengths = [
        _lengths(weighting, segment, frequency, weighting.idf(held, documents))
        for segment, frequency, held in zip(segments, frequencies, holders, strict=True)
    ]
    total = sum(float(length[alive].sum()) for length, alive in zip(lengths, live, strict=True))
    mean = total / documents if total else 1.0
    scales = []
    for segment, exact, length, alive in zip(segments, frequencies, lengths, live, strict=True):
        frequency = frozen(exact.astype(np.float32))
        if segment.has_sections and isinstance(weighting, TfIdf):
            length = (length + mean) / 2  # Or a bare heading would beat any full answer.
        # A norm above 0 keeps 0 / 0 out of the kernels.
        norms = np.where(alive, np.maximum(weighting.norms(length, mean), 1e-30), np.inf)
        stored_norms = frozen(norms.astype(np.float32))
        postings = (segment.posting_offsets, segment.documents, segment.codes)
        bounds = _bounds(*postings, frequency, stored_norms, weighting.saturation)
        scales.append(Scales(frequency, stored_norms, frozen(bounds)))
    return scales


def _title_weight(weighting: Weighting, segment: Segment) -> float:
    return float(weighting.title * (_SECTION_TITLE if segment.has_sections else 1))


def _lengths(weighting: Weighting, segment: Segment, frequencies: Doubles, idf: Doubles) -> Doubles:
    if isinstance(weighting, TfIdf):
        postings = (segment.posting_offsets, segment.documents, segment.codes)
        of_words = idf[: segment.first_identifier.item()] if segment.has_sections else idf
        return _vector_lengths(*postings, frequencies, of_words, len(segment))
    title = _title_weight(weighting, segment)
    lengths: Doubles = title * segment.title_lengths.astype(float) + segment.text_lengths
    return lengths


@kernel
def _live_holders(offsets: Ints, documents: Shorts, live: Bools) -> Ints:
    holders = np.zeros(len(offsets) - 1, np.int32)
    for term in range(len(holders)):
        for posting in range(offsets[term], offsets[term + 1]):
            holders[term] += live[documents[posting]]
    return holders


@kernel
def _vector_lengths(
    offsets: Ints, documents: Shorts, codes: Array, frequencies: Doubles, idf: Doubles, size: int
) -> Doubles:
    squares = np.zeros(size)
    for term in range(len(idf)):
        for posting in range(offsets[term], offsets[term + 1]):
            weight = frequencies[codes[posting]] * idf[term]
            squares[documents[posting]] += weight * weight
    return np.sqrt(squares)


@kernel
def _bounds(
    offsets: Ints,
    documents: Shorts,
    codes: Array,
    frequencies: Floats,
    norms: Floats,
    saturation: float,
) -> Floats:
    bounds = np.zeros(len(offsets) - 1, np.float32)
    for term in range(len(bounds)):
        best = 0.0
        for posting in range(offsets[term], offsets[term + 1]):
            frequency = frequencies[codes[posting]]
            best = max(best, frequency / (saturation * frequency + norms[documents[posting]]))
        bounds[term] = best
    return bounds
