"""Run batches of queries over the segments of one commit."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np

from searchlab.analysis.analyzer import Tokens
from searchlab.analysis.strings import ABSENT, Strings
from searchlab.arrays import Bools, Doubles, Floats, Ints, Longs
from searchlab.lexical.bags import Bags
from searchlab.lexical.impacts import ImpactCache
from searchlab.lexical.lexicon import Lexicon
from searchlab.lexical.matches import count_rows_holding, holding_all, holding_any, holding_phrase
from searchlab.lexical.maxscore import score_records, search_records
from searchlab.lexical.proximity import closeness, occurrences_in
from searchlab.lexical.query_plan import Plan, plan_queries
from searchlab.lexical.section_searcher import SectionSearcher
from searchlab.lexical.segment import CAPACITY, Segment
from searchlab.lexical.summary import Summary
from searchlab.lexical.term_weights import Bm25, Weighting
from searchlab.lexical.top_k import NO_HIT, Collector, ranked

_CACHED_WEIGHTINGS = 4


class Searcher:
    """A `WordSearcher`, whose selections are masks by ordinal."""

    def __init__(self, segments: Sequence[Segment], summary: Summary) -> None:
        self._segments = segments
        self._summary = summary
        self._lexicon = Lexicon(segments, summary)
        new_cache = partial(ImpactCache, segments, summary, self._lexicon)
        self._cache = lru_cache(_CACHED_WEIGHTINGS)(new_cache)
        # The places of the segments of each kind.
        self._records = np.flatnonzero([not segment.has_sections for segment in segments])
        self._sectioned = [place for place, part in enumerate(segments) if part.has_sections]
        self.has_sections = bool(self._sectioned)

    @property
    def rows(self) -> int:
        return self._summary.rows

    def search(
        self, weighting: Weighting, queries: Bags, k: int, allowed: Bools | None = None
    ) -> tuple[Ints, Floats]:
        collector = Collector.of(k, allowed)
        if len(self._records):
            plan = self._plan(weighting, queries)
            keys = search_records(plan, self._records, self._ordinals, collector)
        else:
            keys = np.full((len(queries.tallies), k), NO_HIT)
        if self.has_sections:
            sections = self._sections(weighting, queries)
            for query, row in enumerate(keys):
                found = sections.search(query, self._ordinals, self._sectioned, collector)
                row[:] = np.partition(np.concatenate([row, *found]), -k)[-k:]
        return ranked(keys)

    def score(self, weighting: Weighting, queries: Bags, ordinals: Ints) -> Floats:
        scores, places = np.zeros(ordinals.shape, np.float32), self._places(ordinals)
        if len(self._records):
            score_records(self._plan(weighting, queries), places, scores)
        if self.has_sections:
            sections = self._sections(weighting, queries)
            for query, row in enumerate(places):
                for place, columns, documents in self._with_sections(row):
                    of_sections = sections.scores(query, place, documents)
                    scores[query, columns] = [each.max() for each in of_sections]
        return scores

    def section_scores(
        self, weighting: Weighting, queries: Bags, query: int, ordinals: Ints
    ) -> list[Floats]:
        scores: dict[int, Floats] = {}
        if groups := list(self._with_sections(self._places(ordinals))):
            sections = self._sections(weighting, queries.only(query))
            for place, columns, documents in groups:
                of_sections = sections.scores(0, place, documents)
                scores.update(zip(columns.tolist(), of_sections, strict=True))
        of_record = np.zeros(1, np.float32)
        return [scores.get(column, of_record) for column in range(len(ordinals))]

    def sections_holding(self, terms: Strings, ordinals: Ints) -> Longs:
        counts = np.zeros((len(ordinals), terms.size), np.int64)
        for place, columns, documents in self._with_sections(self._places(ordinals)):
            counts[columns] = count_rows_holding(self._segments[place], terms, documents)
        return counts

    def closeness(
        self, weighting: Weighting, queries: Sequence[Sequence[str]], ordinals: Ints
    ) -> Floats:
        scores, scales = np.zeros(ordinals.shape, np.float32), self._cache(weighting).scales
        for query, (terms, places) in enumerate(zip(queries, self._places(ordinals), strict=True)):
            if len(set(terms)) < 2:
                continue
            numbers, holders, _ = self._lexicon.look_up(terms)
            idf = weighting.idf(holders, self._summary.rows)
            for place, columns, rows in _by_segment(places, self._records.tolist()):
                known = dict(zip(terms, numbers[place].tolist(), strict=True))
                found = occurrences_in(self._segments[place], known, rows)
                scores[query, columns] = closeness(
                    terms, idf, found, rows, scales[place].norms[rows]
                )
        return scores

    def shares(self, weighting: Weighting, query: Bags, ordinal: int) -> dict[str, float]:
        """The scorer, run on one term at a time."""
        places = self._places(np.array([ordinal], np.int32))
        for place, _, [document] in self._with_sections(places):
            return self._sections(weighting, query).shares(place, document)
        plan, terms = self._plan(weighting, query), query.terms
        gains = np.zeros((len(terms), 1), np.float32)
        one_each = plan._replace(offsets=np.arange(len(terms) + 1))
        score_records(one_each, np.full(gains.shape, places), gains)
        steps = zip(plan.origins, gains.ravel().tolist(), strict=True)
        return {terms[origin]: gain for origin, gain in steps if gain}

    def holders(self, terms: list[str]) -> Longs:
        return np.array(self._lexicon.holders(terms), np.int64)

    def idf(self, terms: list[str]) -> Doubles:
        return Bm25.idf(self._lexicon.holders(terms), self._summary.rows)

    def holding_any(self, terms: list[str], field: str | None) -> Bools:
        wanted = Strings.of(terms)
        return self._by_ordinal(
            holding_any(part, part.dictionary.find(wanted), field) for part in self._segments
        )

    def holding_phrase(self, phrase: Tokens, names: list[str], field: str | None) -> Bools:
        with_phrase = (holding_phrase(part, phrase, field) for part in self._segments)
        found = self._by_ordinal(with_phrase)
        return found & self.holding_names(names, with_records=True) if names else found

    def holding_names(self, names: list[str], with_records: bool) -> Bools:
        wanted = Strings.of(names)
        return self._by_ordinal(
            holding_all(part, wanted) if part.has_sections else np.full(len(part), with_records)
            for part in self._segments
        )

    def _by_ordinal(self, by_row: Iterable[Bools]) -> Bools:
        """The documents of the chosen rows of each segment."""
        chosen = np.zeros(self._summary.size, bool)
        for ordinals, holds in zip(self._ordinals, by_row, strict=True):
            chosen[ordinals[holds & (ordinals != ABSENT)]] = True
        return chosen

    @cached_property
    def _ordinals(self) -> tuple[Ints, ...]:
        return tuple(self._summary.ordinals)

    def _plan(self, weighting: Weighting, queries: Bags) -> Plan:
        return plan_queries(self._cache(weighting), queries)

    def _sections(self, weighting: Weighting, queries: Bags) -> SectionSearcher:
        return SectionSearcher(self._segments, self._lexicon, self._cache(weighting), queries)

    def _places(self, ordinals: Ints) -> Longs:
        """As in `Summary.places`, or ABSENT."""
        places, present = np.full(ordinals.shape, ABSENT), ordinals != ABSENT
        places[present] = self._summary.places[ordinals[present]]
        return places

    def _with_sections(self, places: Longs) -> Iterator[tuple[int, Longs, list[slice]]]:
        """Like `_by_segment`, for the segments of sections and with all of a document's rows."""
        for place, columns, first_rows in _by_segment(places, self._sectioned):
            yield place, columns, list(map(self._segments[place].rows_from, first_rows.tolist()))


def _by_segment(places: Longs, wanted: Sequence[int]) -> Iterator[tuple[int, Longs, Longs]]:
    """For each wanted segment that has some of these documents: which, and their first rows."""
    segments, rows = np.divmod(places, CAPACITY)
    for segment in set(wanted).intersection(segments.tolist()):
        columns = np.flatnonzero(segments == segment)
        yield segment, columns, rows[columns]
