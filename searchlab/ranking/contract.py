"""What every ranker does, and what it returns: scores or a ranking, each with a trace."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Floats, Ints, Longs, strictly_decreasing
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.ranker_options import check_options, spell

# How many candidates a stage hands on. It does not depend on k, so that the top 10 are always the
# start of the top 1000.
DEPTH = 100


@dataclass(frozen=True)
class Ranker(ABC):
    """A stage of a pipeline. To write one that only reorders, start from `SimpleReranker`.

    A spec calls it by its class's name in lower case. Its numeric fields are its options, and a
    field called `model` is what follows the colon.
    """

    name: ClassVar[str]  # empty for the operators `>` and `+`

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())

    def __post_init__(self) -> None:
        check_options(self.name, self)

    def __str__(self) -> str:
        """The spec, which parses back to an equal ranker."""
        return spell(self.name, self)

    @abstractmethod
    def recall(self, batch: QueryBatch, k: int) -> "Ranked":
        """Each query's best k documents of the whole index."""

    @abstractmethod
    def score(self, batch: QueryBatch, documents: Ints) -> "Scored":
        """Score the given documents, which have a row for each query."""

    @property
    def inner(self) -> tuple["Ranker", ...]:
        """The rankers that it is made of."""
        return ()

    @property
    def stated_depth(self) -> int | None:
        """How many candidates it wants after `>`, if its spec says so."""
        return getattr(self, "depth", None)

    @property
    def finds_textless(self) -> bool:
        """Whether it finds a document that has no text by its content, and not only its title."""
        return any(inner.finds_textless for inner in self.inner)

    @property
    def keeps_ties(self) -> bool:
        """Whether equal scores keep the order given. If not, the later id goes first."""
        return any(inner.keeps_ties for inner in self.inner)

    @property
    def ties_what_it_lacks(self) -> bool:
        """Whether it knows only some documents, and gives all others one score."""
        return any(inner.ties_what_it_lacks for inner in self.inner)

    def best_first(self, batch: QueryBatch, documents: Ints, scores: Floats) -> Longs:
        """The order of each row's columns: by score, with ABSENT last."""
        tie_breakers = [] if self.keeps_ties else [-batch.snapshot.id_ranks(documents)]
        order: Longs = np.lexsort((*tie_breakers, -scores, documents == ABSENT))
        return order


@dataclass(frozen=True)
class Explanation:
    """Why a document has its score."""

    name: str  # a ranker's spec, or a word as it was written
    share: float  # what it adds to the score of the level above
    score: float  # on its own scale; the shares of its parts add up to this
    note: str = ""
    parts: list["Explanation"] = field(default_factory=list)


@dataclass(frozen=True)
class Trace:
    """What a stage saw as it ran. A ranker's subclass adds what its explanations need."""

    ranker: Ranker
    batch: QueryBatch  # as the stage left it: the next stage and the snippets go on from this

    @property
    def candidates(self) -> Ints | None:
        """The documents that the last step put in order. None if it ranked the whole index."""
        return None

    def explain(self, ordinal: int) -> Explanation | None:
        """How a document got its score for the first query, or None if it got none."""
        score = self.score(self.batch, np.array([[ordinal]], np.int32)).scores.item()
        return None if np.isnan(score) else Explanation(str(self.ranker), score, score)

    def score(self, batch: QueryBatch, documents: Ints) -> "Scored":
        """Score more documents in the same run, as a fusion does after its members recall."""
        return self.ranker.score(batch, documents)

    def are_hits(self, documents: Ints, scores: Floats) -> Bools:
        """Which of the scored documents it could have recalled. The rest earn nothing by rank."""
        return np.ones(documents.shape, bool)


class Scored(NamedTuple):
    """A row for each query, in the order in which the documents were given."""

    documents: Ints
    scores: Floats  # NaN where the ranker cannot judge the document
    trace: Trace

    def ranked(self) -> "Ranked":
        """Sorted by score. A document that the ranker cannot judge keeps its place."""
        documents, scores, trace = self
        unjudged = np.isnan(scores) & (documents != ABSENT)
        judged = Ranked.sort(np.where(unjudged, ABSENT, documents), np.nan_to_num(scores), trace)
        if not unjudged.any():
            return judged
        return judged.with_places_kept(np.where(unjudged, documents, ABSENT))


class Ranked(NamedTuple):
    """A row of ordinals for each query, best first, that ends in ABSENT where the hits run out."""

    documents: Ints
    scores: Floats
    trace: Trace

    @classmethod
    def sort(cls, documents: Ints, scores: Floats, trace: Trace) -> "Ranked":
        order = trace.ranker.best_first(trace.batch, documents, scores)
        return cls(documents, scores, trace)._in_order(order)

    def top(self, k: int) -> "Ranked":
        """Exactly k columns."""
        shape, width = (len(self.documents), k), self.documents.shape[1]
        documents = np.full(shape, ABSENT, self.documents.dtype)
        scores = np.zeros(shape, self.scores.dtype)
        documents[:, :width], scores[:, :width] = self.documents[:, :k], self.scores[:, :k]
        return Ranked(documents, scores, self.trace)

    def continued(self, rest: Ints, k: int) -> "Ranked":
        """Follow these hits with the other documents of `rest`, in its order and scored lower."""
        if k <= self.documents.shape[1] and (self.documents[:, :k] != ABSENT).all():
            return self.top(k)
        documents = first_occurrences(np.hstack([self.documents, rest]))
        return Ranked(documents, self._continued_scores(documents.shape[1]), self.trace).top(k)

    def with_places_kept(self, placed: Ints) -> "Ranked":
        """Put each document of `placed` at its own column, and these hits in the other columns.

        A placed document takes the score of the next hit, which is then lowered very slightly.
        """
        kept = placed != ABSENT
        width = placed.shape[1]
        next_hit = np.minimum(np.cumsum(~kept, axis=1) - ~kept, width - 1)
        hits = np.take_along_axis(self.top(width).documents, next_hit, 1)
        documents = np.where(kept, placed, hits)
        scores = np.take_along_axis(self._continued_scores(width), next_hit, 1)
        after_kept = np.logical_or.accumulate(kept, axis=1)
        scores = np.where(after_kept, strictly_decreasing(scores), scores)
        gaps_last = np.argsort(documents == ABSENT, axis=1, kind="stable")
        return Ranked(documents, scores, self.trace)._in_order(gaps_last)

    def _in_order(self, order: Longs) -> "Ranked":
        documents = np.take_along_axis(self.documents, order, 1)
        return Ranked(documents, np.take_along_axis(self.scores, order, 1), self.trace)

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
