"""How many queries the sequential test needs: at the very least, and by the gains so far."""

import math
from functools import lru_cache
from itertools import count

import numpy as np

from searchlab.arrays import Doubles
from searchlab.evaluation.significance import LEVEL, p_at_any_time

HORIZON = 2000  # queries
_FUTURES = 1000
_LOOKS = np.unique(np.geomspace(1, HORIZON, 80).round())
# What is assumed before any grade, as chosen on development queries. A query's gain is about this
# large, which counts as a few queries' evidence; and the mean gain is about this share of it.
_PRIOR_GAIN, _PRIOR_QUERIES = 0.2, 3
_PRIOR_EFFECT = 0.3


def fewest_queries(rankers: int) -> int:
    """With fewer queries on which the rankers differ, no grades at all can give a verdict.

    The test is keenest when every gain is the same, and Holm's correction first multiplies its
    p-value by the number of comparisons.
    """
    gains = np.linspace(0, 1, 101)
    return next(
        queries
        for queries in count(1)
        if (rankers - 1) * p_at_any_time(queries * gains, queries * gains**2).min() < LEVEL
    )


def queries_to_verdict(gains: Doubles) -> int | None:
    """The median number of further queries until a winner is named, or None past the HORIZON.

    `gains` are each ranker's over the baseline, as (rankers - 1, settled queries).
    """
    return _simulate(gains.shape[1], tuple(gains.sum(axis=1)), tuple((gains**2).sum(axis=1)))


@lru_cache(maxsize=16)  # Most grades settle no query.
def _simulate(settled: int, sums: tuple[float, ...], squares: tuple[float, ...]) -> int | None:
    """Run the test on many futures, each with mean gains drawn from their normal posterior.

    Extending the mean so far would promise a quick verdict after a few lucky queries.
    """
    random = np.random.default_rng(0)

    def noise(looks: int) -> Doubles:
        """Standard normal. Every gain shares the baseline's part."""
        each = random.standard_normal((len(sums) + 1, _FUTURES, looks))
        gains: Doubles = (each[1:] - each[0]) / math.sqrt(2)
        return gains

    total, square = (np.reshape(values, (-1, 1, 1)) for values in (sums, squares))
    spread = np.sqrt((square + _PRIOR_QUERIES * _PRIOR_GAIN**2) / (settled + _PRIOR_QUERIES))
    evidence = settled + _PRIOR_EFFECT**-2
    mean = total / evidence + spread / math.sqrt(evidence) * noise(1)
    walk = (noise(len(_LOOKS)) * np.sqrt(np.diff(_LOOKS, prepend=0))).cumsum(axis=-1)
    totals = total + mean * _LOOKS + spread * walk  # (rankers - 1, futures, looks)
    p = len(sums) * p_at_any_time(totals, square + spread**2 * _LOOKS)
    # The leader must beat the baseline. If the baseline leads, it must beat any other.
    of_leader = np.take_along_axis(p, totals.argmax(axis=0)[None], axis=0)[0]
    is_named = np.where(totals.max(axis=0) > 0, of_leader, p.min(axis=0)) < LEVEL
    by_then = np.logical_or.accumulate(is_named, axis=-1).mean(axis=0)
    if by_then[-1] < 0.5:
        return None
    return max(int(_LOOKS[np.argmax(by_then >= 0.5)]), fewest_queries(len(sums) + 1) - settled)
