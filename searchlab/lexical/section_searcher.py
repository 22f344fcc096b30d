"""Run queries over the segments of sections."""

from collections.abc import Sequence

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Floats, Ints, Longs
from searchlab.lexical.bags import Bags
from searchlab.lexical.impacts import ImpactCache
from searchlab.lexical.lexicon import Lexicon
from searchlab.lexical.positions import Positions
from searchlab.lexical.query_plan import plan_queries, postings_at
from searchlab.lexical.section_scores import SectionQuery, score_sections, search_sections
from searchlab.lexical.segment import Segment
from searchlab.lexical.top_k import Collector

IN_ORDER = ""  # stands for the order of the words, among the terms that share a score

# What a section gains, as a share of its score, by holding all of a query's words in their order.
# Two may meet by chance, but a whole sentence is a quotation.
_GAIN_OF_ONE_PAIR, _GAIN_OF_MANY = 0.25, 3


def pair_gain(pairs: int) -> float:
    """Each of a query's pairs of neighbours earns an equal part of the gain."""
    count = max(pairs, 1)
    return (_GAIN_OF_MANY - (_GAIN_OF_MANY - _GAIN_OF_ONE_PAIR) / count) / count


def section_shares(gains: dict[str, float], unordered: float, score: float) -> dict[str, float]:
    """Divide a section's score, given each term's plain gain and its score but for the order."""
    coordination = unordered / (sum(gains.values()) or 1)
    shares = {term: gain * coordination for term, gain in gains.items()}
    shares[IN_ORDER] = score - unordered
    return {term: share for term, share in shares.items() if share}


class SectionSearcher:
    """One batch of queries under one weighting."""

    def __init__(
        self, segments: Sequence[Segment], lexicon: Lexicon, cache: ImpactCache, queries: Bags
    ) -> None:
        self._segments = segments
        self._queries = queries.for_sections()
        self._plan = plan_queries(cache, self._queries)
        terms = list(dict.fromkeys(self._queries.terms))
        numbers, holders, _ = lexicon.look_up(terms)
        found = zip(terms, numbers.T.tolist(), holders.tolist(), strict=True)
        # For each term that a live row holds, its number in each segment.
        self._numbers: dict[str, list[int]] = {term: each for term, each, held in found if held}

    def search(
        self, query: int, ordinals: Sequence[Ints], places: Sequence[int], collector: Collector
    ) -> list[Longs]:
        """For the segments at these places, keys among which are those of the best documents."""
        found, threshold = [], np.float32(0)
        for place in places:
            scores, held = np.empty((2, len(ordinals[place])), np.float32)
            hits, threshold = search_sections(
                self._plan,
                *self._in_segment(query, place),
                ordinals[place],
                collector,
                threshold,
                scores,
                held,
            )
            found.append(collector.keys[:hits].copy())
        return found

    def scores(self, query: int, place: int, documents: list[slice]) -> list[Floats]:
        """The score of each section of these documents of one segment."""
        return self._score(*self._in_segment(query, place), documents)

    def shares(self, place: int, document: slice) -> dict[str, float]:
        """What each term of a lone query, and their order, add to a document's best section."""
        query, positions = self._in_segment(0, place)
        [scores] = self._score(query, positions, [document])
        [unordered] = self._score(query._replace(pairs=query.pairs[:0]), positions, [document])
        best, terms, gains = int(scores.argmax()), self._queries.terms, {}
        for step, origin in enumerate(self._plan.origins):
            rows, impacts, weight = postings_at(self._plan, step, place)
            gains[terms[origin]] = float(weight * impacts[rows == document.start + best].sum())
        return section_shares(gains, unordered.item(best), scores.item(best))

    def _score(
        self, query: SectionQuery, positions: Positions, documents: list[slice]
    ) -> list[Floats]:
        wanted = np.zeros(len(self._segments[query.place]), bool)
        for rows in documents:
            wanted[rows] = True
        scores, held = np.empty((2, len(wanted)), np.float32)
        score_sections(self._plan, query, positions, wanted, scores, held)
        return [scores[rows].copy() for rows in documents]

    def _in_segment(self, query: int, place: int) -> tuple[SectionQuery, Positions]:
        wording, tally = self._queries.wordings[query], self._queries.tallies[query]
        numbers = {term: self._numbers[term][place] for term in tally if term in self._numbers}
        known = [
            (numbers[first], numbers[second], gap)
            for first, second, gap in wording.pairs
            if first in numbers and second in numbers
        ]
        gain = np.float32(pair_gain(len(known)))
        pairs = np.array([pair for pair in known if ABSENT not in pair], np.int32).reshape(-1, 3)
        return (
            SectionQuery(query, place, wording.is_sentence, pairs, gain),
            Positions.of(self._segments[place], pairs[:, :2]),
        )
