"""`A + B` and `rrf(A, B)`: every candidate gets each member's real score, on one scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, TypeGuard

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Doubles, Floats, Ints
from searchlab.ranking.contract import (
    DEPTH,
    Explanation,
    Ranked,
    Ranker,
    Scored,
    Trace,
    first_occurrences,
)
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.ranker_options import Range, spell_number

# A member's scale runs from its best candidate to its 50th. The worst candidates are outliers to a
# member that did not recall them, and a scale that reached them would shrink all its differences.
_ZERO_AT = 50
# Fifty near-copies would make the scale tiny, so it spans at least this share of all the scores.
_LEAST_SHARE = 0.25
_UNJUDGED = "cannot judge it, and leaves its weight to the others"
_LIFTED = "a picture may get what its vector earns"

Worth = Callable[[Doubles], Doubles]


@dataclass(frozen=True)
class Fusion(Ranker):
    members: tuple[Ranker, ...]
    weights: tuple[float, ...]

    name: ClassVar[str] = ""
    note: ClassVar[str] = "each is scaled among the candidates"

    @property
    def inner(self) -> tuple[Ranker, ...]:
        return self.members

    @property
    def stated_depth(self) -> int | None:
        return min(filter(None, (member.stated_depth for member in self.members)), default=None)

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        lists, traces = [], []
        for member in self.members:
            documents, _, trace = member.recall(batch, max(k, DEPTH))
            batch = trace.batch
            lists.append(documents)
            traces.append(trace)
        candidates = first_occurrences(np.hstack([found[:, :DEPTH] for found in lists]))
        return self.fuse(traces, batch, candidates).ranked().continued(np.hstack(lists), k)

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        return self.fuse(self.members, batch, documents)

    def fuse(self, members: Sequence[Ranker | Trace], batch: QueryBatch, documents: Ints) -> Scored:
        """A member that has already run is given as its trace, so that it repeats no work."""
        unscaled, scaled, traces = [], [], []
        for member in members:
            _, scores, trace = member.score(batch, documents)
            batch = trace.batch
            scores = np.where(documents == ABSENT, np.nan, scores)
            unscaled.append(scores)
            scaled.append(self._scale(trace, documents, scores))
            traces.append(trace)
        if batch.snapshot.with_images is not None and self.finds_textless:
            by_image = [batch.found_by_image(row, found) for row, found in enumerate(documents)]
            scaled = self._lift_images(scaled, np.array(by_image, bool).reshape(documents.shape))
        shares = _weigh(scaled, self.weights)
        trace = FusionTrace(self, batch, traces, documents, unscaled, shares)
        return Scored(documents, _total(shares), trace)

    def _scale(self, member: Trace, documents: Ints, scores: Floats) -> Floats:
        return _rescale(scores)

    def worth(self, among: Floats) -> Worth:
        """What a member's scores would earn among those of its candidates, but for a constant."""
        unit = _unit(among[np.newaxis]).item()
        return lambda scores: scores / unit

    def _lift_images(self, scaled: list[Floats], by_image: Bools) -> list[Floats]:
        """What is found by an image would lose to any text that shares a word with the query.

        So members that go by words give it its score by vectors, up to their best text's score.
        """
        pairs = list(zip(self.members, scaled, strict=True))
        by_vectors = np.fmax.reduce([scores for member, scores in pairs if member.finds_textless])

        def lifted(scores: Floats) -> Floats:
            best_text = np.fmax.reduce(np.where(by_image, np.nan, scores), axis=1, keepdims=True)
            floor = np.minimum(by_vectors, best_text)
            return np.where(by_image & (scores < floor), floor, scores)

        return [scores if member.finds_textless else lifted(scores) for member, scores in pairs]

    def __str__(self) -> str:
        alone = len(self.members) == 1
        return " + ".join(
            (f"{spell_number(weight)}*" if weight != 1 or alone else "")
            + (str(member) if member.name else f"({member})")
            for member, weight in zip(self.members, self.weights, strict=True)
        )


