"""Collect a query's best k hits.

A hit is one key: its score's bits above its ordinal. Positive floats order like their bits, so
comparing keys compares scores, and then ids.
"""

from typing import NamedTuple

import numpy as np

from searchlab.arrays import Bools, Floats, Ints, Longs, Matrix, Out
from searchlab.kernels import kernel, subroutine

NO_HIT = 0xFFFFFFFF  # a score of 0, and the ordinal ABSENT
_SCATTER = 2654435761  # Knuth's multiplier for hashing
_FEW = 16  # keys, which are sorted in less time than it takes to call NumPy
_EVERY_DOCUMENT = np.empty(0, bool)


class Collector(NamedTuple):
    """Hits pile up in no order, and are cut to k when there are twice as many.

    Its user carries their `count`, and a `threshold` that at least k documents are known to reach.
    """

    keys: Out[Longs]
    allowed: Bools  # for each ordinal, or empty if all are

    @classmethod
    def of(cls, k: int, allowed: Bools | None) -> "Collector":
        return cls(np.empty(2 * k, np.int64), _EVERY_DOCUMENT if allowed is None else allowed)


def ranked(keys: Matrix[Longs]) -> tuple[Matrix[Ints], Matrix[Floats]]:
    """The ordinals and scores of each row, the best first."""
    if keys.shape[1] > _FEW:
        keys.sort()
    ordinals, scores = np.empty(keys.shape, np.int32), np.empty(keys.shape, np.float32)
    _split_in_reverse(keys, ordinals, scores)
    return ordinals, scores


@kernel
def _split_in_reverse(
    keys: Out[Matrix[Longs]], ordinals: Out[Matrix[Ints]], scores: Out[Matrix[Floats]]
) -> None:
    for query in range(len(keys)):
        if keys.shape[1] <= _FEW:
            _insertion_sort(keys[query])
        for rank, key in enumerate(keys[query][::-1]):
            ordinals[query, rank], scores[query, rank] = np.int32(key), score_of(key)


@subroutine
def _insertion_sort(keys: Longs) -> None:
    for place in range(1, len(keys)):
        key, free = keys[place], place
        while free and keys[free - 1] > key:
            keys[free], free = keys[free - 1], free - 1
        keys[free] = key


@subroutine
def key_of(score: np.float32, number: int | np.int64) -> np.int64:
    return np.int64(np.float32(score).view(np.int32)) << 32 | number


@subroutine
def score_of(key: np.int64) -> np.float32:
    return np.int32(key >> 32).view(np.float32)


@subroutine
def collect(
    collector: Collector, count: int, threshold: np.float32, score: np.float32, ordinal: int
) -> tuple[int, np.float32]:
    """Offer a hit that is not below the threshold: an equal score may still win by its id."""
    keys, allowed = collector
    if len(allowed) == 0 or allowed[ordinal]:
        keys[count] = key_of(score, ordinal)
        count += 1
        if count == len(keys):
            return cut(collector, count, threshold)
    return count, threshold


@subroutine
def cut(collector: Collector, count: int, threshold: np.float32) -> tuple[int, np.float32]:
    """Keep the best k hits, and raise the threshold to the score of the last."""
    k = len(collector.keys) // 2
    if count < k:
        return count, threshold
    return k, score_of(_keep_best(collector.keys[:count], k))


@subroutine
def _keep_best(keys: Longs, k: int) -> np.int64:
    """Quickselect: move the k largest of these distinct keys to the front; return the k-th."""
    low, high = 0, len(keys) - 1
    while low < high:
        # Not the middle: among tied hits of two segments, it is the worst pivot again and again.
        hashed = (low + high) * _SCATTER & 0xFFFFFFFF
        chosen = low + (hashed * (high - low) >> 32)
        pivot, keys[chosen] = keys[chosen], keys[high]
        larger = np.uint64(low)
        for place in range(np.uint64(low), np.uint64(high)):
            key, keys[place] = keys[place], keys[larger]
            keys[larger] = key
            larger += np.uint64(key > pivot)
        split = int(np.int64(larger))
        keys[high], keys[split] = keys[split], pivot
        if split >= k - 1:
            high = split - 1
        if split <= k - 1:
            low = split + 1
    return np.int64(keys[k - 1])
