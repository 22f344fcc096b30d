"""A query's score in the cluster's query language.

Lucene's own BM25 can skip most postings, but knows one setting and no sections. For all else,
scripts follow `lexical/term_weights.py` and `lexical/section_scores.py`. They take their weights
and norms as parameters, which the local code computes.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from searchlab.cluster.analysed_rows import indexed
from searchlab.cluster.clause import NOTHING, filtered
from searchlab.cluster.conditions import RECORDS, in_order, row_field, rows_holding
from searchlab.cluster.connection import Json
from searchlab.cluster.term_fields import SECTIONS, TERMS, TEXT_TERMS, TITLE_TERMS
from searchlab.cluster.term_statistics import TermStatistics, length_weights
from searchlab.errors import UsageError
from searchlab.lexical.bags import Bags
from searchlab.lexical.section_searcher import pair_gain
from searchlab.lexical.statistics import row_norms, title_weight
from searchlab.lexical.term_weights import Bm25, Weighting, weigh_query

_MAX_CLAUSES = 900  # A cluster allows a query 1,024, and filters need some.

# `_score` is how often the term counts in the row. The norm rises with each of the row's lengths.
_COSINE = """
    params.weight * (Math.min(_score, 1) + Math.log(Math.max(_score, 1)))
    / (params.norm + params.slopes[0] * doc[params.lengths[0]].value)"""
_SATURATING = """
    params.weight * _score / (_score + params.norm
        + params.slopes[0] * doc[params.lengths[0]].value
        + params.slopes[1] * doc[params.lengths[1]].value)"""


class Scoring:
    """One query of a batch under one weighting."""

    def __init__(self, statistics: TermStatistics, weighting: Weighting, query: Bags) -> None:
        self._statistics = statistics
        self._weighting = weighting
        self._query = query

    def of_documents(self) -> Json:
        """A file scores what its best section does."""
        if not self._statistics.sections:
            return _sum(self.terms_of_records().values())
        files = {"nested": {"path": SECTIONS, "query": self.of_sections(), "score_mode": "max"}}
        if not self._statistics.records:
            return files
        return _sum([files, filtered(_sum(self.terms_of_records().values()), RECORDS)])

    def terms_of_records(self) -> dict[str, Json]:
        """For each term, the query that scores its share."""
        [tally] = self._query.tallies
        if not is_lucenes(self._statistics, self._weighting):
            return self._terms(self._weights(tally), of_sections=False)
        if len(tally) > _MAX_CLAUSES:
            tally = {term: tally[term] for term in self._weights(tally)}
        return {term: _term(TERMS, term, count) for term, count in tally.items()}

    def terms_of_sections(self) -> dict[str, Json]:
        return self._terms(self._section_weights(), of_sections=True)

    def of_sections(self, is_ordered: bool = True) -> Json:
        [wording], weights = self._query.wordings, self._section_weights()
        scored = _sum(self._terms(weights, of_sections=True).values())
        if not wording.is_sentence and len(weights) > 1:
            total = sum(weights.values())
            held = [
                {"filter": rows_holding([term], None, True).query, "weight": weight / total}
                for term, weight in weights.items()
            ]
            # The score times the root of a sum, in a language that can only multiply by the sum.
            squared = _scripted(scored, "_score * _score")
            scored = _scripted(_times_sum(squared, held), "Math.sqrt(_score)")
        pairs = [pair for pair in wording.pairs if is_ordered and weights.keys() >= {*pair[:2]}]
        text, gain = row_field(TEXT_TERMS, True), pair_gain(len(pairs))
        gains = [
            {"filter": in_order(text, [first, *[None] * (gap - 1), second]).query, "weight": gain}
            for first, second, gap in pairs
        ]
        return _times_sum(scored, [{"weight": 1}, *gains]) if gains else scored

    def _section_weights(self) -> dict[str, float]:
        return self._weights(self._query.for_sections().tallies[0])

    def _weights(self, tally: Mapping[str, float]) -> dict[str, float]:
        """For the terms that the index has."""
        holders = self._statistics.holders(list(tally))
        known = {term: tally[term] for term, held in zip(tally, holders, strict=True) if held}
        if len(known) > (most := self._most_terms()):
            raise UsageError(
                f"A query can have at most {most} different terms of this cluster's index, "
                f"and this one has {len(known):,}; shorten it, or lengthen its prefixes."
            )
        idf = self._weighting.idf(holders[holders > 0], self._statistics.rows)
        weights = np.empty(len(known), np.float32)
        weigh_query(self._weighting.is_cosine, np.array([*known.values()], float), idf, weights)
        return dict(zip(known, weights.tolist(), strict=True))

    def _most_terms(self) -> int:
        """A script's term takes a clause for the title and one for the text of each kind of row."""
        statistics = self._statistics
        if is_lucenes(statistics, self._weighting):
            return _MAX_CLAUSES
        return _MAX_CLAUSES // (4 if statistics.records and statistics.sections else 2)

    def _terms(self, weights: dict[str, float], of_sections: bool) -> dict[str, Json]:
        weighting, mean = self._weighting, self._statistics.mean_length(self._weighting)
        at_zero, at_one = row_norms(weighting, np.arange(2.0), mean, of_sections).tolist()
        lengths = length_weights(weighting, of_sections)
        slopes = [(at_one - at_zero) * weight for weight in lengths.values()]
        norms = {"norm": at_zero, "lengths": list(lengths), "slopes": slopes}
        fields = {TITLE_TERMS: title_weight(weighting, of_sections), TEXT_TERMS: 1.0}
        return {
            term: _scripted(
                _sum(_term(row_field(name, of_sections), term, fields[name]) for name in fields),
                _COSINE if weighting.is_cosine else _SATURATING,
                weight=weight,
                **norms,
            )
            for term, weight in weights.items()
        }


def is_lucenes(statistics: TermStatistics, weighting: Weighting) -> bool:
    """Whether Lucene's own BM25 scores. It must gather the shards' statistics in each search."""
    return weighting == Bm25() and not statistics.sections


def _term(name: str, term: str, boost: float) -> Json:
    return {"term": {name: {"value": indexed(term), "boost": float(boost)}}}


def _sum(queries: Iterable[Json]) -> Json:
    parts = list(queries)
    return {"bool": {"should": parts}} if parts else NOTHING.query


def _scripted(query: Json, source: str, **params: object) -> Json:
    return {"script_score": {"query": query, "script": {"source": source, "params": params}}}


def _times_sum(query: Json, functions: list[Json]) -> Json:
    return {"function_score": {"query": query, "functions": functions, "score_mode": "sum"}}
