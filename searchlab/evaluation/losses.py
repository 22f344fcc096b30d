"""Name the stage that kept a relevant document out of the top 10."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from searchlab.analysis.snippets import mark
from searchlab.evaluation.runs import TOP
from searchlab.lexical.term_weights import TfIdf
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import DEPTH, Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.tree import leaves

NOT_INDEXED = "not in the index"
NO_SHARED_WORD = "no word shared with the query"
BELOW_DEPTH = "below the recall depth"
TRUNCATED = "cut by truncation"
DEMOTED = "demoted by the reranker"
OUTRANKED = "recalled but outranked"
REASONS = NOT_INDEXED, NO_SHARED_WORD, BELOW_DEPTH, TRUNCATED, DEMOTED, OUTRANKED


@dataclass(frozen=True)
class Loss:
    query: str
    document: str
    reason: str
    stage: str | None  # its spec, if the ranker is searchlab's and the index has the document
    rank: int | None  # in the end, if it is among the hits at all


def find_losses(
    query: str,
    hits: Sequence[str],
    relevant: Mapping[str, int | None],
    batch: Batch,
    ranker: Ranker | None,
) -> list[Loss]:
    """`relevant` has ordinals by id. If the hits are ours, `ranker` has just run on `batch`."""
    ranks = {key: rank for rank, key in enumerate(hits, 1)}
    lost = {key: own for key, own in relevant.items() if ranks.get(key, TOP + 1) > TOP}
    blame = _Blame(batch, lost.values())
    losses = []
    for key, ordinal in lost.items():
        rank, stage = ranks.get(key), None
        if ordinal is None and rank is None:
            reason = NOT_INDEXED
        elif ranker and ordinal is not None:
            reason, stage = blame.find(ranker, ordinal, rank, DEPTH)
        elif rank and rank <= DEPTH:
            reason = OUTRANKED
        else:
            reason = NO_SHARED_WORD if ordinal in blame.wordless else BELOW_DEPTH
        losses.append(Loss(query, key, reason, str(stage) if stage else None, rank))
    return losses


class _Blame:
    def __init__(self, batch: Batch, ordinals: Iterable[int | None]) -> None:
        self._batch = batch
        known = np.array([[own for own in ordinals if own is not None]], np.int32)
        self.wordless = set(known[Lexical(TfIdf()).score(batch, known) == 0].tolist())

    def find(
        self, ranker: Ranker, ordinal: int, rank: int | None, depth: int
    ) -> tuple[str, Ranker]:
        """The ranker gave the document this `rank`, and one past `depth` went no further."""
        handover = ranker.handover(self._batch)
        if handover and handover.first:
            places = np.flatnonzero(handover.candidates[0] == ordinal)
            if not len(places):
                return self.find(handover.first, ordinal, None, handover.candidates.shape[1])
            if self._is_truncated(handover.second, ordinal):
                return TRUNCATED, handover.second
            # With no rank it is past the depth of a later stage, so it fell if it began within it.
            has_fallen = rank > places[0] + 1 if rank else places[0] < depth
            if has_fallen or rank:
                return DEMOTED if has_fallen else OUTRANKED, handover.second
            return BELOW_DEPTH, ranker
        if self._is_truncated(ranker, ordinal):
            return TRUNCATED, ranker
        if rank and (ordinal in handover.candidates[0] if handover else rank <= depth):
            return OUTRANKED, ranker
        goes_by_words = any(isinstance(own, Lexical) for own in leaves(ranker))
        return (
            NO_SHARED_WORD if goes_by_words and ordinal in self.wordless else BELOW_DEPTH,
            ranker,
        )

    def _is_truncated(self, ranker: Ranker, ordinal: int) -> bool:
        """Whether a model missed the part that matches better or, if neither does, the larger."""
        batch, snapshot = self._batch, self._batch.snapshot
        for leaf in leaves(ranker):
            if not isinstance(leaf, Dense | MaxSim):
                continue
            embedded = snapshot.vectors(leaf.model)
            if embedded.vector_set.settings.truncate and (
                seen := batch.passages(ordinal, embedded)
            ):
                [document], end = snapshot.documents_at([ordinal]), seen.spans[-1][1]
                read, unread = (
                    (next(mark(snapshot.analyzer, batch.focus(0), [text])).relevance(), len(text))
                    for text in (f"{document.title} {document.text[:end]}", document.text[end:])
                )
                if unread > read:
                    return True
        return False
