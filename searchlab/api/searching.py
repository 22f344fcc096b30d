"""Searches on one commit: hits to read, or ids and scores in bulk."""

import json
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from searchlab.analysis.snippets import snippets
from searchlab.analysis.strings import ABSENT
from searchlab.arrays import offsets_of
from searchlab.errors import UsageError
from searchlab.evaluation.runs import Ranking
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.queries import MAX_QUERY_CHARACTERS
from searchlab.ranking.contract import Batch, Ranked, Ranker
from searchlab.ranking.spec import parse_ranker
from searchlab.store.snapshot import Snapshot

# A batch is large enough to spread Python's costs, and small enough to bound its arrays.
_BATCH_QUERIES = 1024
_BATCH_HITS = 1 << 18


@dataclass(frozen=True)
class Hit:
    rank: int  # from 1
    id: str
    score: float
    title: str
    snippet: str
    metadata: dict[str, Any]
    highlights: tuple[tuple[int, int], ...]  # the characters of `snippet` that match the query


def default_ranker(snapshot: Snapshot) -> str:
    return "rerank" if snapshot.serving_sets else "tfidf"


def search(snapshot: Snapshot, query: str, k: int, spec: str | None) -> list[Hit]:
    ranker, k = _prepare(snapshot, spec, k)
    batch = Batch(snapshot, _checked([query]))
    ranked = ranker.recall(batch, k)
    found = ranked.documents[0] != ABSENT
    ordinals, scores = ranked.documents[0, found], ranked.scores[0, found]
    documents = snapshot.documents(snapshot.summary.numbers[ordinals])
    shown = snippets(
        snapshot.analyzer,
        batch.texts[0],
        [document.text or document.title for document in documents],
        [_best_passage_start(batch, ordinal) for ordinal in ordinals.tolist()],
    )
    return [
        Hit(rank, stored.id, score, stored.title, text, json.loads(stored.metadata), highlights)
        for rank, (stored, score, (text, highlights)) in enumerate(
            zip(documents, scores.tolist(), shown, strict=True), 1
        )
    ]


def search_many(
    snapshot: Snapshot, queries: Sequence[str], k: int, spec: str | None, threads: int | None
) -> list[Ranking]:
    ranker, k = _prepare(snapshot, spec, k)
    queries = _checked(queries)
    threads = thread_count(threads)
    size = max(1, min(math.ceil(len(queries) / threads), _BATCH_QUERIES, _BATCH_HITS // k))

    def run(start: int) -> list[Ranking]:
        return _named(snapshot, ranker.recall(Batch(snapshot, queries[start : start + size]), k))

    starts = range(0, len(queries), size)
    if threads == 1 or len(starts) == 1:
        return [ranking for start in starts for ranking in run(start)]
    with ThreadPoolExecutor(threads) as pool:
        return [ranking for rankings in pool.map(run, starts) for ranking in rankings]


def thread_count(threads: int | None) -> int:
    if threads is None:
        can_be_limited = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if can_be_limited else os.cpu_count() or 1
    if not 1 <= threads <= 1024:
        raise UsageError(f"The number of threads must be from 1 to 1024, not {threads}.")
    return threads


def _prepare(snapshot: Snapshot, spec: str | None, k: int) -> tuple[Ranker, int]:
    if not isinstance(k, int | np.integer) or k < 1:
        raise UsageError(f"k must be a whole number of at least 1, not {k!r}.")
    ranker = parse_ranker(default_ranker(snapshot) if spec is None else spec)
    return ranker, min(int(k), max(snapshot.size, 1))


def _checked(queries: Sequence[str]) -> list[str]:
    for query in queries:
        if not isinstance(query, str):
            raise UsageError(f"A query must be a string, not {query!r:.40}.")
        if len(query) > MAX_QUERY_CHARACTERS:
            raise UsageError(f"A query can have at most {MAX_QUERY_CHARACTERS:,} characters.")
    return [query if query.isascii() else whole_characters(query) for query in queries]


def _named(snapshot: Snapshot, ranked: Ranked) -> list[Ranking]:
    found = ranked.documents != ABSENT
    ids, scores = snapshot.summary.ids.take(ranked.documents[found]), ranked.scores[found]
    offsets = offsets_of(found.sum(axis=1)).tolist()
    return [Ranking(ids[start:end], scores[start:end]) for start, end in pairwise(offsets)]


def _best_passage_start(batch: Batch, ordinal: int) -> int:
    """Where in its text a model, if the ranker used one, liked the document best."""
    for embedded, vectors in batch.vectors.items():
        if best := embedded.collection.best_passage(vectors[0], ordinal):
            shard, row = best
            return batch.snapshot.passage_start(embedded.shards[shard].number, row)
    return 0
