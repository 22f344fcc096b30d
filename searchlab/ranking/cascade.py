"""`A > B`, in which B reorders what A recalls; and `rerank`, the main pipeline."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Floats, Ints
from searchlab.errors import UsageError
from searchlab.lexical.weighting import TfIdf
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import DEPTH, Ranked, Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.explanation import Explanation
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.spelling import spell

MAX_DEPTH = 10_000
_WORDS = Lexical(TfIdf())


@dataclass(frozen=True)
class Cascade(Ranker):
    first: Ranker
    second: Ranker

    binding: ClassVar[int] = 0

    def recall(self, batch: Batch, k: int) -> Ranked:
        recalled = self.first.recall(batch, max(k, DEPTH)).documents
        batch.workings[id(self)] = recalled
        return self.second.reorder(batch, recalled[:, :DEPTH]).continued(recalled, k)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        return self.second.score(batch, documents)

    def explain(self, batch: Batch, ordinal: int) -> Explanation | None:
        recalled = batch.workings.get(id(self))
        if recalled is None:  # As a later stage, only its second half ran.
            return self.second.explain(batch, ordinal)
        return _explain_stages(str(self), self.first, self.second, batch, recalled, DEPTH, ordinal)

    def __str__(self) -> str:
        return f"{self.first} > {self.second.operand(1)}"


@dataclass(frozen=True)
class Rerank(Ranker):
    """`tfidf > tfidf + dense`, filled up to the depth from FAISS when the words recall fewer."""

    depth: int = DEPTH
    model: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.depth <= MAX_DEPTH or self.depth != int(self.depth):
            raise UsageError(
                f"The depth of rerank must be a whole number from 1 to {MAX_DEPTH}, "
                f"not {self.depth:g}."
            )

    def recall(self, batch: Batch, k: int) -> Ranked:
        depth = min(int(self.depth), max(batch.snapshot.size, 1))
        recalled = _WORDS.recall(batch, max(k, depth))
        too_few = recalled.documents[:, depth - 1] == ABSENT
        nearest = Dense(self.model).nearest(batch, depth, too_few)
        candidates = recalled.continued(nearest.documents, depth).documents
        batch.workings[id(self)] = recalled.documents
        return self.reorder(batch, candidates).continued(recalled.documents, k)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        return self._fusion.score(batch, documents)

    def explain(self, batch: Batch, ordinal: int) -> Explanation | None:
        recalled, depth = batch.workings.get(id(self)), int(self.depth)
        if recalled is None:
            return self._fusion.explain(batch, ordinal)
        return _explain_stages(str(self), _WORDS, self._fusion, batch, recalled, depth, ordinal)

    @cached_property
    def _fusion(self) -> Fusion:
        return Fusion((_WORDS, Dense(self.model)), (1, 1))

    def __str__(self) -> str:
        return spell("rerank", {} if self.depth == DEPTH else {"depth": self.depth}, self.model)


def _explain_stages(
    name: str, first: Ranker, second: Ranker, batch: Batch, recalled: Ints, depth: int, ordinal: int
) -> Explanation | None:
    """The first stage chooses the candidates, and has no share in the score."""
    places = np.flatnonzero(recalled[0] == ordinal)
    reordered = second.explain(batch, ordinal) if (places < depth).all() else None
    if reordered is None:
        return None
    note = f"recalled it at rank {places[0] + 1}" if len(places) else "did not recall it"
    own = first.explain(batch, ordinal)
    recall = Explanation(str(first), 0, own.score if own else 0, note)
    if own and first not in getattr(second, "members", ()):  # Or its terms would show twice.
        recall.parts.extend(own.parts)
    return Explanation(name, reordered.score, reordered.score, parts=[recall, reordered])
