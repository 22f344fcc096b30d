"""Run batches of queries over the segments of one commit."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from searchlab.analysis.analyzer import STOPPED
from searchlab.analysis.strings import ABSENT, Strings
from searchlab.arrays import Bools, Doubles, Floats, Ints, Longs, frozen
from searchlab.lexical.bags import Bags
from searchlab.lexical.matches import holding_any
from searchlab.lexical.maxscore import Leaders, Postings, score_segment, search_segment
from searchlab.lexical.proximity import count_pairs
from searchlab.lexical.query_plan import Plan
from searchlab.lexical.section_searcher import SectionSearcher
from searchlab.lexical.segment import CAPACITY, Segment
from searchlab.lexical.summary import Summary
from searchlab.lexical.term_weights import Bm25, Weighting


class Searcher:
    def __init__(self, segments: Sequence[Segment], summary: Summary) -> None:
        self._segments = segments
        self._summary = summary
        self._postings = lru_cache(maxsize=8)(partial(_weigh, segments, summary))
        self._sectioned = [place for place, part in enumerate(segments) if part.has_sections]
        self.has_sections = bool(self._sectioned)

    def search(
        self, weighting: Weighting, queries: Bags, k: int, allowed: Bools | None = None
    ) -> tuple[Ints, Floats]:
        """Each query's best k ordinals and their scores, as rows that end in ABSENT and 0."""
        plan = self._plan(weighting, queries)
        count = len(plan.offsets) - 1
        if allowed is not None:
            allowed = np.append(allowed, False)  # For ABSENT, which is -1.
        leaders = Leaders(
            np.empty((count, 2 * k), np.int64),
            np.zeros(count, np.int64),
            np.zeros(count, np.float32),
        )
        # A segment at a time, so that its norms stay in the CPU's cache for the whole batch.
        for place, postings in enumerate(self._postings(weighting)):
            if place in self._sectioned:
                continue
            if allowed is not None:  # Any other document scores 0, like a deleted one.
                norms = np.where(allowed[postings.ordinals], postings.norms, np.float32("inf"))
                postings = postings._replace(norms=frozen(norms))
            search_segment(postings, plan.offsets, plan.terms[place], plan.weights, leaders)
        no_hit = 0xFFFFFFFF  # A score of 0, and the ordinal ABSENT.
        keys = np.where(np.arange(k) < leaders.counts[:, None], leaders.keys[:, :k], no_hit)
        if self.has_sections:
            sections = self._sections(weighting, queries)
            for query, row in enumerate(keys):
                found = [
                    row,
                    *(self._keys(sections, query, place, allowed) for place in self._sectioned),
                ]
                row[:] = np.partition(np.concatenate(found), -k)[-k:]
        keys.sort()
        best_first = keys[:, ::-1]
        return best_first.astype(np.int32), (best_first >> 32).astype(np.int32).view(np.float32)

    def score(self, weighting: Weighting, queries: Bags, ordinals: Ints) -> Floats:
        """The score of each document in each query's row; 0 for ABSENT."""
        plan = self._plan(weighting, queries)
        scores = np.zeros(ordinals.shape, np.float32)
        rows, columns = np.nonzero(ordinals != ABSENT)
        in_segment, local = np.divmod(self._summary.places[ordinals[rows, columns]], CAPACITY)
        all_postings = self._postings(weighting)
        if self.has_sections:
            sections = self._sections(weighting, queries)
        for place in np.unique(in_segment):
            here = in_segment == place
            if place in self._sectioned:
                documents = self._segments[place].first_rows.searchsorted(local)
                for query in np.unique(rows[here]):
                    wanted = here & (rows == query)
                    scores[query, columns[wanted]] = sections.documents(query, place)[
                        documents[wanted]
                    ]
                continue
            scores[rows[here], columns[here]] = score_segment(
                all_postings[place],
                plan.offsets,
                plan.terms[place],
                plan.weights,
                rows[here],
                local[here].astype(np.uint16),
            )
        return scores

    def section_scores(
        self, weighting: Weighting, queries: Bags, query: int, ordinals: Ints
    ) -> list[Floats]:
        """For one query, the score of each section of each document. A record's one is 0."""
        scores = [np.zeros(1, np.float32)] * len(ordinals)
        in_segment, local = np.divmod(self._summary.places[ordinals], CAPACITY)
        if places := set(self._sectioned).intersection(in_segment.tolist()):
            sections = self._sections(weighting, queries.only(query))
            for place in places:
                rows = sections.rows(0, place)
                for column in np.flatnonzero(in_segment == place):
                    scores[column] = rows[self._segments[place].rows_from(local.item(column))]
        return scores

    def sections_holding(self, terms: Strings, ordinals: Ints) -> Longs:
        """How many sections of a document have a term in their text, as (documents, terms)."""
        counts = np.zeros((len(ordinals), terms.size), np.int64)
        in_segment, local = np.divmod(self._summary.places[ordinals], CAPACITY)
        for place in set(self._sectioned).intersection(in_segment.tolist()):
            segment, here = self._segments[place], in_segment == place
            firsts = local[here]
            ends = segment.first_rows[segment.first_rows.searchsorted(firsts) + 1]
            for column, term in enumerate(segment.dictionary.find(terms)):
                rows = np.flatnonzero(holding_any(segment, term[np.newaxis], "text"))
                counts[here, column] = rows.searchsorted(ends) - rows.searchsorted(firsts)
        return counts

    def closeness(self, weighting: Weighting, queries: Bags, ordinals: Ints) -> Floats:
        """Like `score`, for each pair of a query's neighbouring terms as if it were a term.

        A pair weighs as much as its commoner half. Sections get 0: their score has the order in it.
        """
        numbering, holders = self._look_up(queries.strings)
        idf = weighting.idf(holders, self._summary.rows)
        scores = np.zeros(ordinals.shape, np.float32)
        for row, candidates in enumerate(ordinals):
            terms = queries.sequence(row)
            pairs = np.column_stack([terms[:-1], terms[1:]])[terms[:-1] != terms[1:]]
            columns = np.flatnonzero((candidates != ABSENT) & (len(pairs) > 0))
            in_segment, local = np.divmod(self._summary.places[candidates[columns]], CAPACITY)
            for place in np.setdiff1d(in_segment, self._sectioned).astype(int):
                here = in_segment == place
                norms = self._postings(weighting)[place].norms[local[here]]
                found = count_pairs(self._segments[place], numbering[place][pairs], local[here])
                for pair, counts in found:
                    gains = (counts / (counts + norms)).sum(axis=0)
                    scores[row, columns[here]] += idf[pairs[pair]].min() * gains
        return scores

    def shares(self, weighting: Weighting, query: Bags, ordinal: int) -> dict[str, float]:
        """What each term of one query adds to a document: the scorer, run on one term at a time."""
        place, local = divmod(int(self._summary.places[ordinal]), CAPACITY)
        if place in self._sectioned:
            rows = self._segments[place].rows_from(local)
            return self._sections(weighting, query).shares(place, rows)
        plan = self._plan(weighting, query)
        steps = np.arange(len(plan.weights) + 1)
        gains = score_segment(
            self._postings(weighting)[place],
            steps,
            plan.terms[place],
            plan.weights,
            steps[:-1],
            np.full(len(plan.weights), local, np.uint16),
        )
        terms = query.strings.take(plan.query_terms.astype(np.int32))
        return {term: gain for term, gain in zip(terms, gains.tolist(), strict=True) if gain}

    def holders(self, terms: Strings) -> Longs:
        """How many live records and sections hold each term."""
        return self._look_up(terms)[1][:-1]

    def idf(self, terms: Strings) -> Doubles:
        return Bm25().idf(self.holders(terms), self._summary.rows)

    def _sections(self, weighting: Weighting, queries: Bags) -> SectionSearcher:
        queries = queries.for_sections()
        plan = self._plan(weighting, queries)
        return SectionSearcher(self._segments, self._postings(weighting), queries, plan)

    def _keys(
        self, sections: SectionSearcher, query: int, place: int, allowed: Bools | None
    ) -> Longs:
        """The hits of one segment of sections, as `Leaders` has them."""
        scores = sections.documents(query, place)
        ordinals = self._summary.ordinals[place][self._segments[place].first_rows[:-1]]
        is_hit = (scores > 0) if allowed is None else (scores > 0) & allowed[ordinals]
        keys: Longs = scores[is_hit].view(np.int32).astype(np.int64) << 32 | ordinals[is_hit]
        return keys

    def _look_up(self, wanted: Strings) -> tuple[list[Ints], Longs]:
        numbering = [segment.dictionary.find(wanted) for segment in self._segments]
        holders = np.zeros(wanted.size + 1, np.int64)  # The extra 0 is for STOPPED, which is -1.
        for numbers, held in zip(numbering, self._summary.holders, strict=True):
            present = np.flatnonzero(numbers != ABSENT)
            holders[present] = held[numbers[present]]
        return numbering, holders

    def _plan(self, weighting: Weighting, queries: Bags) -> Plan:
        numbering, holders = self._look_up(queries.strings)
        count = len(queries.offsets) - 1
        query_of_word = np.repeat(np.arange(count), np.diff(queries.offsets))
        known = (queries.terms != STOPPED) & (holders[queries.terms] > 0)
        keys = query_of_word[known] << 32 | queries.terms[known]
        pairs, first_seen, repeats = np.unique(keys, return_index=True, return_counts=True)
        if queries.counts is not None:
            repeats = np.bincount(pairs.searchsorted(keys), queries.counts[known])
        query, term = pairs >> 32, pairs & 0xFFFFFFFF
        idf = weighting.idf(holders[term], self._summary.rows)
        weights = weighting.query_weights(repeats.astype(float), idf, query).astype(np.float32)
        # This order depends on the query alone, never on its batch or on the segments.
        order = np.lexsort((first_seen, -weights, query))
        terms = [numbers[term[order]] for numbers in numbering]
        for segment, wanted in zip(self._segments, terms, strict=True):
            segment.verify_postings(wanted)
        offsets = np.searchsorted(query, np.arange(count + 1))
        return Plan(offsets, terms, weights[order], term[order])


def _weigh(segments: Sequence[Segment], summary: Summary, weighting: Weighting) -> list[Postings]:
    scales = summary.scales(weighting)
    parts = zip(segments, scales, summary.bounds(weighting, scales), summary.ordinals, strict=True)
    saturation = np.float32(weighting.saturation)
    return [
        Postings(
            segment.posting_offsets,
            segment.parts["documents"].unverified,  # A plan verifies those of its terms.
            segment.parts["codes"].unverified,
            *scale,
            bounds,
            saturation,
            ordinals,
        )
        for segment, scale, bounds, ordinals in parts
    ]
