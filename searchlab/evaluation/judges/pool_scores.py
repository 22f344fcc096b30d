"""Have a judge score the pooled hits of some queries, through the index's cache of its scores."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from searchlab.cancellation import stop_if_cancelled
from searchlab.errors import SearchlabError
from searchlab.evaluation.judges.contract import Judge, NoGrade, Passage, Score
from searchlab.evaluation.judges.model_grades import ModelGrades
from searchlab.messages import plural
from searchlab.progress import Progress, silent
from searchlab.ranking.excerpts import best_place, excerpts
from searchlab.ranking.query_batch import QueryBatch
from searchlab.store.score_cache import ScoreCache
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)

_AT_ONCE = 32  # passages
_UNSAVED_SECONDS = 0.1  # Scores that come faster than this share a write.
_FIRST_FAILURES = 8
_TITLE_CHARACTERS = 300


def grade_pools(
    snapshot: Snapshot,
    judge: Judge,
    queries: Mapping[str, str],
    pools: Mapping[str, Iterable[str]],
    progress: Progress = silent,
) -> ModelGrades:
    """`pools` has the ids of each query's documents. It stops if its context is cancelled.

    A picture, a video, a text in another language and an id that the index lacks get no grade.
    Call `check_language` and `uses_model` first, which say when a judge must not be used at all.
    """
    scorer, scores = _Scorer(judge, ScoreCache(snapshot.folder, judge.fingerprint)), {}
    activity = f"Judging with {judge.name}"
    progress(activity, 0, len(pools))
    for query, pool in pools.items():
        stop_if_cancelled()
        text = queries[query]
        shown = _readable(judge, text, passages_of(snapshot, text, pool, judge.characters))
        scores[query] = scorer.scores(text, shown)
        progress(activity, len(scores), len(pools))
    if failures := scorer.failures:
        count, [(cause, _)] = plural(failures.total(), "reply", "replies"), failures.most_common(1)
        log.warning("No grade came of %s, which the next run will ask for again. %s", count, cause)
    return ModelGrades(scores, judge.gives_grades)


def passages_of(
    snapshot: Snapshot, query: str, ids: Iterable[str], size: int
) -> dict[str, Passage]:
    """Of a long document, the part that has the query's words, or else its start."""
    with_images = snapshot.with_images
    ordinals = [
        ordinal
        for ordinal in snapshot.ordinals_of(ids).values()
        if with_images is None or not with_images[ordinal]
    ]
    # A new batch, since one that a ranker has used would lead to that ranker's best passage.
    batch, documents, passages = QueryBatch(snapshot, [query]), snapshot.documents_at(ordinals), {}
    parts = excerpts(batch, 0, np.array(ordinals, np.int32), documents, size)
    for ordinal, document, part in zip(ordinals, documents, parts, strict=True):
        start = 0
        if (spare := len(part.text) - size) > 0:
            place = best_place(batch, 0, ordinal, part, bool(document.outline))
            start = min(max(place - size // 3, 0), spare)
        passages[document.id] = Passage(
            part.title[:_TITLE_CHARACTERS], part.text[start : start + size]
        )
    return passages


def _readable(judge: Judge, query: str, passages: dict[str, Passage]) -> dict[str, Passage]:
    if not (language := judge.language):
        return passages
    texts = {key: " ".join(passage) for key, passage in passages.items()}
    kept = {key: text for key, text in texts.items() if language.has_document(text)}
    hits = " ".join(kept.values())  # Short documents show their language only together.
    if not (language.has_document(hits) and language.has_query(query, hits)):
        return {}
    return {key: passages[key] for key in kept}


class _Scorer:
    """It asks a judge for what the cache lacks, and counts the replies that are no grade."""

    def __init__(self, judge: Judge, cache: ScoreCache) -> None:
        self._judge, self._cache = judge, cache
        self._has_graded = False  # A cached score counts, or a second run would fail on the rest.
        self.failures = Counter[str]()  # by cause

    def scores(self, query: str, passages: Mapping[str, Passage]) -> dict[str, float]:
        keys = {passage: self._cache.key(query, *passage) for passage in passages.values()}
        known = self._cache.find(list(keys.values()))
        self._has_graded |= bool(known)
        new = [passage for passage, key in keys.items() if key not in known]
        for start in range(0, len(new), _AT_ONCE):
            stop_if_cancelled()
            some = new[start : start + _AT_ONCE]
            known |= self._saved(map(keys.__getitem__, some), self._judge.score(query, some))
        return {
            name: known[keys[shown]] for name, shown in passages.items() if keys[shown] in known
        }

    def _saved(self, keys: Iterable[bytes], scores: Iterable[Score]) -> dict[bytes, float]:
        given: dict[bytes, float] = {}
        unsaved: dict[bytes, float] = {}
        saved_at = time.monotonic()
        try:
            for key, score in zip(keys, scores, strict=True):
                if isinstance(score, NoGrade):
                    self._count(score)
                elif score is not None and math.isfinite(score):
                    given[key] = unsaved[key] = float(score)
                    self._has_graded = True
                if time.monotonic() - saved_at > _UNSAVED_SECONDS:
                    self._cache.add(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
        finally:
            self._cache.add(unsaved)
        return given

    def _count(self, failure: NoGrade) -> None:
        self.failures[failure.cause] += 1
        if not self._has_graded and self.failures.total() >= _FIRST_FAILURES:
            raise SearchlabError(
                f"The first {_FIRST_FAILURES} replies of the judge {self._judge.name} were no "
                f"grade, so try another model, or one with a longer context. {failure.cause}"
            )
