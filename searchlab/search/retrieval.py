"""Searches on one commit: hits to read, or ids and scores in bulk."""

import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from searchlab.analysis.snippets import Focus
from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints
from searchlab.cancellation import cancellable, stop_if_cancelled
from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.runs import Ranking, named
from searchlab.ranking.contract import Ranker, Trace
from searchlab.ranking.dense import Dense
from searchlab.ranking.lexical import explain_hit
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.spec import parse_ranker
from searchlab.search.hits import Hit, HitList, document_hits, passage_hits
from searchlab.search.search_request import SearchRequest, checked, interpret
from searchlab.store.filters import passing
from searchlab.store.location import embed_command
from searchlab.store.snapshot import Snapshot
from searchlab.store.worker_process import usable_cores

log = logging.getLogger(__name__)

# A batch is large enough to spread Python's costs, and small enough to bound its arrays.
_BATCH_QUERIES = 1024
_BATCH_HITS = 1 << 18
_BASELINE_DEPTH = 100


def default_ranker(snapshot: Snapshot) -> str:
    return snapshot.saved_ranker or ("rerank" if snapshot.serving_sets else "tfidf")


class Retrieved(NamedTuple):
    """The best documents, before any is read."""

    trace: Trace
    focus: Focus
    ordinals: Ints
    scores: list[float]


def search(snapshot: Snapshot, request: SearchRequest, k: int, spec: str | None) -> list[Hit]:
    return _hits(rank(snapshot, request, k, spec), request, k)


def side_by_side(
    snapshot: Snapshot, request: SearchRequest, k: int, specs: Sequence[str]
) -> list[HitList]:
    """Several rankers' hits, with how far each moved from the first list."""
    _check_k(k)
    lists: list[HitList] = []
    ranks: dict[str, int] = {}
    for spec in specs:
        stop_if_cancelled()
        is_baseline = not lists and not request.passages
        found = rank(snapshot, request, max(k, _BASELINE_DEPTH) if is_baseline else k, spec)
        if is_baseline:
            ids = snapshot.summary.ids.take(found.ordinals)
            ranks = {key: place for place, key in enumerate(ids, 1)}
        hits = [
            replace(hit, moved=ranks[hit.id] - hit.rank) if hit.id in ranks else hit
            for hit in _hits(found, request, k)
        ]
        lists.append(HitList(spec, hits))
    return lists


def rank(snapshot: Snapshot, request: SearchRequest, k: int, spec: str | None) -> Retrieved:
    # Naming the default ranker skips the warning that it cannot find pictures: for a query that
    # is one, `_ranker_for_textless` has a better message.
    chosen = default_ranker(snapshot) if spec is None and request.image is not None else spec
    ranker, depth = prepare(snapshot, chosen, k)
    batch, focus = interpret(snapshot, request)
    like = None if request.like is None else snapshot.ordinal_of(str(request.like))
    if request.image is not None or (like is not None and snapshot.is_textless(like)):
        ranker = _ranker_for_textless(snapshot, ranker, spec is None, like)
    ranked = ranker.recall(batch, depth)
    found = ranked.documents[0] != ABSENT
    ordinals, scores = ranked.documents[0, found], ranked.scores[0, found]
    return Retrieved(ranked.trace, focus, ordinals, scores.tolist())


def _hits(found: Retrieved, request: SearchRequest, k: int) -> list[Hit]:
    batch, focus = found.trace.batch, found.focus
    ordinals, scores = found.ordinals[:k], found.scores[:k]
    if request.passages:
        hits = passage_hits(found.trace, focus, ordinals, scores, k)
    else:
        hits = document_hits(found.trace, focus, ordinals, scores)
    if not request.explain:
        return hits
    ids = batch.snapshot.summary.ids.take(ordinals)
    explanations = {
        key: explain_hit(found.trace, ordinal, score)
        for key, ordinal, score in zip(ids, ordinals.tolist(), scores, strict=True)
    }
    return [replace(hit, explanation=explanations[hit.id]) for hit in hits]


def search_many(
    snapshot: Snapshot,
    queries: Sequence[str],
    k: int,
    spec: str | None,
    threads: int | None,
    where: str | None = None,
) -> list[Ranking]:
    ranker, k = prepare(snapshot, spec, k)
    queries = checked(queries)
    allowed = None if where is None else passing(snapshot, where)
    threads = thread_count(threads)
    size = max(1, min(math.ceil(len(queries) / threads), _BATCH_QUERIES, _BATCH_HITS // k))

    def run(start: int) -> list[Ranking]:
        batch = QueryBatch(snapshot, queries[start : start + size], allowed, threads=threads)
        return named(snapshot.summary.ids, ranker.recall(batch, k))

    starts = range(0, len(queries), size)
    if threads == 1 or len(starts) == 1:
        return [ranking for start in starts for ranking in run(start)]
    with ThreadPoolExecutor(threads) as pool, cancellable() as cancelled:
        context = copy_context()
        try:
            batches = pool.map(lambda start: context.copy().run(run, start), starts)
            return [ranking for rankings in batches for ranking in rankings]
        finally:
            cancelled.set()  # Or Ctrl-C would wait for every batch that has begun.


def thread_count(threads: int | None) -> int:
    if threads is None:
        return usable_cores()
    if not 1 <= threads <= 1024:
        raise UsageError(f"The number of threads must be from 1 to 1024, not {threads}.")
    return threads


def _check_k(k: int) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise UsageError(f"k must be a whole number of at least 1, not {k!r}.")


def prepare(snapshot: Snapshot, spec: str | None, k: int) -> tuple[Ranker, int]:
    _check_k(k)
    ranker = parse_ranker(default_ranker(snapshot) if spec is None else spec)
    if spec is None and snapshot.textless is not None and not ranker.finds_textless:
        embed = f"run `{embed_command(snapshot.folder)}`"
        _warn_once(snapshot.commit_name, "use `rerank`" if snapshot.serving_sets else embed)
    return ranker, min(int(k), max(snapshot.size, 1))


@lru_cache(maxsize=1)
def _warn_once(_commit: str, cure: str) -> None:
    """The cache keeps the warning from repeating until the index changes."""
    log.warning("Pictures are found only by their names; to find what they show, %s.", cure)


def _ranker_for_textless(
    snapshot: Snapshot, ranker: Ranker, is_default: bool, like: int | None
) -> Ranker:
    """A query with no text can be matched only by vectors."""
    vectors = snapshot.vectors(None)
    if like is not None and all(
        snapshot.vectors_of(vector_set).pending[like] for vector_set in snapshot.serving_sets
    ):
        command = embed_command(snapshot.folder, vectors.vector_set.model)
        raise SearchlabError(f"That picture has no vector yet; run `{command}`.")
    if not ranker.finds_textless and not is_default:
        raise UsageError(
            f"The ranker '{ranker}' recalls by words, and a picture has none; use dense."
        )
    return ranker if ranker.finds_textless else Dense()
