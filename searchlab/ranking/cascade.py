"""`A > B`, in which B reorders what A recalls; and `rerank`, the main pipeline."""

import logging
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints, strictly_decreasing
from searchlab.ranking.contract import (
    DEPTH,
    Explanation,
    Ranked,
    Ranker,
    Scored,
    Trace,
    first_occurrences,
)
from searchlab.ranking.dense import Dense
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.lexical import TFIDF
from searchlab.ranking.match import word_ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.ranker_options import Depth, Weight
from searchlab.ranking.related import related

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cascade(Ranker):
    first: Ranker
    second: Ranker

    name: ClassVar[str] = ""

    @property
    def inner(self) -> tuple[Ranker, ...]:
        return self.first, self.second

    @property
    def finds_textless(self) -> bool:
        return self.first.finds_textless

    @property
    def keeps_ties(self) -> bool:
        return super().keeps_ties or self.second.ties_what_it_lacks

    @property
    def handed_on(self) -> int:
        """How many candidates the second stage gets."""
        return self.second.stated_depth or DEPTH

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        recalled = self.first.recall(batch, max(k, self.handed_on))
        scored = self.second.score(recalled.trace.batch, recalled.documents[:, : self.handed_on])
        return _reordered(self, recalled, scored, self.handed_on, k)

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        stages = Trace(self.first, batch), Trace(self.second, batch)
        return StagesTrace(self, batch, *stages, self.handed_on).score(batch, documents)

    def __str__(self) -> str:
        second = f"({self.second})" if isinstance(self.second, Cascade) else self.second
        return f"{self.first} > {second}"


@dataclass(frozen=True)
class Rerank(Ranker):
    """`tfidf > tfidf + dense`, filled up to the depth when the words recall fewer.

    It is filled with the nearest vectors or, if the index lacks too many of them, by related words.
    Words cannot recall what an image shows, so a picture or a video is a candidate if its vector
    is among the nearest. Where `match` stands for `tfidf`, only its hits are candidates.
    """

    depth: Depth = None
    dense: Weight = None  # by default, the weight that the model has earned on the index
    model: str | None = None

    @property
    def inner(self) -> tuple[Ranker, ...]:
        return TFIDF, Dense(self.model)  # Any index's word ranker has the same traits.

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        depth = min(self.depth or DEPTH, max(batch.snapshot.size, 1))
        by_words = word_ranker(batch.snapshot)
        recalled = by_words.recall(batch, max(k, depth))
        candidates = recalled.documents[:, :depth]
        if not by_words.may_filter:
            candidates = self._candidates(batch, recalled, depth)
        return _reordered(self, recalled, self._fusion(batch).score(batch, candidates), None, k)

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        stages = Trace(word_ranker(batch.snapshot), batch), Trace(self._fusion(batch), batch)
        return StagesTrace(self, batch, *stages, None).score(batch, documents)

    def _candidates(self, batch: QueryBatch, recalled: Ranked, depth: int) -> Ints:
        source, with_images = batch.vectors(self.model), batch.snapshot.with_images
        wanted, few = recalled.documents[:, depth - 1] == ABSENT, 2 * depth
        has_pictures = with_images is not None and source.stored is not None
        if not (wanted.any() or has_pictures):
            return recalled.documents[:, :depth]
        if source.stored and source.stored.search_refusal():
            _warn_of_related_words(batch.snapshot.folder)
            can_fill = False
        else:  # The nearest of a small part of the index are not near.
            can_fill = source.is_mostly_stored or len(source.lacking(batch.allowed, few + 1)) <= few
        nearest = recalled.documents[:, :0]
        if can_fill or has_pictures:
            nearest = Dense(self.model).nearest(batch, depth, wanted | has_pictures, few).documents
        filling = nearest if can_fill else related(batch, recalled.documents[:, :depth])
        candidates = recalled.continued(filling, depth).documents
        if with_images is None:
            return candidates
        added = np.where(with_images[nearest], nearest, ABSENT)
        return first_occurrences(np.hstack([candidates, added]))

    def _fusion(self, batch: QueryBatch) -> Fusion:
        members = word_ranker(batch.snapshot), Dense(self.model)
        return Fusion(members, (1, self.dense or batch.vectors(self.model).weight))


@dataclass(frozen=True)
class StagesTrace(Trace):
    """Two stages that were given their documents, as in the brackets of `A > (B > C)`."""

    first: Trace
    second: Trace
    depth: int | None  # the most that the second stage scores, if there is a limit

    def explain(self, ordinal: int) -> Explanation | None:
        return self.second.explain(ordinal)

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        """Past the depth, documents keep the first stage's order, just below the lowest score."""
        if self.depth is None or documents.shape[1] <= self.depth:
            _, scores, second = self.second.score(batch, documents)
            return Scored(documents, scores, replace(self, batch=second.batch, second=second))
        _, scores, first = self.first.score(batch, documents)
        order = self.first.ranker.best_first(batch, documents, scores)
        candidates = np.take_along_axis(documents, order[:, : self.depth], 1)
        _, head, second = self.second.score(first.batch, candidates)
        lowest = np.fmin.reduce(head, axis=1, keepdims=True)
        floor = np.repeat(np.nan_to_num(lowest), documents.shape[1] - self.depth + 1, axis=1)
        tail = np.where(np.isnan(lowest), lowest, strictly_decreasing(floor)[:, 1:])
        scores = np.take_along_axis(np.hstack([head, tail]), order.argsort(axis=1), 1)
        trace = replace(self, batch=second.batch, first=first, second=second)
        return Scored(documents, scores, trace)


@dataclass(frozen=True)
class CascadeTrace(StagesTrace):
    """Two stages, of which the first recalled from the index."""

    recalled: Ints
    handed_on: Ints  # to the second stage, in the first one's order

    @property
    def candidates(self) -> Ints:
        return self.handed_on

    def explain(self, ordinal: int) -> Explanation | None:
        """The first stage chooses the candidates, and has no share in the score."""
        reordered = self.second.explain(ordinal) if ordinal in self.handed_on[0] else None
        if reordered is None:
            return None
        places = np.flatnonzero(self.recalled[0] == ordinal)
        note = f"recalled it at rank {places[0] + 1}" if len(places) else "did not recall it"
        first, second = self.first.ranker, self.second.ranker
        earlier = self.first.explain(ordinal) or Explanation(str(first), 0, 0)
        is_repeated = isinstance(second, Fusion) and first in second.members
        recall = Explanation(
            str(first), 0, earlier.score, note, [] if is_repeated else earlier.parts
        )
        score = reordered.score
        return Explanation(str(self.ranker), score, score, parts=[recall, reordered])


@lru_cache(maxsize=1)
def _warn_of_related_words(_index: Path) -> None:
    """The cache keeps the warning from repeating."""
    log.warning(
        "This index has too many vectors to scan, so where a query's words recall few documents, "
        "`rerank` adds candidates by related words."
    )


def _reordered(
    ranker: Ranker, recalled: Ranked, scored: Scored, depth: int | None, k: int
) -> Ranked:
    """The second stage's order, followed by the rest of what the first one recalled."""
    first, second = recalled.trace, scored.trace
    trace = CascadeTrace(
        ranker, second.batch, first, second, depth, recalled.documents, scored.documents
    )
    return scored._replace(trace=trace).ranked().continued(recalled.documents, k)
