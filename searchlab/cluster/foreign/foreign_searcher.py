"""Search another program's index by words. The cluster analyses and scores them in its own way."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from searchlab.analysis.analyzer import Tokens
from searchlab.analysis.strings import ABSENT, Strings
from searchlab.arrays import Doubles, Floats, Ints, Longs
from searchlab.cluster.clause import Clause, filtered
from searchlab.cluster.client.connection import Json
from searchlab.errors import UsageError
from searchlab.lexical.bags import Bags
from searchlab.lexical.term_weights import Bm25, Weighting

if TYPE_CHECKING:
    from searchlab.cluster.foreign.foreign_snapshot import ForeignSnapshot

_MOST_COUNTED = 10_000  # documents that hold a word; any more would cost time, and weigh no less
_RESCORED = 1000  # hits, among which a `rescore` is taken to have its window
_WORD = re.compile(r"weight\((.*) in \d+\)")


class ForeignSearcher:
    """A `WordSearcher` for one job. It reads the queries as typed, and ignores the weighting."""

    has_sections = False

    def __init__(self, snapshot: "ForeignSnapshot", body_for: Callable[[str], Json]) -> None:
        self._snapshot, self._body_for = snapshot, body_for
        self._recalled: dict[str, tuple[Ints, Floats]] = {}  # by the query

    @property
    def rows(self) -> int:
        return self._snapshot.size

    def search(
        self, weighting: Weighting, queries: Bags, k: int, allowed: Clause | None = None
    ) -> tuple[Ints, Floats]:
        texts = self._texts(queries)
        ordinals, scores = self._best(texts, k, allowed)
        self._recalled.update(zip(texts, zip(ordinals, scores, strict=True), strict=True))
        self._snapshot.typed.update(zip(map(frozenset, queries.tallies), texts, strict=True))
        return ordinals.copy(), scores.copy()

    def score(self, weighting: Weighting, queries: Bags, ordinals: Ints) -> Floats:
        """A recalled document keeps its score, which saves a request."""
        scores = np.zeros(ordinals.shape, np.float32)
        for row, text in enumerate(self._texts(queries)):
            if text:
                wanted = ordinals[row].tolist()
                known = self._scores(text, {*wanted} - {ABSENT})
                scores[row] = [known.get(ordinal, 0) for ordinal in wanted]
        return scores

    def shares(self, weighting: Weighting, query: Bags, ordinal: int) -> dict[str, float]:
        """By the cluster's own explanation, in which a term is named with its field."""
        [text] = self._texts(query)
        if not (score := self.score(weighting, query, np.array([[ordinal]], np.int32)).item()):
            return {}
        for is_rescored in (True, False):
            body = _for_given(self._body_for(text), is_rescored) | {"explain": True}
            for _, hit in self._snapshot.search_among(body, [ordinal]):
                if math.isclose(hit["_score"], score, rel_tol=1e-4):
                    shares: Counter[str] = Counter()
                    for name, share in _shares(hit["_explanation"], score):
                        shares.update({name: share})
                    return dict(shares)
        return {}

    def holders(self, terms: list[str]) -> Longs:
        """Their analysis is not ours, so each term is counted by the word that a query had."""
        snapshot, counts = self._snapshot, self._snapshot.holders
        if unknown := [term for term in dict.fromkeys(terms) if term not in counts]:
            words = snapshot.analyzer.as_written(snapshot.typed.get(frozenset(terms), ""))
            queries = (snapshot.fields.match(words.get(term, term)) for term in unknown)
            bodies = [
                {"query": one, "size": 0, "track_total_hits": _MOST_COUNTED} for one in queries
            ]
            for term, found in zip(unknown, snapshot.search_each(bodies), strict=True):
                counts[term] = found["total"]["value"]
        return np.array([counts[term] for term in terms], np.int64)

    def idf(self, terms: list[str]) -> Doubles:
        return Bm25.idf(np.minimum(self.holders(terms), self.rows), self.rows)

    def section_scores(
        self, weighting: Weighting, queries: Bags, query: int, ordinals: Ints
    ) -> list[Floats]:
        return [np.zeros(1, np.float32)] * len(ordinals)

    def sections_holding(self, terms: Strings, ordinals: Ints) -> Longs:
        return np.zeros((len(ordinals), terms.size), np.int64)

    def closeness(
        self, weighting: Weighting, queries: Sequence[Sequence[str]], ordinals: Ints
    ) -> Floats:
        raise self._snapshot.refusal("Proximity")

    def holding_any(self, terms: list[str], field: str | None) -> Clause:
        raise self._snapshot.refusal("A prefix")

    def holding_phrase(self, phrase: Tokens, names: list[str], field: str | None) -> Clause:
        raise self._snapshot.refusal("A phrase of our own terms")

    def holding_names(self, names: list[str], with_records: bool) -> Clause:
        raise self._snapshot.refusal("A search for identifiers")

    def _texts(self, queries: Bags) -> Sequence[str]:
        if len(queries.texts) != len(queries.tallies):
            raise self._snapshot.refusal("A ranker that changes the query's words")
        return queries.texts

    def _best(self, texts: Sequence[str], k: int, allowed: Clause | None) -> tuple[Ints, Floats]:
        snapshot, shape = self._snapshot, (len(texts), k)
        if min(k, snapshot.size) > snapshot.window:
            raise UsageError(
                f"{snapshot.address} gives at most {snapshot.window:,} hits for a query, by its "
                f"index.max_result_window, and this search needs {k:,}; lower k or the depth."
            )
        ordinals, scores = np.full(shape, ABSENT, np.int32), np.zeros(shape, np.float32)
        bodies = {row: self._body_for(text) for row, text in enumerate(texts) if text}
        size = min(k, snapshot.window)
        for body in bodies.values():
            body |= snapshot.id_request | {"query": filtered(body["query"], allowed)}
        while bodies:
            replies = snapshot.search_each([body | {"size": size} for body in bodies.values()])
            for row, found in zip(list(bodies), replies, strict=True):
                best = snapshot.one_for_each_id(found["hits"])[:k]
                ordinals[row, : len(best)] = snapshot.meet_found(best)
                scores[row, : len(best)] = [hit["_score"] for hit in best]
                # Only a list that repeated ids have shortened is asked for again.
                if len(best) == k or len(found["hits"]) < size or size == snapshot.window:
                    del bodies[row]
            size = min(4 * size, snapshot.window)
        return ordinals, scores

    def _scores(self, text: str, wanted: set[int]) -> dict[int, float]:
        known = _by_ordinal(*self._recalled[text]) if text in self._recalled else {}
        if wanted <= known.keys():
            return known
        if "rescore" in (body := self._body_for(text)):  # Whom it rescores depends on all hits.
            ordinals, scores = self._best([text], min(_RESCORED, self._snapshot.max_hits), None)
            known = _by_ordinal(ordinals[0], scores[0]) | known
        found = self._snapshot.search_among(_for_given(body, False), [*wanted - known.keys()])
        return known | {ordinal: hit["_score"] for ordinal, hit in found}


