"""Searches on one commit: hits to read, or ids and scores in bulk."""

import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from searchlab.analysis.snippets import Focus
from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints
from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.runs import Ranking, named
from searchlab.lexical.term_weights import TfIdf
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.explanation import Explanation
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.spec import parse_ranker
from searchlab.search.hits import Hit, document_hits, passage_hits
from searchlab.search.search_request import Request, checked, interpret
from searchlab.store.filters import passing
from searchlab.store.location import embed_command
from searchlab.store.snapshot import Snapshot
from searchlab.store.worker_process import usable_cores

log = logging.getLogger(__name__)

# A batch is large enough to spread Python's costs, and small enough to bound its arrays.
_BATCH_QUERIES = 1024
_BATCH_HITS = 1 << 18


def default_ranker(snapshot: Snapshot) -> str:
    return snapshot.saved_ranker or ("rerank" if snapshot.serving_sets else "tfidf")


class Found(NamedTuple):
    """The best documents, before any is read."""

    ranker: Ranker
    batch: Batch
    focus: Focus
    ordinals: Ints
    scores: list[float]


def search(
    snapshot: Snapshot, request: Request, k: int, spec: str | None, passages: bool, explain: bool
) -> list[Hit]:
    return hits_of(rank(snapshot, request, k, spec), k, passages, explain)


def rank(snapshot: Snapshot, request: Request, k: int, spec: str | None) -> Found:
    # A picture's own error says more than the warning of a default ranker that cannot see it.
    asked = default_ranker(snapshot) if spec is None and request.image is not None else spec
    ranker, depth = prepare(snapshot, asked, k)
    batch, focus = interpret(snapshot, request)
    like = None if request.like is None else snapshot.ordinal_of(str(request.like))
    if request.image is not None or (like is not None and snapshot.is_picture(like)):
        ranker = _ranker_for_picture(snapshot, ranker, spec is None, like)
    ranked = ranker.recall(batch, depth)
    found = ranked.documents[0] != ABSENT
    return Found(ranker, batch, focus, ranked.documents[0, found], ranked.scores[0, found].tolist())


def hits_of(found: Found, k: int, passages: bool, explain: bool) -> list[Hit]:
    ranker, batch, focus = found.ranker, found.batch, found.focus
    ordinals, scores = found.ordinals[:k], found.scores[:k]
    if passages:
        hits = passage_hits(batch, focus, ordinals, scores, k)
    else:
        hits = document_hits(batch, focus, ordinals, scores)
    if not explain:
        return hits
    ids = batch.snapshot.summary.ids.take(ordinals)
    explanations = {
        key: _explain(ranker, batch, ordinal, score)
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
        batch = Batch(snapshot, queries[start : start + size], allowed, threads=threads)
        return named(snapshot.summary.ids, ranker.recall(batch, k))

    starts = range(0, len(queries), size)
    if threads == 1 or len(starts) == 1:
        return [ranking for start in starts for ranking in run(start)]
    with ThreadPoolExecutor(threads) as pool:
        return [ranking for rankings in pool.map(run, starts) for ranking in rankings]


def thread_count(threads: int | None) -> int:
    if threads is None:
        return usable_cores()
    if not 1 <= threads <= 1024:
        raise UsageError(f"The number of threads must be from 1 to 1024, not {threads}.")
    return threads


def prepare(snapshot: Snapshot, spec: str | None, k: int) -> tuple[Ranker, int]:
    if not isinstance(k, int | np.integer) or k < 1:
        raise UsageError(f"k must be a whole number of at least 1, not {k!r}.")
    ranker = parse_ranker(default_ranker(snapshot) if spec is None else spec)
    if spec is None and snapshot.pictures is not None and not ranker.sees_pictures:
        embed = f"run `{embed_command(snapshot.folder)}`"
        _warn_of_blindness(snapshot.commit_name, "use `rerank`" if snapshot.serving_sets else embed)
    return ranker, min(int(k), max(snapshot.size, 1))


@lru_cache(maxsize=1)
def _warn_of_blindness(_commit: str, cure: str) -> None:
    """Once for each commit."""
    log.warning("Pictures are found only by their names; to find what they show, %s.", cure)


def _ranker_for_picture(
    snapshot: Snapshot, ranker: Ranker, is_default: bool, like: int | None
) -> Ranker:
    """A picture has no words, so every stage that recalls for it needs vectors."""
    vectors = snapshot.vectors(None)
    if like is not None and all(
        snapshot.embedded(own).pending[like] for own in snapshot.serving_sets
    ):
        command = embed_command(snapshot.folder, vectors.vector_set.model)
        raise SearchlabError(f"That picture has no vector yet; run `{command}`.")
    if not ranker.sees_pictures and not is_default:
        raise UsageError(
            f"The ranker '{ranker}' recalls by words, and a picture has none; use dense."
        )
    return ranker if ranker.sees_pictures else Dense()


def _explain(ranker: Ranker, batch: Batch, ordinal: int, score: float) -> Explanation:
    own = ranker.explain(batch, ordinal)
    if own and math.isclose(own.score, score, rel_tol=1e-4, abs_tol=1e-4):
        return own
    note = "placed by an earlier stage or by its words: it is below the depth, or has no vector"
    words = replace(Lexical(TfIdf()).explain(batch, ordinal), share=0)
    return Explanation(str(ranker), score, score, note, [Explanation("place", score, score), words])