@dataclass(frozen=True)
class RankFusion(Fusion):
    """Reciprocal rank fusion (Cormack et al., 2009)."""

    k: Annotated[float, Range(0, 10_000)] = 60

    name: ClassVar[str] = "rrf"
    note: ClassVar[str] = "each gives 1 / (k + its rank among the candidates)"

    def _scale(self, member: Trace, documents: Ints, scores: Floats) -> Floats:
        ranks = member.ranker.best_first(member.batch, documents, scores).argsort(axis=1) + 1
        is_hit = member.are_hits(documents, scores)
        reciprocals = np.where(np.isnan(scores), np.nan, is_hit / (self.k + ranks))
        return reciprocals.astype(np.float32)

    def worth(self, among: Floats) -> Worth:
        return lambda scores: 1 / (self.k + 1 + (among > scores[:, np.newaxis]).sum(axis=1))

    def __str__(self) -> str:
        parts = [
            str(member if weight == 1 and not is_weighted(member) else Fusion((member,), (weight,)))
            for member, weight in zip(self.members, self.weights, strict=True)
        ]
        parts += [f"k={spell_number(self.k)}"] * (self.k != RankFusion.k)
        return f"rrf({', '.join(parts)})"


@dataclass(frozen=True)
class FusionTrace(Trace):
    ranker: Fusion
    members: Sequence[Trace]
    documents: Ints
    scores: Sequence[Floats]  # each member's own
    shares: Doubles  # (members, queries, documents)

    @property
    def candidates(self) -> Ints:
        return self.documents

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        return self.ranker.fuse(self.members, batch, documents)

    def explain(self, ordinal: int) -> Explanation | None:
        shares = self.shares[:, 0, self.documents[0] == ordinal]
        if not shares.size or np.isnan(shares).any():
            return None
        by_image = self.batch.found_by_image(0, np.array([ordinal], np.int32)).item()
        is_lifted = self.ranker.finds_textless and by_image
        parts = []
        for member, share in zip(self.members, shares[:, 0].tolist(), strict=True):
            part = member.explain(ordinal) or Explanation(str(member.ranker), 0, 0, _UNJUDGED)
            note = _LIFTED if is_lifted and not member.ranker.finds_textless else part.note
            parts.append(replace(part, share=share, note=note))
        score = _total(shares).item()
        return Explanation(str(self.ranker), score, score, self.ranker.note, parts)


def is_weighted(ranker: Ranker) -> TypeGuard[Fusion]:
    """`2*A` on its own, which in `rrf` is a member and its weight."""
    return type(ranker) is Fusion and len(ranker.members) == 1


def _rescale(scores: Floats) -> Floats:
    """Scale each row so that its best is 1 and its 50th is 0. If none scored, the best is 0."""
    best = np.fmax.reduce(scores, axis=1, keepdims=True, initial=np.nan)
    scaled: Floats = (best != 0) - (best - scores) / _unit(scores)
    return scaled


def _unit(scores: Floats) -> Floats:
    """For each row, the difference of two scores that its scale counts as 1."""
    ordered = -np.sort(-scores)  # NaN goes last.
    best = ordered[:, :1]
    spread = best - np.fmin.reduce(ordered[:, :_ZERO_AT], axis=1, keepdims=True)
    whole_spread = best - np.fmin.reduce(ordered, axis=1, keepdims=True)
    return np.where(whole_spread > 0, np.maximum(spread, _LEAST_SHARE * whole_spread), 1)


def _weigh(scaled: Sequence[Floats], weights: Sequence[float]) -> Doubles:
    """Each member's share. One that cannot judge a document leaves its weight to those that can."""
    is_judged = ~np.isnan(stacked := np.array(scaled))
    judging = np.array(weights)[:, None, None] * is_judged
    earned = judging * np.where(is_judged, stacked, 0)
    with np.errstate(all="ignore"):
        shares: Doubles = earned * (sum(weights) / judging.sum(0))
    return shares


def _total(shares: Doubles) -> Floats:
    total: Floats = shares.sum(0).astype(np.float32)
    return total
