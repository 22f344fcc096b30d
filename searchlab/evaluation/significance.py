"""Whether a difference is more than chance: a paired test, with Holm's correction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from searchlab.arrays import Doubles

LEVEL = 0.05
_TIE = 1e-9
# The sequential test is keenest where the squared gains sum to some eight times this, as they do
# after about forty queries that differ by 0.2.
_PRIOR_SQUARES = 0.25


@dataclass(frozen=True)
class Difference:
    """Of one ranker from another, over the same queries."""

    mean: float
    # The 95% interval of this one comparison. None if nothing varies, or if the test is sequential.
    low: float | None
    high: float | None
    p: float
    p_holm: float  # corrected for the other comparisons with the same ranker
    won: int
    tied: int
    lost: int

    @property
    def is_significant(self) -> bool:
        return self.p_holm < LEVEL


def differences(
    baseline: Doubles, others: Sequence[Doubles], sequential: bool = False, margin: float = 0
) -> list[Difference]:
    """Each array has a score for each query. A `sequential` test may be run after every query.

    With a `margin`, the t-test asks whether the difference is larger than that.
    """
    found = [_difference(other - baseline, sequential, margin) for other in others]
    corrected = holm([difference.p for difference in found])
    return [replace(difference, p_holm=p) for difference, p in zip(found, corrected, strict=True)]


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected p-values, which keep the chance of any false alarm below the level."""
    order = np.argsort(p_values)
    steps = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return [float(p) for p in np.minimum(np.maximum.accumulate(steps), 1)[order.argsort()]]


def _difference(gains: Doubles, sequential: bool, margin: float) -> Difference:
    gains = np.where(np.abs(gains) < _TIE, 0, gains)
    count, mean = len(gains), float(gains.mean())
    won, lost = int((gains > 0).sum()), int((gains < 0).sum())
    if sequential:
        p = float(p_at_any_time(gains.sum(), gains @ gains))
        return Difference(mean, None, None, p, p, won, count - won - lost, lost)
    # Were the rankers alike, all the queries that differ would still fall one way this often. With
    # a handful of queries the t-test can claim less, and is wrong.
    p = min(2.0 ** (1 - won - lost), 1) if abs(mean) >= margin else 1
    low = high = None
    if np.ptp(gains) > _TIE:
        error = float(gains.std(ddof=1) / np.sqrt(count))
        reach = float(stdtrit(count - 1, 1 - LEVEL / 2)) * error
        low, high = mean - reach, mean + reach
        p = max(p, 2 * float(stdtr(count - 1, -max(abs(mean) - margin, 0) / error)))
    return Difference(mean, low, high, p, p, won, count - won - lost, lost)


def p_at_any_time(total: ArrayLike, squares: ArrayLike) -> Doubles:
    """The reciprocal of a self-normalised mixture martingale, by the sums of gains and squares.

    If a gain is as likely as its negative, exp(b * gain - (b * gain)² / 2) is a bet that wins
    nothing on average, for any b. This is the wealth from all such bets, under a normal mixture
    over b. By Ville's inequality, the chance that it ever reaches 1 / p is at most p.
    """
    spread = np.add(squares, _PRIOR_SQUARES)
    log_wealth = (np.square(total) / spread - np.log(spread / _PRIOR_SQUARES)) / 2
    p: Doubles = np.exp(-np.maximum(log_wealth, 0))
    return p
