"""`A + B`: every candidate gets each member's real score, on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Floats, Ints
from searchlab.ranking.contract import DEPTH, Batch, Ranked, Ranker, first_occurrences
from searchlab.ranking.spelling import spell_number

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

    def recall(self, batch: Batch, k: int) -> Ranked:
        lists = [member.recall(batch, max(k, DEPTH)).documents for member in self.members]
        candidates = first_occurrences(np.hstack([found[:, :DEPTH] for found in lists]))
        return self.reorder(batch, candidates).continued(np.hstack(lists), k)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        raw = [member.score(batch, documents) for member in self.members]
        return _weighted_sum(
            [_rescale(np.where(documents == ABSENT, np.nan, s)) for s in raw], self.weights
        )

    def __str__(self) -> str:
        alone = len(self.members) == 1
        return " + ".join(
            (f"{spell_number(weight)}*" if weight != 1 or alone else "") + member.operand(2)
            for member, weight in zip(self.members, self.weights, strict=True)
        )


def _rescale(scores: Floats) -> Floats:
    """Scale each row so that its best is 1 and its 50th is 0."""
    ordered = -np.sort(-scores)  # NaN goes last.
    best = ordered[:, :1]
    spread = best - np.fmin.reduce(ordered[:, :_ZERO_AT], axis=1, keepdims=True)
    whole_spread = best - np.fmin.reduce(ordered, axis=1, keepdims=True)
    unit = np.where(whole_spread > 0, np.maximum(spread, _LEAST_SHARE * whole_spread), 1)
    scaled: Floats = 1 - (best - scores) / unit
    return scaled


def _weighted_sum(scaled: Sequence[Floats], weights: Sequence[float]) -> Floats:
    """A member that cannot judge a document leaves its weight to those that can."""
    stacked = np.stack(scaled)
    shares = np.array(weights)[:, None, None] * ~np.isnan(stacked)
    with np.errstate(invalid="ignore"):
        mean = (shares * np.nan_to_num(stacked)).sum(0) / shares.sum(0)
    fused: Floats = (mean * sum(weights)).astype(np.float32)
    return fused
