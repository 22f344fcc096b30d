"""What scoring needs from the whole collection. Only live documents count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT, Interner, Strings
from searchlab.arrays import Bools, Doubles, Floats, Ints, Out, Shorts
from searchlab.kernels import kernel
from searchlab.lexical.segment import Codes, Segment
from searchlab.lexical.term_weights import TfIdf, Weighting
from searchlab.threads import map_in_threads

_SECTION_TITLE = 3  # how many words of its text a word of a section's title counts for


class Scales(NamedTuple):
    """One segment's side of a weighting's formula."""

    frequencies: Floats  # for each code
    norms: Floats  # for each row; infinite for a deleted one, which therefore scores 0


class Counted(NamedTuple):
    """A segment's holders at an earlier commit, and which of its rows were live then."""

    holders: Ints
    live: Bools


def count_holders(
    segments: Sequence[Segment], live: Sequence[Bools], earlier: Sequence[Counted] = ()
) -> list[Ints]:
    """For each term of each segment, how many live rows of all segments hold it.

    If the first segments were counted `earlier`, only the terms of the rows that have come or
    gone since then are matched across segments.
    """
    old, new = segments[: len(earlier)], segments[len(earlier) :]
    gone = [was.live & ~alive for was, alive in zip(earlier, live, strict=False)]
    changes = [*map(_gains, new, live[len(old) :]), *map_in_threads(_losses, old, gone)]
    changed = Interner()
    numberings = [changed.add_all(terms) for terms, _ in changes]
    gains = np.zeros(changed.size, np.int32)
    for numbers, (_, counts) in zip(numberings, changes, strict=True):
        gains[numbers] += counts
    totals = gains.copy()

    def recounted(segment: Segment, was: Counted) -> Ints:
        local = segment.dictionary.find(changed.strings)
        present, holders = np.flatnonzero(local != ABSENT), was.holders.copy()
        holders[local[present]] = totals[present] = holders[local[present]] + gains[present]
        return holders

    holders = map_in_threads(recounted, old, earlier)
    return [*holders, *(totals[numbers] for numbers in numberings[: len(new)])]


def frequencies(weighting: Weighting, segment: Segment) -> Doubles:
    """For each code."""
    title = title_weight(weighting, segment.has_sections)
    return weighting.frequency(title * segment.title_counts + segment.text_counts)


def vector_lengths(weighting: TfIdf, segment: Segment, holders: Ints, rows: int) -> Doubles:
    """It takes a pass over all postings, since each idf changes with the number of live `rows`."""
    of_words = holders[: segment.first_identifier.item()] if segment.has_sections else holders
    postings = segment.posting_offsets, segment.documents, segment.codes
    squares = np.zeros(len(segment))
    _add_squares(*postings, frequencies(weighting, segment), weighting.idf(of_words, rows), squares)
    return np.sqrt(squares, out=squares)


def term_counts(weighting: Weighting, segment: Segment) -> Doubles:
    title = title_weight(weighting, segment.has_sections)
    lengths: Doubles = title * segment.title_lengths.astype(float) + segment.text_lengths
    return lengths


def derive_norms(
    weighting: Weighting,
    segments: Sequence[Segment],
    live: Sequence[Bools],
    lengths: Sequence[Doubles],
) -> list[Floats]:
    total = sum(float(length[alive].sum()) for length, alive in zip(lengths, live, strict=True))
    mean = total / sum(map(np.count_nonzero, live)) if total else 1.0
    all_norms = []
    for segment, length, alive in zip(segments, lengths, live, strict=True):
        norms = row_norms(weighting, length, mean, segment.has_sections).astype(np.float32)
        norms[~alive] = np.inf
        all_norms.append(norms)
    return all_norms


def row_norms(weighting: Weighting, lengths: Doubles, mean: float, of_sections: bool) -> Doubles:
    if of_sections and isinstance(weighting, TfIdf):
        lengths = (lengths + mean) / 2  # Or a bare heading would beat any full answer.
    return np.maximum(weighting.norms(lengths, mean), 1e-30)  # It keeps 0 / 0 out of the scores.


def title_weight(weighting: Weighting, of_sections: bool) -> float:
    return float(weighting.title * (_SECTION_TITLE if of_sections else 1))


def _holders_among(segment: Segment, rows: Bools) -> Ints:
    holders: Ints = np.diff(segment.posting_offsets)
    if not rows.all():
        _count_among(segment.posting_offsets, segment.documents, rows, holders)
    return holders


def _gains(segment: Segment, live: Bools) -> tuple[Strings, Ints]:
    """All its terms, and how many holders each gains by it."""
    return segment.dictionary.strings, _holders_among(segment, live)


def _losses(segment: Segment, gone: Bools) -> tuple[Strings, Ints]:
    """The terms of these rows, and how many holders each loses, as a negative count."""
    if not gone.any():
        return Strings.of([]), np.empty(0, np.int32)
    lost = _holders_among(segment, gone)
    terms = np.flatnonzero(lost)
    return segment.dictionary.strings.select(terms), -lost[terms]


# The loops below count in unsigned integers, which spares numba's check for a negative index.


@kernel
def _count_among(offsets: Ints, documents: Shorts, rows: Bools, holders: Out[Ints]) -> None:
    for term in range(len(holders)):
        count = 0
        for posting in range(np.uint64(offsets[term]), np.uint64(offsets[term + 1])):
            count += rows[documents[posting]]
        holders[term] = count


@kernel
def _add_squares(
    offsets: Ints,
    documents: Shorts,
    codes: Codes,
    frequencies: Doubles,
    idf: Doubles,
    squares: Out[Doubles],
) -> None:
    for term, rarity in enumerate(idf):
        for posting in range(np.uint64(offsets[term]), np.uint64(offsets[term + 1])):
            weight = frequencies[codes[posting]] * rarity
            squares[documents[posting]] += weight * weight
