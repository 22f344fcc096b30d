"""`A > B`, in which B reorders what A recalls; and `rerank`, the main pipeline."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Floats, Ints, strictly_decreasing
from searchlab.lexical.term_weights import TfIdf
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import DEPTH, Handover, Ranked, Ranker, first_occurrences
from searchlab.ranking.dense import Dense
from searchlab.ranking.explanation import Explanation
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.limits import check_options
from searchlab.ranking.spec_text import spell

_WORDS = Lexical(TfIdf())


@dataclass(frozen=True)
class Cascade(Ranker):
    first: Ranker
    second: Ranker

    binding: ClassVar[int] = 0

    @property
    def inner(self) -> tuple[Ranker, ...]:
        return self.first, self.second

    @property
    def sees_pictures(self) -> bool:
        return self.first.sees_pictures

    def check_recalls(self) -> None:
        self.first.check_recalls()

    def recall(self, batch: Batch, k: int) -> Ranked:
        recalled = self.first.recall(batch, max(k, self._depth)).documents
        candidates = recalled[:, : self._depth]
        batch.workings[id(self)] = recalled, candidates
        return self.second.reorder(batch, candidates).continued(recalled, k)

    def handover(self, batch: Batch) -> Handover:
        return Handover(self.first, batch.workings[id(self)][1], self.second)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        """Past the depth, documents keep the first stage's order, a hair below the lowest."""
        if documents.shape[1] <= self._depth:
            return self.second.score(batch, documents)
        order = np.lexsort((-documents, -self.first.score(batch, documents), documents == ABSENT))
        head = self.second.score(batch, np.take_along_axis(documents, order[:, : self._depth], 1))
        lowest = np.fmin.reduce(head, axis=1, keepdims=True)
        floor = np.repeat(np.nan_to_num(lowest), documents.shape[1] - self._depth + 1, axis=1)
        tail = np.where(np.isnan(lowest), lowest, strictly_decreasing(floor)[:, 1:])
        return np.take_along_axis(np.hstack([head, tail]), order.argsort(axis=1), 1)

    def explain(self, batch: Batch, ordinal: int) -> Explanation | None:
        if id(self) not in batch.workings:  # As a later stage, only its second half ran.
            return self.second.explain(batch, ordinal)
        return _explain_stages(self, self.handover(batch), batch, ordinal)

    @property
    def _depth(self) -> int:
        return self.second.reach or DEPTH

    def __str__(self) -> str:
        return f"{self.first} > {self.second.operand(1)}"


@dataclass(frozen=True)
class Rerank(Ranker):
    """`tfidf > tfidf + dense`, filled up to the depth from FAISS when the words recall fewer.

    No words recall a picture, so those among the nearest documents are always candidates.
    """

    depth: int | None = None
    dense: float = 1
    model: str | None = None

    def __post_init__(self) -> None:
        check_options("rerank", self)

    @property
    def inner(self) -> tuple[Ranker, ...]:
        return (self._fusion,)

    @property
    def reach(self) -> int | None:
        return None if self.depth is None else int(self.depth)

    def recall(self, batch: Batch, k: int) -> Ranked:
        depth = min(self.reach or DEPTH, max(batch.snapshot.size, 1))
        recalled = _WORDS.recall(batch, max(k, depth))
        too_few = recalled.documents[:, depth - 1] == ABSENT
        pictures = batch.snapshot.pictures
        nearest = (
            Dense(self.model).nearest(batch, depth, too_few | (pictures is not None)).documents
        )
        candidates = recalled.continued(nearest, depth).documents
        if pictures is not None:
            shown = np.where(pictures[nearest], nearest, ABSENT)
            candidates = first_occurrences(np.hstack([candidates, shown]))
        batch.workings[id(self)] = recalled.documents, candidates
        return self.reorder(batch, candidates).continued(recalled.documents, k)

    def handover(self, batch: Batch) -> Handover:
        return Handover(_WORDS, batch.workings[id(self)][1], self._fusion)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        return self._fusion.score(batch, documents)

    def explain(self, batch: Batch, ordinal: int) -> Explanation | None:
        if id(self) not in batch.workings:
            return self._fusion.explain(batch, ordinal)
        return _explain_stages(self, self.handover(batch), batch, ordinal)

    @cached_property
    def _fusion(self) -> Fusion:
        return Fusion((_WORDS, Dense(self.model)), (1, self.dense))

    def __str__(self) -> str:
        return spell("rerank", self)


def _explain_stages(
    ranker: Ranker, handover: Handover, batch: Batch, ordinal: int
) -> Explanation | None:
    """The first stage chooses the candidates, and has no share in the score."""
    first, candidates, second = handover
    assert first is not None
    places = np.flatnonzero(batch.workings[id(ranker)][0][0] == ordinal)
    reordered = second.explain(batch, ordinal) if ordinal in candidates[0] else None
    if reordered is None:
        return None
    note = f"recalled it at rank {places[0] + 1}" if len(places) else "did not recall it"
    own = first.explain(batch, ordinal)
    recall = Explanation(str(first), 0, own.score if own else 0, note)
    if own and first not in getattr(second, "members", ()):  # Or its terms would show twice.
        recall.parts.extend(own.parts)
    return Explanation(str(ranker), reordered.score, reordered.score, parts=[recall, reordered])
