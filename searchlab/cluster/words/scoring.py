"""A query's score in the cluster's query language.

Lucene's own BM25 can skip most postings, but knows one setting and no sections. For all else,
scripts follow `lexical/term_weights.py` and `lexical/section_scores.py`. They take their weights
and norms as parameters, which the local code computes.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from searchlab.cluster.clause import NOTHING, filtered
from searchlab.cluster.client.connection import Json
from searchlab.cluster.words.analysed_rows import indexed
from searchlab.cluster.words.conditions import RECORDS, in_order, row_field, rows_holding
from searchlab.cluster.words.term_fields import SECTIONS, TERMS, TEXT_TERMS, TITLE_TERMS
from searchlab.cluster.words.term_statistics import TermStatistics, length_weights
from searchlab.lexical.bags import Bags
from searchlab.lexical.section_searcher import pair_gain
from searchlab.lexical.statistics import row_norms, title_weight
from searchlab.lexical.term_weights import Bm25, Weighting, weigh_query

_MAX_CLAUSES = 900  # A cluster allows a query 1,024, and filters need some.
_LUCENES = Bm25()

# `count` is how often the term counts in the row. The norm rises with each of the row's lengths.
_COSINE = """
    return params.weight * (Math.min(count, 1) + Math.log(Math.max(count, 1)))
        / (params.norm + params.slopes[0] * doc[params.lengths[0]].value)"""
_SATURATING = """
    return params.weight * count / (count + params.norm
        + params.slopes[0] * doc[params.lengths[0]].value
        + params.slopes[1] * doc[params.lengths[1]].value)"""
_COUNT_BY_CLAUSES = "double count = _score;"
_COUNT_BY_SCRIPT = """
    double count = params.title_weight * termFreq(params.title, params.term)
        + termFreq(params.text, params.term);"""


class Scoring:
    """One query of a batch under one weighting."""

    def __init__(self, statistics: TermStatistics, weighting: Weighting, query: Bags) -> None:
        self._statistics = statistics
        self._weighting = weighting
        self._query = query

    def of_documents(self) -> Json:
        """A file scores what its best section does."""
        if not self._statistics.sections:
            return self._of_records()
        files = {"nested": {"path": SECTIONS, "query": self.of_sections(), "score_mode": "max"}}
        if not self._statistics.records:
            return files
        return _sum([files, filtered(self._of_records(), RECORDS)])

    def terms_of_records(self) -> dict[str, Json]:
        """For each term, the query that scores its share."""
        if (tally := self._lucenes_tally()) is None:
            return self._terms(self._record_weights(), of_sections=False)
        return {term: _term(TERMS, term, count) for term, count in tally.items()}

    def terms_of_sections(self) -> dict[str, Json]:
        return self._terms(self._section_weights(), of_sections=True)

    def of_sections(self, is_ordered: bool = True) -> Json:
        [wording], weights = self._query.wordings, self._section_weights()
        scored = self._total(weights, of_sections=True)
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

    def _of_records(self) -> Json:
        if (tally := self._lucenes_tally()) is None:
            return self._total(self._record_weights(), of_sections=False)
        return _sum(_term(TERMS, term, count) for term, count in tally.items())

    def _lucenes_tally(self) -> Mapping[str, float] | None:
        """None if scripts must score the query."""
        [tally] = self._query.tallies
        fits = is_lucenes(self._statistics, self._weighting) and len(tally) <= _MAX_CLAUSES
        return tally if fits else None

    def _record_weights(self) -> dict[str, float]:
        return self._weights(self._query.tallies[0])

    def _section_weights(self) -> dict[str, float]:
        return self._weights(self._query.for_sections().tallies[0])

    def _weights(self, tally: Mapping[str, float]) -> dict[str, float]:
        """For the terms that the index has."""
        holders = self._statistics.holders(list(tally))
        known = {term: tally[term] for term, held in zip(tally, holders, strict=True) if held}
        idf = self._weighting.idf(holders[holders > 0], self._statistics.rows)
        weights = np.empty(len(known), np.float32)
        weigh_query(self._weighting.is_cosine, np.array([*known.values()], float), idf, weights)
        return dict(zip(known, weights.tolist(), strict=True))

    def _total(self, weights: dict[str, float], of_sections: bool) -> Json:
        """A term takes a clause for the title and one for the text of each kind of row.

        A function takes none, but is tried on every match, so only a long query uses them.
        """
        kinds = bool(self._statistics.records) + bool(self._statistics.sections)
        if 2 * kinds * len(weights) <= _MAX_CLAUSES:
            return _sum(self._terms(weights, of_sections).values())
        source = _COUNT_BY_SCRIPT + self._formula
        shared = self._norms(of_sections) | {
            "title": row_field(TITLE_TERMS, of_sections),
            "text": row_field(TEXT_TERMS, of_sections),
            "title_weight": float(title_weight(self._weighting, of_sections)),
        }
        functions = [
            {
                "filter": rows_holding([term], None, of_sections).query,
                "script_score": _script(source, term=indexed(term), weight=weight, **shared),
            }
            for term, weight in weights.items()
        ]
        holding = rows_holding(list(weights), None, of_sections)
        return _times_sum({"constant_score": {"filter": holding.query}}, functions)

    def _terms(self, weights: dict[str, float], of_sections: bool) -> dict[str, Json]:
        source, norms = _COUNT_BY_CLAUSES + self._formula, self._norms(of_sections)
        fields = {TITLE_TERMS: title_weight(self._weighting, of_sections), TEXT_TERMS: 1.0}
        return {
            term: _scripted(
                _sum(_term(row_field(name, of_sections), term, fields[name]) for name in fields),
                source,
                weight=weight,
                **norms,
            )
            for term, weight in weights.items()
        }

    @property
    def _formula(self) -> str:
        return _COSINE if self._weighting.is_cosine else _SATURATING

    def _norms(self, of_sections: bool) -> Json:
        weighting, mean = self._weighting, self._statistics.mean_length(self._weighting)
        at_zero, at_one = row_norms(weighting, np.arange(2.0), mean, of_sections).tolist()
        lengths = length_weights(weighting, of_sections)
        slopes = [(at_one - at_zero) * weight for weight in lengths.values()]
        return {"norm": at_zero, "lengths": list(lengths), "slopes": slopes}


def is_lucenes(statistics: TermStatistics, weighting: Weighting) -> bool:
    """Whether Lucene's own BM25 scores. It must gather the shards' statistics in each search."""
    return weighting == _LUCENES and not statistics.sections


def _term(name: str, term: str, boost: float) -> Json:
    return {"term": {name: {"value": indexed(term), "boost": float(boost)}}}


def _sum(queries: Iterable[Json]) -> Json:
    parts = list(queries)
    return {"bool": {"should": parts}} if parts else NOTHING.query


def _script(source: str, **params: object) -> Json:
    return {"script": {"source": source, "params": params}}


def _scripted(query: Json, source: str, **params: object) -> Json:
    return {"script_score": {"query": query, **_script(source, **params)}}


def _times_sum(query: Json, functions: list[Json]) -> Json:
    return {"function_score": {"query": query, "functions": functions, "score_mode": "sum"}}
