"""The contract that every ranker and every stage of a pipeline keeps."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Floats, Ints, strictly_decreasing
from searchlab.ranking.batch import Batch
from searchlab.ranking.explanation import Explanation

# How many candidates a stage hands on. It never depends on k, so a top 10 starts the top 1000.
DEPTH = 100


class Ranked(NamedTuple):
    """A row for each query, best first, that ends in ABSENT where the hits run out.

    Documents are ordinals, so of two equal scores the higher ordinal goes first.
    """

    documents: Ints
    scores: Floats

    @classmethod
    def sort(cls, documents: Ints, scores: Floats) -> "Ranked":
        order = np.lexsort((-documents, -scores, documents == ABSENT))
        return cls(np.take_along_axis(documents, order, 1), np.take_along_axis(scores, order, 1))

    def top(self, k: int) -> "Ranked":
        """Exactly k columns."""
        shape, width = (len(self.documents), k), self.documents.shape[1]
        top = Ranked(
            np.full(shape, ABSENT, self.documents.dtype), np.zeros(shape, self.scores.dtype)
        )
        top.documents[:, :width], top.scores[:, :width] = self.documents[:, :k], self.scores[:, :k]
        return top

    def continued(self, rest: Ints, k: int) -> "Ranked":
        """Follow these hits with the other documents of `rest`, in its order and scored lower."""
        if k <= self.documents.shape[1] and (self.documents[:, :k] != ABSENT).all():
            return self.top(k)
        documents = first_occurrences(np.hstack([self.documents, rest]))
        return Ranked(documents, self._continued_scores(documents.shape[1])).top(k)

    def with_places_kept(self, placed: Ints) -> "Ranked":
        """Put each document of `placed` at its own column, and these hits in the other columns.

        Each borrows the score of the next hit, which is lowered by a hair.
        """
        kept = placed != ABSENT
        width = placed.shape[1]
        next_hit = np.minimum(np.cumsum(~kept, axis=1) - ~kept, width - 1)
        documents = np.where(
            kept, placed, np.take_along_axis(self.top(width).documents, next_hit, 1)
        )
        scores = np.take_along_axis(self._continued_scores(width), next_hit, 1)
        after_kept = np.logical_or.accumulate(kept, axis=1)
        scores = np.where(after_kept, strictly_decreasing(scores), scores)
        order = np.argsort(documents == ABSENT, axis=1, kind="stable")
        return Ranked(np.take_along_axis(documents, order, 1), np.take_along_axis(scores, order, 1))

    def _continued_scores(self, width: int) -> Floats:
        """The hits' scores, and after them ever lower ones."""
        scores = self.top(width).scores
        count = np.count_nonzero(self.documents[:, :width] != ABSENT, axis=1)[:, None]
        lowest = np.take_along_axis(scores, np.maximum(count - 1, 0), 1)
        steps_below = np.arange(width) - count + 1
        return np.where(steps_below > 0, lowest - steps_below, scores).astype(np.float32)


def first_occurrences(documents: Ints) -> Ints:
    """Each row without its repeats and gaps, in the same order, and padded to the same width."""
    order = np.argsort(documents, axis=1, kind="stable")
    ordered = np.take_along_axis(documents, order, 1)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = ABSENT
    distinct = np.empty_like(documents)
    np.put_along_axis(distinct, order, ordered, 1)
    return np.take_along_axis(distinct, np.argsort(distinct == ABSENT, axis=1, kind="stable"), 1)


class Handover(NamedTuple):
    """The candidates that a ranker's last stage put in order."""

    first: "Ranker | None"  # the earlier stage that chose them, if there is one
    candidates: Ints  # in that stage's order
    second: "Ranker"


class Ranker(ABC):
    # How tightly its spec holds together: `>` is 0, `+` is 1, and a name is 2.
    binding: ClassVar[int] = 2

    @abstractmethod
    def recall(self, batch: Batch, k: int) -> Ranked:
        """Each query's best k documents of the whole index."""

    @abstractmethod
    def score(self, batch: Batch, documents: Ints) -> Floats:
        """A score for each document in each query's row; NaN if this ranker cannot judge it."""

    @abstractmethod
    def explain(self, batch: Batch, ordinal: int) -> Explanation | None:
        """How a document got its score for the one query that was just ranked, if it got one."""

    @abstractmethod
    def __str__(self) -> str:
        """The spec, which parses back to an equal ranker."""

    @property
    def inner(self) -> tuple["Ranker", ...]:
        """The rankers that it is made of."""
        return ()

    @property
    def reach(self) -> int | None:
        """How many candidates it asks for after `>`, if its spec says so."""
        return None

    @property
    def sees_pictures(self) -> bool:
        """Whether it finds them by what they show, and not only by their names."""
        return any(inner.sees_pictures for inner in self.inner)

    def check_recalls(self) -> None:
        """Refuse to be a first stage, if some part can only reorder."""
        for inner in self.inner:
            inner.check_recalls()

    def handover(self, batch: Batch) -> Handover | None:
        """In the `recall` that just ran. None if it ranks the whole index in one go."""
        return None

    def finds(self, scores: Floats) -> Bools:
        """Which of its scores are those of hits."""
        return ~np.isnan(scores)

    def reorder(self, batch: Batch, candidates: Ints) -> Ranked:
        """Sort the candidates by this ranker's score. One that it cannot judge keeps its place."""
        scores = self.score(batch, candidates)
        unjudged = np.isnan(scores) & (candidates != ABSENT)
        judged = Ranked.sort(np.where(unjudged, ABSENT, candidates), np.nan_to_num(scores))
        if not unjudged.any():
            return judged
        return judged.with_places_kept(np.where(unjudged, candidates, ABSENT))

    def operand(self, binding: int) -> str:
        """The spec, in brackets if it binds more loosely than this."""
        return str(self) if self.binding >= binding else f"({self})"
