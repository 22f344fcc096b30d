"""Run queries over the segments of sections. A document scores what its best section does."""

from collections.abc import Sequence

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Floats, Ints
from searchlab.jit import kernel
from searchlab.lexical.bags import Bags
from searchlab.lexical.maxscore import Postings
from searchlab.lexical.positions import Positions, add_pair
from searchlab.lexical.query_plan import Plan
from searchlab.lexical.segment import Segment

IN_ORDER = ""  # stands for the order of the words, among the terms that share a score

# What a section gains, as a share of its score, by holding all of a query's words in their order.
# Two may meet by chance, but a whole sentence is a quotation.
_GAIN_OF_ONE_PAIR, _GAIN_OF_MANY = 0.25, 3


class SectionSearcher:
    """One batch of queries under one weighting."""

    def __init__(
        self, segments: Sequence[Segment], postings: Sequence[Postings], queries: Bags, plan: Plan
    ) -> None:
        self._segments, self._postings = segments, postings
        self._queries, self._plan = queries, plan
        self._terms = queries.strings.take(plan.query_terms.astype(np.int32))  # for each step

    def rows(self, query: int, place: int) -> Floats:
        """The score of each section of one segment."""
        scores, coordination = self._sum(query, place)
        return scores * coordination * (1 + self._order_gains(query, place))

    def documents(self, query: int, place: int) -> Floats:
        firsts = self._segments[place].first_rows[:-1]
        best: Floats = np.maximum.reduceat(self.rows(query, place), firsts)
        return best

    def shares(self, place: int, rows: slice) -> dict[str, float]:
        """What each term of a lone query, and their order, add to the best of these rows."""
        row = rows.start + self.rows(0, place)[rows].argmax()
        coordination = self._sum(0, place)[1].item(row)
        shares = {
            term: self._sum(0, place, slice(step, step + 1))[0].item(row) * coordination
            for step, term in enumerate(self._terms)
        }
        shares[IN_ORDER] = sum(shares.values()) * self._order_gains(0, place).item(row)
        return {term: share for term, share in shares.items() if share}

    def _sum(self, query: int, place: int, steps: slice | None = None) -> tuple[Floats, Floats]:
        """What the terms give each row, and a factor below 1 where some keyword is missing."""
        plan, postings = self._plan, self._postings[place]
        steps = steps or slice(*plan.offsets[query : query + 2])
        scores, held = np.zeros((2, len(postings.norms)), np.float32)
        _add_terms(postings, plan.terms[place][steps], plan.weights[steps], scores, held)
        if self._queries.wordings[query].is_sentence:  # Its answer need not have all its words.
            return scores, np.ones_like(scores)
        return scores, np.sqrt(held / (plan.weights[steps].sum() or 1))

    def _order_gains(self, query: int, place: int) -> Floats:
        """Each pair of neighbours that a section holds earns an equal part of the gain."""
        plan, postings, segment = self._plan, self._postings[place], self._segments[place]
        steps = slice(*plan.offsets[query : query + 2])
        numbers = dict(zip(self._terms[steps], plan.terms[place][steps].tolist(), strict=True))
        pairs = [
            (numbers[first], numbers[second], gap)
            for first, second, gap in self._queries.wordings[query].pairs
            if first in numbers and second in numbers
        ]
        held = np.zeros(len(postings.norms), np.float32)
        for first, second, gap in pairs:
            if ABSENT not in (first, second):
                positions = Positions(
                    segment.title_counts,
                    segment.text_counts,
                    segment.positions_of(first),
                    segment.positions_of(second),
                )
                add_pair(postings, positions, first, second, gap, held)
        count = max(len(pairs), 1)
        gain = _GAIN_OF_MANY - (_GAIN_OF_MANY - _GAIN_OF_ONE_PAIR) / count
        return held * np.float32(gain / count)


@kernel
def _add_terms(
    postings: Postings, terms: Ints, weights: Floats, scores: Floats, held: Floats
) -> None:
    """Nothing is pruned, since a document's score is the best of many rows."""
    for step, term in enumerate(terms):
        if term != ABSENT:
            for posting in range(postings.offsets[term], postings.offsets[term + 1]):
                row = postings.documents[posting]
                frequency = postings.frequencies[postings.codes[posting]]
                held[row] += weights[step]
                scores[row] += weights[step] * (
                    frequency / (postings.saturation * frequency + postings.norms[row])
                )
