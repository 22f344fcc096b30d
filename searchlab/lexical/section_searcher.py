"""Run queries over the segments of sections. A document scores what its best section does."""

from collections.abc import Sequence

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Floats
from searchlab.lexical.bags import Bags
from searchlab.lexical.knobs import K
from searchlab.lexical.maxscore import Postings
from searchlab.lexical.query_plan import Plan
from searchlab.lexical.section_scores import Positions, add_terms, count_pair
from searchlab.lexical.segment import Segment
from searchlab.lexical.term_weights import Weighting

IN_ORDER = ""  # stands for the order of the words, among the terms that share a score


class SectionSearcher:
    """One batch of queries under one weighting."""

    def __init__(
        self,
        segments: Sequence[Segment],
        postings: Sequence[Postings],
        weighting: Weighting,
        queries: Bags,
        plan: Plan,
    ) -> None:
        self._segments, self._postings, self._weighting = segments, postings, weighting
        self._queries, self._plan = queries, plan

    def rows(self, query: int, place: int) -> Floats:
        """The score of each section of one segment."""
        plan, postings = self._plan, self._postings[place]
        steps = slice(*plan.offsets[query : query + 2])
        scores = np.zeros(len(postings.norms), np.float32)
        add_terms(postings, plan.terms[place][steps], plan.weights[steps], scores)
        if K("coord", 0):
            held = np.zeros(len(scores))
            w = plan.weights[steps] ** K("coordp", 0.5)
            for term, weight in zip(plan.terms[place][steps], w, strict=False):
                if term != ABSENT:
                    held[
                        postings.documents[postings.offsets[term] : postings.offsets[term + 1]]
                    ] += weight
            scores *= (held / max(w.sum(), 1e-9)) ** K("coord", 0)
        return scores + self._in_order(query, place)

    def documents(self, query: int, place: int) -> Floats:
        best: Floats = np.maximum.reduceat(
            self.rows(query, place), self._segments[place].first_rows[:-1]
        )
        return best

    def shares(self, place: int, rows: slice) -> dict[str, float]:
        """What each term of the first query adds to the best of these rows."""
        plan, postings = self._plan, self._postings[place]
        row = rows.start + self.rows(0, place)[rows].argmax()
        shares = {IN_ORDER: self._in_order(0, place).item(row)}
        for step, term in enumerate(self._queries.strings.take(plan.query_terms.astype(np.int32))):
            scores = np.zeros(len(postings.norms), np.float32)
            add_terms(
                postings, plan.terms[place][step : step + 1], plan.weights[step : step + 1], scores
            )
            shares[term] = scores.item(row)
        return {term: share for term, share in shares.items() if share}

    def _in_order(self, query: int, place: int) -> Floats:
        plan, postings, segment = self._plan, self._postings[place], self._segments[place]
        gains = np.zeros(len(postings.norms), np.float32)
        steps = range(*plan.offsets[query : query + 2])
        step_of = dict(
            zip(
                self._queries.strings.take(plan.query_terms[steps].astype(np.int32)),
                steps,
                strict=False,
            )
        )
        positions = Positions(
            segment.position_offsets, segment.positions, segment.title_counts, segment.text_counts
        )
        pairs = [
            (step_of[a], step_of[b], gap)
            for a, b, gap in self._queries.wordings[query].pairs
            if a in step_of and b in step_of
        ]
        held = np.zeros(len(gains))
        total = 0
        for first, second, gap in pairs:
            terms = plan.terms[place][[first, second]]
            weight = min(plan.weights[first], plan.weights[second])
            total += weight
            if ABSENT not in terms:
                counts = np.zeros(len(gains), np.int32)
                count_pair(postings, positions, terms[0], terms[1], gap, counts)
                rows = np.flatnonzero(counts)
                frequency = self._weighting.frequency(counts[rows].astype(float))
                gains[rows] += (
                    K("order", 0.3)
                    * weight
                    * frequency
                    / (postings.saturation * frequency + postings.norms[rows])
                )
                held[rows] += weight
        if total and K("verb", 0):
            mean = np.median(postings.norms)
            gains += (
                K("verb", 0)
                * (held / total) ** K("verbp", 2)
                * total
                * (1 - 1 / len(pairs))
                / (postings.saturation + mean)
                * np.isfinite(postings.norms)
            )
        return gains
