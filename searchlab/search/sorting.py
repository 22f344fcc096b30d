"""Order the documents that match by a field of their metadata."""

import re
from copy import copy
from typing import Any

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints, Longs
from searchlab.errors import UsageError
from searchlab.ranking.contract import Ranked, Ranker
from searchlab.ranking.lexical import TFIDF, Lexical
from searchlab.ranking.match import word_ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.store.comparisons import SortKey
from searchlab.store.snapshot import Snapshot

_DIRECTION = re.compile(r"(?is)(.*?)(?::\s*(asc|desc))?\s*")


class Order:
    def __init__(self, snapshot: Snapshot, sort: str) -> None:
        """`sort` is a field's name, which may end in `:desc` or `:asc`."""
        parts = _DIRECTION.fullmatch(sort) if isinstance(sort, str) else None
        if not parts or not (field := parts[1].strip()):
            raise UsageError(f"Sort by a field, as in 'year' or 'year:desc', not {sort!r:.40}.")
        self._field, self._is_descending = field, (parts[2] or "").lower() == "desc"
        self._fields = snapshot.field_index
        self._comparer = self._fields.comparer(field)

    def first(self, ranker: Ranker, batch: QueryBatch, k: int) -> Ranked:
        """One query's first k matches. Every document is near it by meaning, so words decide."""
        documents, scores, trace = self._shortlist(ranker, batch, k) or self._all(ranker, batch)
        places = np.flatnonzero(documents[0] != ABSENT)
        places = places[self._places(documents[0, places])[:k]]
        return Ranked(documents[:, places], scores[:, places], trace)

    def _all(self, ranker: Ranker, batch: QueryBatch) -> Ranked:
        """The whole ranking, with ABSENT for what has no word of the query."""
        size, most = batch.snapshot.size, self._fields.most_sorted
        depth = max(min(size, most), 1)
        ranked = ranker.recall(batch, depth)
        by_words = word_ranker(batch.snapshot)
        matching = (ranked if ranker == by_words else by_words.recall(batch, depth)).documents[0]
        is_match = np.isin(ranked.documents, matching[matching != ABSENT])
        is_cut = depth < size and ranked.documents[0, -1] != ABSENT
        if is_cut and (matching[-1] != ABSENT or is_match.sum() < (matching != ABSENT).sum()):
            refusal = batch.snapshot.refusal(f"Sorting {most:,} or more results of '{ranker}'")
            other_cure = ", or use the ranker tfidf" * (by_words == TFIDF)
            raise refusal.with_hint(f"Narrow the search with `where=...`{other_cure}.")
        return ranked._replace(documents=np.where(is_match, ranked.documents, ABSENT))

    def _shortlist(self, ranker: Ranker, batch: QueryBatch, k: int) -> Ranked | None:
        """A few matches among which the first k are, if a score depends on no other document."""
        if not isinstance(ranker, Lexical) or ranker.feedback or ranker.proximity:
            return None
        if not ranker.weighting.title:  # Some matches would have no score.
            return None
        parts = self._fields.shortlists(
            self._field, self._is_descending, batch.bags, batch.allowed, k
        )
        if parts is None:
            return None
        rankings = []
        for allowed, depth in parts:
            narrowed = copy(batch)
            narrowed.allowed = allowed
            rankings.append(ranker.recall(narrowed, depth))
        documents, scores, traces = zip(*rankings, strict=True)
        return Ranked.sort(np.hstack(documents), np.hstack(scores), traces[0])

    def _places(self, ordinals: Ints) -> Longs:
        """The places of these documents in order. Equal values keep theirs, and none comes last."""
        values, choices = self._fields.values_at(self._field, ordinals)
        held, inverse = np.unique(choices, return_inverse=True)
        keys = [self._key(values[choice]) for choice in held.tolist()]
        ordered = sorted(set(filter(None, keys)), reverse=self._is_descending)
        ordered.sort(key=lambda key: key[0])
        ranks: dict[SortKey | None, int] = {key: rank for rank, key in enumerate(ordered)}
        by_value = np.array([ranks.get(key, len(ranks)) for key in keys], np.int64)
        return np.argsort(by_value[inverse], kind="stable")

    def _key(self, value: Any) -> SortKey | None:
        if isinstance(value, list):  # It stands where the first of its items would.
            keys = sorted(filter(None, map(self._key, value)), reverse=self._is_descending)
            return min(keys, key=lambda key: key[0], default=None)
        return self._comparer.sort_key(value)
