"""`A + B` and `rrf(A, B)`: every candidate gets each member's real score, on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeGuard

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Doubles, Floats, Ints
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import DEPTH, Handover, Ranked, Ranker, first_occurrences
from searchlab.ranking.explanation import UNJUDGED, Explanation
from searchlab.ranking.limits import check_options
from searchlab.ranking.spec_text import spell_number

# The worst candidates are outliers to a member that did not recall them, and a scale that reached
# down to them would mute that member.
_ZERO_AT = 50
# Fifty near-copies would make the scale tiny, so it spans at least this share of all the scores.
_LEAST_SHARE = 0.25


@dataclass(frozen=True)
class Fusion(Ranker):
    members: tuple[Ranker, ...]
    weights: tuple[float, ...]

    binding: ClassVar[int] = 1
    _note: ClassVar[str] = "each is scaled among the candidates"

    @property
    def inner(self) -> tuple[Ranker, ...]:
        return self.members

    @property
    def reach(self) -> int | None:
        return min(filter(None, (member.reach for member in self.members)), default=None)

    def recall(self, batch: Batch, k: int) -> Ranked:
        lists = [member.recall(batch, max(k, DEPTH)).documents for member in self.members]
        candidates = first_occurrences(np.hstack([found[:, :DEPTH] for found in lists]))
        return self.reorder(batch, candidates).continued(np.hstack(lists), k)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        scaled = []
        for member in self.members:
            raw = np.where(documents == ABSENT, np.nan, member.score(batch, documents))
            scaled.append(self._scale(member, documents, raw))
        if batch.snapshot.pictures is not None:
            scaled = self._with_pictures_lifted(scaled, batch.snapshot.pictures[documents])
        shares = _weigh(scaled, self.weights)
        batch.workings[id(self)] = documents, shares
        return _total(shares)

    def handover(self, batch: Batch) -> Handover:
        return Handover(None, batch.workings[id(self)][0], self)

    def explain(self, batch: Batch, ordinal: int) -> Explanation | None:
        documents, shares = batch.workings[id(self)]
        own = shares[:, 0, documents[0] == ordinal]
        if not own.size or np.isnan(own).any():
            return None
        parts = []
        for member, share in zip(self.members, own[:, 0].tolist(), strict=True):
            part = member.explain(batch, ordinal) or Explanation(str(member), 0, 0, UNJUDGED)
            if batch.snapshot.is_picture(ordinal) and self.sees_pictures > member.sees_pictures:
                part = replace(part, note="a picture may get what its vector earns")
            parts.append(replace(part, share=share))
        score = _total(own).item()
        return Explanation(str(self), score, score, self._note, parts)

    def _scale(self, member: Ranker, documents: Ints, scores: Floats) -> Floats:
        return _rescale(scores)

    def _with_pictures_lifted(self, scaled: list[Floats], is_picture: Bools) -> list[Floats]:
        """A picture has no words, so it would lose to any text that shares one with the query.

        By words it is therefore given what it has by vectors, up to the best text's score.
        """
        pairs = list(zip(self.members, scaled, strict=True))
        if not (seen := [own for member, own in pairs if member.sees_pictures]):
            return scaled
        lifted = []
        for member, own in pairs:
            best_text = np.fmax.reduce(np.where(is_picture, np.nan, own), axis=1, keepdims=True)
            floor = np.minimum(np.fmax.reduce(seen), best_text)
            lifted.append(
                np.where(is_picture & (own < floor) & (not member.sees_pictures), floor, own)
            )
        return lifted

    def __str__(self) -> str:
        alone = len(self.members) == 1
        return " + ".join(
            (f"{spell_number(weight)}*" if weight != 1 or alone else "") + member.operand(2)
            for member, weight in zip(self.members, self.weights, strict=True)
        )


@dataclass(frozen=True)
class RankFusion(Fusion):
    """Reciprocal rank fusion (Cormack et al., 2009)."""

    k: float = 60

    binding: ClassVar[int] = 2
    _note: ClassVar[str] = "each gives 1 / (k + its rank among the candidates)"

    def __post_init__(self) -> None:
        check_options("rrf", self)

    def _scale(self, member: Ranker, documents: Ints, scores: Floats) -> Floats:
        ranks = np.lexsort((-documents, -scores)).argsort(axis=1) + 1
        reciprocals = np.where(np.isnan(scores), np.nan, member.finds(scores) / (self.k + ranks))
        return reciprocals.astype(np.float32)

    def __str__(self) -> str:
        parts = [
            str(member if weight == 1 and not is_weighted(member) else Fusion((member,), (weight,)))
            for member, weight in zip(self.members, self.weights, strict=True)
        ]
        parts += [f"k={spell_number(self.k)}"] * (self.k != RankFusion.k)
        return f"rrf({', '.join(parts)})"


def is_weighted(ranker: Ranker) -> TypeGuard[Fusion]:
    """`2*A` on its own, which in `rrf` is a member and its weight."""
    return type(ranker) is Fusion and len(ranker.members) == 1


def _rescale(scores: Floats) -> Floats:
    """Scale each row so that its best is 1 and its 50th is 0. If none scored, the best is 0."""
    ordered = -np.sort(-scores)  # NaN goes last.
    best = ordered[:, :1]
    spread = best - np.fmin.reduce(ordered[:, :_ZERO_AT], axis=1, keepdims=True)
    whole_spread = best - np.fmin.reduce(ordered, axis=1, keepdims=True)
    unit = np.where(whole_spread > 0, np.maximum(spread, _LEAST_SHARE * whole_spread), 1)
    scaled: Floats = (best != 0) - (best - scores) / unit
    return scaled


def _weigh(scaled: Sequence[Floats], weights: Sequence[float]) -> Doubles:
    """Each member's share. One that cannot judge a document leaves its weight to those that can."""
    stacked = np.stack(scaled)
    own_weights = np.array(weights)[:, None, None] * ~np.isnan(stacked)
    with np.errstate(all="ignore"):
        shares: Doubles = own_weights * np.nan_to_num(stacked) * (sum(weights) / own_weights.sum(0))
    return shares


def _total(shares: Doubles) -> Floats:
    total: Floats = shares.sum(0).astype(np.float32)
    return total
