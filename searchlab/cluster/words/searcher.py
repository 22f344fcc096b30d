"""Run batches of queries on our index on a cluster."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING
from zlib import crc32

import numpy as np

from searchlab.analysis.analyzer import Tokens
from searchlab.analysis.strings import ABSENT, Strings
from searchlab.arrays import Doubles, Floats, Ints, Longs
from searchlab.cancellation import stop_if_cancelled
from searchlab.cluster.clause import Clause, filtered
from searchlab.cluster.client.connection import Json
from searchlab.cluster.words import conditions, section_hits
from searchlab.cluster.words.closeness import closeness_of_records
from searchlab.cluster.words.scoring import Scoring, is_lucenes
from searchlab.cluster.words.term_statistics import TermStatistics
from searchlab.lexical.bags import Bags
from searchlab.lexical.section_searcher import section_shares
from searchlab.lexical.term_weights import Bm25, TfIdf, Weighting

if TYPE_CHECKING:
    from searchlab.cluster.native_snapshot import NativeSnapshot

_PAGE = 10_000  # hits, the most that a cluster gives at once
_SEARCHES_AT_ONCE, _HITS_AT_ONCE = 64, 50_000
# A hit's sort values are its score and its id, so the cluster need read nothing else of it.
_RANKING: Json = {"sort": ["_score", {"id": "desc"}], "track_total_hits": False}
_NO_FIELDS: Json = {"stored_fields": "_none_"}


class ClusterSearcher:
    """A `WordSearcher`, whose selections are clauses."""

    def __init__(self, snapshot: "NativeSnapshot") -> None:
        self._snapshot = snapshot

    @property
    def has_sections(self) -> bool:
        return bool(self._statistics.sections)

    @property
    def rows(self) -> int:
        return self._statistics.rows

    def search(
        self, weighting: Weighting, queries: Bags, k: int, allowed: Clause | None = None
    ) -> tuple[Ints, Floats]:
        shape = len(queries.tallies), k
        ordinals, scores = np.full(shape, ABSENT, np.int32), np.zeros(shape, np.float32)
        wanted = (filtered(one.of_documents(), allowed) for one in self._each(weighting, queries))
        header = self._header(weighting, queries)
        rankings = self._ranked(wanted, k, header)
        if k <= min(self._snapshot.shown, _PAGE):
            rankings = (self._to_show(query, k, header, queries.terms) for query in wanted)
        for row, found in enumerate(rankings):
            ordinals[row, : len(found)], scores[row, : len(found)] = [*found], [*found.values()]
        return ordinals, scores

    def score(self, weighting: Weighting, queries: Bags, ordinals: Ints) -> Floats:
        rows = zip(self._each(weighting, queries), ordinals, strict=True)
        wanted = (filtered(one.of_documents(), self._snapshot.among(row)) for one, row in rows)
        rankings = self._ranked(wanted, ordinals.shape[1], self._header(weighting, queries))
        scores = np.zeros(ordinals.shape, np.float32)
        for row, found in enumerate(rankings):
            scores[row] = [found.get(ordinal, 0) for ordinal in ordinals[row].tolist()]
        return scores

    def section_scores(
        self, weighting: Weighting, queries: Bags, query: int, ordinals: Ints
    ) -> list[Floats]:
        if not self.has_sections:
            return [np.zeros(1, np.float32)] * len(ordinals)
        [scoring] = self._each(weighting, queries.only(query))
        return section_hits.scores(self._snapshot, scoring.of_sections(), ordinals)

    def sections_holding(self, terms: Strings, ordinals: Ints) -> Longs:
        return section_hits.count_holding(self._snapshot, terms.decode(), ordinals)

    def closeness(
        self, weighting: Weighting, queries: Sequence[Sequence[str]], ordinals: Ints
    ) -> Floats:
        scores = np.zeros(ordinals.shape, np.float32)
        for row, terms in enumerate(queries):
            columns = np.flatnonzero(ordinals[row] != ABSENT)
            if len(set(terms)) > 1 and len(columns) and self._statistics.records:
                documents = self._snapshot.documents_at(ordinals[row, columns])
                scores[row, columns] = closeness_of_records(
                    self._snapshot.analyzer, self._statistics, weighting, terms, documents
                )
        return scores

    def shares(self, weighting: Weighting, query: Bags, ordinal: int) -> dict[str, float]:
        [scoring], document = self._each(weighting, query), np.array([ordinal], np.int32)
        if self.has_sections and self._snapshot.documents_at(document)[0].outline:
            return self._shares_of_best_section(scoring, document)
        terms, only = scoring.terms_of_records(), self._snapshot.among(document)
        wanted = (filtered(term, only) for term in terms.values())
        gains = zip(terms, self._ranked(wanted, 1, self._header(weighting, query)), strict=True)
        return {term: found[ordinal] for term, found in gains if found}

    def holders(self, terms: list[str]) -> Longs:
        return self._statistics.holders(terms)

    def idf(self, terms: list[str]) -> Doubles:
        return Bm25.idf(self.holders(terms), self.rows)

    def matching(self, query: Bags) -> Clause:
        """The documents that one query gives a score."""
        [scoring] = self._each(Bm25(), query)
        return Clause(scoring.of_documents())

    def holding_any(self, terms: list[str], field: str | None) -> Clause:
        return conditions.holding_any(terms, field, self.has_sections)

    def holding_phrase(self, phrase: Tokens, names: list[str], field: str | None) -> Clause:
        found = conditions.holding_phrase(phrase, field, self.has_sections)
        return found & self.holding_names(names, with_records=True) if names else found

    def holding_names(self, names: list[str], with_records: bool) -> Clause:
        return conditions.holding_names(names, with_records)

    @cached_property
    def _statistics(self) -> TermStatistics:
        snapshot = self._snapshot
        return snapshot.once("terms", partial(TermStatistics, snapshot.connection, snapshot.size))

    def _each(self, weighting: Weighting, queries: Bags) -> list[Scoring]:
        if isinstance(weighting, TfIdf) and weighting.title != TfIdf().title:
            raise self._snapshot.refusal("The title option of tfidf")  # It changes every length.
        if not is_lucenes(self._statistics, weighting):  # One request counts for all the queries.
            self.holders((queries.for_sections() if self.has_sections else queries).terms)
        rows = range(len(queries.tallies))
        return [Scoring(self._statistics, weighting, queries.only(row)) for row in rows]

    def _header(self, weighting: Weighting, queries: Bags) -> Json:
        """Lucene counts deleted documents until a merge, so two copies of a shard may disagree.

        The preference sends a query to the same copies each time.
        """
        if not is_lucenes(self._statistics, weighting):
            return {}
        preference = crc32(" ".join(queries.terms).encode())
        return {"search_type": "dfs_query_then_fetch", "preference": str(preference)}

    def _ranked(self, queries: Iterable[Json], k: int, header: Json) -> Iterator[dict[int, float]]:
        """For each query, the scores of its best k by ordinal, the best first."""
        size = min(max(k, 1), _PAGE)
        bodies = ({"query": query, "size": size, **_RANKING, **_NO_FIELDS} for query in queries)
        while some := list(islice(bodies, min(_SEARCHES_AT_ONCE, _HITS_AT_ONCE // size))):
            for body, hits in zip(some, self._hits(some, header), strict=True):
                page = hits
                while len(page) == size and len(hits) < k:
                    [page] = self._hits([body | {"search_after": page[-1]["sort"]}], header)
                    hits += page
                yield self._by_ordinal(hits[:k])

    def _to_show(self, query: Json, k: int, header: Json, terms: list[str]) -> dict[int, float]:
        """Like `_ranked`. One request also brings the documents, and what their snippets need."""
        body = {"query": query, "size": k, **_RANKING, **self._snapshot.document_request}
        hits = self._statistics.search_and_count(body, header, terms)["hits"]["hits"]
        self._snapshot.meet(hits)
        return self._by_ordinal(hits)

    def _hits(self, bodies: list[Json], header: Json) -> list[list[Json]]:
        stop_if_cancelled()
        search_many = self._snapshot.connection.search_many
        replies = search_many(bodies, filter_path="hits.hits.sort", **header)
        return [reply.get("hits", {}).get("hits", []) for reply in replies]

    def _by_ordinal(self, hits: list[Json]) -> dict[int, float]:
        hits = [hit for hit in hits if hit["sort"][0] > 0]  # A title may weigh nothing.
        ordinals = self._snapshot.meet_ids(hit["sort"][1] for hit in hits)
        scores: dict[int, float] = {}
        for ordinal, hit in zip(ordinals, hits, strict=True):
            scores.setdefault(ordinal, hit["sort"][0])  # A writer may move it to a later page.
        return scores

    def _shares_of_best_section(self, scoring: Scoring, document: Ints) -> dict[str, float]:
        def scores_by(query: Json) -> Floats:
            return section_hits.scores(self._snapshot, query, document)[0]

        scores, unordered = map(scores_by, map(scoring.of_sections, (True, False)))
        best, terms = int(scores.argmax()), scoring.terms_of_sections()
        gains = {term: scores_by(query).item(best) for term, query in terms.items()}
        return section_shares(gains, unordered.item(best), scores.item(best))
