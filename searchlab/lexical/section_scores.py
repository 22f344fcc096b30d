"""The kernels that score sections. A document scores what its best section does.

A section's score is the sum of its terms, times a factor below 1 if a keyword is missing, times a
factor above 1 if the words stand in the query's order. Reading positions costs the most, so a
search reads them only for the sections that the last factor could lift into the top k.
"""

from typing import NamedTuple

import numpy as np

from searchlab.arrays import Bools, Floats, Ints, Matrix, Out
from searchlab.kernels import kernel, subroutine
from searchlab.lexical.positions import Positions, count_pair
from searchlab.lexical.query_plan import Plan, postings_at
from searchlab.lexical.top_k import Collector, collect, cut

_ROUNDING = 1e-6  # a floor is lowered by this share, so that rounding never prunes a hit


class SectionQuery(NamedTuple):
    """One query of a plan, in one segment."""

    query: int
    place: int
    is_sentence: bool  # Its answer need not have all its words.
    pairs: Matrix[Ints]  # (pairs, 3): two of the segment's terms, and how many words apart
    pair_gain: np.float32  # the share of its score that a section gains for each that it holds


@kernel
def search_sections(
    plan: Plan,
    query: SectionQuery,
    positions: Positions,
    ordinals: Ints,
    collector: Collector,
    threshold: np.float32,
    scores: Out[Floats],
    held: Out[Floats],
) -> tuple[int, np.float32]:
    """Collect the best documents that reach the threshold. Returns their count and threshold."""
    _add_terms(plan, query, scores, held)
    hits, threshold = _collect_documents(scores, ordinals, collector, threshold)
    if len(query.pairs):
        floor = threshold / (1 + query.pair_gain * len(query.pairs)) * (1 - _ROUNDING)
        _add_order(query, positions, np.float32(floor), scores, held)
        hits, threshold = _collect_documents(scores, ordinals, collector, threshold)
    return hits, threshold


@kernel
def score_sections(
    plan: Plan,
    query: SectionQuery,
    positions: Positions,
    wanted: Bools,
    scores: Out[Floats],
    held: Out[Floats],
) -> None:
    """The scores of the wanted rows, and 0 for the others."""
    _add_terms(plan, query, scores, held)
    for row in range(len(scores)):
        scores[row] = scores[row] if wanted[row] else np.float32(0)
    _add_order(query, positions, np.float32(0), scores, held)


@subroutine
def _add_terms(plan: Plan, query: SectionQuery, scores: Floats, held: Floats) -> None:
    scores[:] = 0
    held[:] = 0
    total = np.float32(0)
    for step in range(plan.offsets[query.query], plan.offsets[query.query + 1]):
        rows, impacts, weight = postings_at(plan, step, query.place)
        total += weight
        for posting in range(np.uint64(len(rows))):
            scores[rows[posting]] += weight * impacts[posting]
            held[rows[posting]] += weight
    if total and not query.is_sentence:
        for row in range(len(scores)):
            scores[row] *= np.sqrt(held[row] / total)


@subroutine
def _add_order(
    query: SectionQuery, positions: Positions, floor: np.float32, scores: Floats, held: Floats
) -> None:
    """Raise the scores that are above the floor by the pairs that their rows hold."""
    held[:] = 0
    for pair in query.pairs:
        count_pair(positions, pair[0], pair[1], pair[2], scores, floor, held)
    for row in range(len(scores)):
        scores[row] *= np.float32(1) + held[row] * query.pair_gain


@subroutine
def _collect_documents(
    scores: Floats, ordinals: Ints, collector: Collector, threshold: np.float32
) -> tuple[int, np.float32]:
    hits = row = 0
    while row < len(scores):
        best = scores[np.uint64(row)]
        row += 1
        if best >= threshold and best > 0:  # Then its document's earlier rows were lower.
            ordinal = ordinals[row - 1]
            while row < len(scores) and ordinals[row] == ordinal:
                best = max(best, scores[row])
                row += 1
            hits, threshold = collect(collector, hits, threshold, best, ordinal)
    return cut(collector, hits, threshold)
