"""`A > B`, in which B reorders what A recalls; and `rerank`, the main pipeline."""

from dataclasses import dataclass
from typing import ClassVar

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Floats, Ints
from searchlab.errors import UsageError
from searchlab.lexical.weighting import TfIdf
from searchlab.ranking.contract import DEPTH, Batch, Ranked, Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.spelling import spell

MAX_DEPTH = 10_000


@dataclass(frozen=True)
class Cascade(Ranker):
    first: Ranker
    second: Ranker

    binding: ClassVar[int] = 0

    def recall(self, batch: Batch, k: int) -> Ranked:
        recalled = self.first.recall(batch, max(k, DEPTH)).documents
        return self.second.reorder(batch, recalled[:, :DEPTH]).continued(recalled, k)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        return self.second.score(batch, documents)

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
        recalled = Lexical(TfIdf()).recall(batch, max(k, depth))
        too_few = recalled.documents[:, depth - 1] == ABSENT
        nearest = Dense(self.model).nearest(batch, depth, too_few)
        candidates = recalled.continued(nearest.documents, depth).documents
        return self.reorder(batch, candidates).continued(recalled.documents, k)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        return Fusion((Lexical(TfIdf()), Dense(self.model)), (1, 1)).score(batch, documents)

    def __str__(self) -> str:
        return spell("rerank", {} if self.depth == DEPTH else {"depth": self.depth}, self.model)
