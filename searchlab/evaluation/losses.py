"""Name the stage that kept a relevant document out of the top 10."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from searchlab.analysis.marks import relevances
from searchlab.evaluation.runs import TOP
from searchlab.ranking.cascade import CascadeTrace
from searchlab.ranking.contract import DEPTH, Ranker, Trace
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.match import word_ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.tree import leaves, vector_leaves

NOT_INDEXED = "not in the index"
NO_SHARED_WORD = "no word shared with the query"
UNMATCHED = "not matched by the index's own query"
BELOW_DEPTH = "below the recall depth"
TRUNCATED = "cut by truncation"
DEMOTED = "demoted by the reranker"
OUTRANKED = "recalled but outranked"
HEADINGS = {
    NOT_INDEXED: "not indexed",
    NO_SHARED_WORD: "no shared word",
    UNMATCHED: "unmatched",
    BELOW_DEPTH: "below depth",
    TRUNCATED: "truncated",
    DEMOTED: "demoted",
    OUTRANKED: "outranked",
}


@dataclass(frozen=True)
class Loss:
    query: str
    document: str
    reason: str
    stage: str | None  # its spec, if the ranker is searchlab's and the index has the document
    rank: int | None  # in the end, if it is among the hits at all


def find_losses(
    query: str, hits: Sequence[str], relevant: Sequence[str], batch: QueryBatch, trace: Trace | None
) -> list[Loss]:
    """There is no `trace` if the hits come from a run file."""
    ranks = {key: rank for rank, key in enumerate(hits, 1)}
    lost = [key for key in relevant if ranks.get(key, TOP + 1) > TOP]
    if not lost:
        return []
    ordinals = batch.snapshot.ordinals_of(lost)
    known = np.array([list(ordinals.values())], np.int32)
    by_words = _word_stage(batch, trace)
    wordless = set(known[by_words.score(batch, known).scores == 0].tolist())
    losses = []
    for key in lost:
        ordinal, rank, stage = ordinals.get(key), ranks.get(key), None
        if ordinal is None and rank is None:
            reason = NOT_INDEXED
        elif trace and ordinal is not None:
            reason, stage = _blame(trace, ordinal, ordinal in wordless, rank, DEPTH)
        elif rank and rank <= DEPTH:
            reason = OUTRANKED
        else:
            reason = NO_SHARED_WORD if ordinal in wordless else BELOW_DEPTH
        if reason == NO_SHARED_WORD and by_words.may_filter:
            reason = UNMATCHED  # It may have the words, and fail a filter.
        losses.append(Loss(query, key, reason, str(stage) if stage else None, rank))
    return losses


def _word_stage(batch: QueryBatch, trace: Trace | None) -> Lexical:
    """A ranker by words that matches the same documents as the first stage."""
    usual = word_ranker(batch.snapshot)
    while isinstance(trace, CascadeTrace):
        trace = trace.first
    first = trace.ranker if trace else None
    return first if usual.may_filter and isinstance(first, Lexical) else usual


def _blame(
    trace: Trace, ordinal: int, is_wordless: bool, rank: int | None, depth: int
) -> tuple[str, Ranker]:
    """The reason and the stage, given the document's `rank` and the `depth` that was kept."""
    ranker, candidates = trace.ranker, trace.candidates
    if isinstance(trace, CascadeTrace):
        places, second = np.flatnonzero(trace.candidates[0] == ordinal), trace.second.ranker
        if not len(places):
            return _blame(trace.first, ordinal, is_wordless, None, trace.candidates.shape[1])
        if _is_truncated(trace.batch, second, ordinal):
            return TRUNCATED, second
        # With no rank it ended past the depth, so it fell if it began within the depth.
        has_fallen = rank > places[0] + 1 if rank else places[0] < depth
        if has_fallen:
            return DEMOTED, second
        return (OUTRANKED, second) if rank else (BELOW_DEPTH, ranker)
    if _is_truncated(trace.batch, ranker, ordinal):
        return TRUNCATED, ranker
    if rank and (rank <= depth if candidates is None else ordinal in candidates[0]):
        return OUTRANKED, ranker
    goes_by_words = any(isinstance(leaf, Lexical) for leaf in leaves(ranker))
    return NO_SHARED_WORD if goes_by_words and is_wordless else BELOW_DEPTH, ranker


def _is_truncated(batch: QueryBatch, ranker: Ranker, ordinal: int) -> bool:
    """Whether a model missed the part that matches better or, if neither does, the larger."""
    snapshot = batch.snapshot
    for leaf in vector_leaves(ranker):
        source = batch.vectors(leaf.model)
        if source.model.settings.truncate and (seen := batch.passages(ordinal, source)):
            [document], end = snapshot.documents_at([ordinal]), seen.spans[-1][1]
            texts = [f"{document.title} {document.text[:end]}", document.text[end:]]
            scores, _ = relevances(snapshot.analyzer, batch.focus(0), texts)
            read, unread = zip(scores.tolist(), map(len, texts), strict=True)
            if unread > read:
                return True
    return False