def _by_ordinal(ordinals: Ints, scores: Floats) -> dict[int, float]:
    return dict(zip(ordinals.tolist(), scores.tolist(), strict=True))


def _for_given(body: Json, is_rescored: bool) -> Json:
    """A search that scores each document of a filter, as inside or outside a rescore's window."""
    body = {key: value for key, value in body.items() if key not in ("collapse", "sort")}
    if "rescore" in body and not is_rescored:
        body["rescore"] = [stage | {"window_size": 0} for stage in body["rescore"]]
    return body


def _shares(node: Json, share: float) -> Iterator[tuple[str, float]]:
    """Divide a share among the terms below a node of Lucene's explanation."""
    description, parts = (
        node["description"],
        [part for part in node["details"] if part["value"] > 0],
    )
    if word := _WORD.match(description):
        yield word[1], share
    elif parts and description.startswith(("sum of", "max of", "max plus")):
        weights = [part["value"] for part in parts]
        if description.startswith("max"):  # The others count only as a tie-breaker.
            best = max(weights)
            tie = max(node["value"] - best, 0) / (sum(weights) - best or 1)
            place = weights.index(best)
            weights = [best if at == place else tie * value for at, value in enumerate(weights)]
        for part, weight in zip(parts, weights, strict=True):
            if weight:
                yield from _shares(part, share * weight / sum(weights))
    elif len(with_words := list(filter(_has_words, parts))) == 1:  # The rest is a factor.
        yield from _shares(with_words[0], share)
    else:
        yield re.sub(r",? ?(\w+ of|from)?:$", "", description) or "query", share


def _has_words(node: Json) -> bool:
    return bool(_WORD.match(node["description"])) or any(map(_has_words, node["details"]))
