"""What scoring needs from all shards. It is counted by searches, so only live documents count."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from searchlab.arrays import Longs
from searchlab.cancellation import stop_if_cancelled
from searchlab.cluster.client.connection import Connection, Json
from searchlab.cluster.words.analysed_rows import indexed
from searchlab.cluster.words.conditions import FILES, RECORDS, row_field, rows_holding, with_section
from searchlab.cluster.words.term_fields import (
    SECTION_COUNT,
    SECTIONS,
    TERMS,
    TEXT_LENGTH,
    TITLE_LENGTH,
    VECTOR_LENGTH,
)
from searchlab.lexical.statistics import title_weight
from searchlab.lexical.term_weights import TfIdf, Weighting
from searchlab.store.memory_cache import MemoryCache

COUNT: Json = {"size": 0, "track_total_hits": True}
_CACHED_BYTES = 16 << 20
_COUNTS_AT_ONCE = 200
_NEARBY: Json = {"preference": "_local"}  # A count is less work than a hop to another node.


def length_weights(weighting: Weighting, of_sections: bool) -> dict[str, float]:
    """A row's length is the sum of these fields, each times its weight."""
    weights = {TITLE_LENGTH: title_weight(weighting, of_sections), TEXT_LENGTH: 1.0}
    if isinstance(weighting, TfIdf):
        weights = {VECTOR_LENGTH: 1.0}
    return {row_field(name, of_sections): weight for name, weight in weights.items()}


class TermStatistics:
    """Of one commit. Threads may share it."""

    def __init__(self, connection: Connection, documents: int) -> None:
        self._connection = connection
        sums = {"sections": {"sum": {"field": SECTION_COUNT}}}
        files = connection.search({**COUNT, "query": FILES.query, "aggs": sums})
        self.records = max(documents - total_of(files), 0)
        self.sections = int(files["aggregations"]["sections"]["value"])
        self.rows = self.records + self.sections
        self._holders = MemoryCache[str, int](_CACHED_BYTES, lambda term, _: len(term) + 150)

    def holders(self, terms: Sequence[str]) -> Longs:
        known = self._holders.find(terms)
        unknown = [term for term in dict.fromkeys(terms) if term not in known]
        for start in range(0, len(unknown), _COUNTS_AT_ONCE):
            stop_if_cancelled()
            some = unknown[start : start + _COUNTS_AT_ONCE]
            known |= self._learn(some, self._connection.search_many([*map(self._counting, some)]))
        # A writer may have added documents since the rows were counted.
        return np.array([min(known[term], self.rows) for term in terms], np.int64)

    def search_and_count(self, body: Json, header: Json, terms: Sequence[str]) -> Json:
        """A search's reply. The same request counts any new terms, whose idf snippets will need."""
        known = self._holders.find(terms)
        if not (new := [term for term in terms if term not in known][:_COUNTS_AT_ONCE]):
            return self._connection.search(body, **header)
        bodies, headers = [body, *map(self._counting, new)], [header, *[_NEARBY] * len(new)]
        reply, *counts = self._connection.search_many(bodies, headers=headers)
        self._learn(new, counts)
        return reply

    def mean_length(self, weighting: Weighting) -> float:
        weights = length_weights(weighting, False) | length_weights(weighting, True)
        total = sum(weight * self._sums[name] for name, weight in weights.items())
        return total / self.rows if total and self.rows else 1.0

    @cached_property
    def _sums(self) -> dict[str, float]:
        names = TITLE_LENGTH, TEXT_LENGTH, VECTOR_LENGTH
        of_records, of_sections = (
            {name: {"sum": {"field": row_field(name, is_nested)}} for name in names}
            for is_nested in (False, True)
        )
        sums = of_records | {SECTIONS: {"nested": {"path": SECTIONS}, "aggs": of_sections}}
        found = self._connection.search({"size": 0, "aggs": sums})["aggregations"]
        return {
            row_field(name, is_nested): (found[SECTIONS] if is_nested else found)[name]["value"]
            for name in names
            for is_nested in (False, True)
        }

    def _counting(self, term: str) -> Json:
        if not self.sections:
            return {**COUNT, "query": {"term": {TERMS: indexed(term)}}}
        records, sections = rows_holding([term], None, False), rows_holding([term], None, True)
        counts = {
            "records": {"missing": {"field": SECTION_COUNT}},
            SECTIONS: {"nested": {"path": SECTIONS}, "aggs": {"held": {"filter": sections.query}}},
        }
        holding = (records & RECORDS) | with_section(sections)
        return {"size": 0, "query": holding.query, "aggs": counts}

    def _learn(self, terms: list[str], replies: list[Json]) -> dict[str, int]:
        counted = dict(zip(terms, map(self._rows_in, replies), strict=True))
        self._holders.add(counted)
        return counted

    def _rows_in(self, reply: Json) -> int:
        if not self.sections:
            return total_of(reply)
        counts = reply["aggregations"]
        return int(counts["records"]["doc_count"] + counts[SECTIONS]["held"]["doc_count"])


def total_of(reply: Json) -> int:
    total: int = reply["hits"]["total"]["value"]
    return total
