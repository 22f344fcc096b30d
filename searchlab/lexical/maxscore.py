"""The kernels that score records: exact top-k search by MaxScore (Turtle and Flood, 1995).

A query visits the most promising segment first, and a segment a term at a time. Every path adds a
row's terms in the plan's order and in float32, so a score is the same to the bit whatever was
pruned and whichever segment holds the row.

Hot loops count in unsigned integers, which spares numba's check for a negative index.
"""

import threading
from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Doubles, Floats, Ints, Longs, Matrix, Out, Shorts
from searchlab.kernels import kernel, subroutine
from searchlab.lexical.query_plan import Plan, Postings, postings_at
from searchlab.lexical.segment import CAPACITY
from searchlab.lexical.top_k import NO_HIT, Collector, collect, cut, key_of, score_of

# For each term, bounds are raised by this share of the best score, so rounding never prunes a hit.
_ROUNDING = 2.0**-21
# A binary search costs about as much as reading this many postings in order.
_SEARCH_COST = 24
# Reading a term twice pays if the terms after it have so many times its postings.
_RARER = 16


class _Scratch(NamedTuple):
    sums: Out[Floats]  # for each row of a segment; all 0 between steps
    candidates: Out[Longs]  # rows that may yet reach the threshold, as keys of their scores so far


class _PerThread(threading.local):
    def __init__(self) -> None:
        # One more, since a candidate is written before it is known whether it stays.
        self.scratch = _Scratch(np.zeros(CAPACITY, np.float32), np.empty(CAPACITY + 1, np.int64))


_per_thread = _PerThread()


def search_records(
    plan: Plan, places: Longs, ordinals: tuple[Ints, ...], collector: Collector
) -> Matrix[Longs]:
    """The keys of each query's best hits in the segments at these places, in no order."""
    keys = np.empty((len(plan.offsets) - 1, len(collector.keys) // 2), np.int64)
    promise, reach = np.empty(len(places)), np.empty(len(plan.slots) + 1)
    _search(plan, places, ordinals, collector, _per_thread.scratch, promise, reach, keys)
    return keys


@kernel
def _search(
    plan: Plan,
    places: Longs,
    ordinals: tuple[Ints, ...],
    collector: Collector,
    scratch: _Scratch,
    promise: Out[Doubles],
    reach: Out[Doubles],
    keys: Out[Matrix[Longs]],
) -> None:
    k = keys.shape[1]
    for query in range(len(keys)):
        first, last = plan.offsets[query], plan.offsets[query + 1]
        for turn, place in enumerate(places):
            promise[turn] = _fill_reach(plan, first, last, place, reach)
        hits, threshold = 0, _first_threshold(plan, first, last, places, ordinals, collector)
        for _ in places:
            turn = _highest(promise)
            if promise[turn] <= threshold:
                break
            place, promise[turn] = places[turn], 0
            _fill_reach(plan, first, last, place, reach)
            count = _search_segment(plan, first, last, place, reach, threshold, scratch)
            ordinal_of = ordinals[place]
            for key in scratch.candidates[:count]:
                if score_of(key) >= threshold:
                    score, ordinal = score_of(key), ordinal_of[np.uint16(key)]
                    hits, threshold = collect(collector, hits, threshold, score, ordinal)
            if hits > k + k // 4:  # Enough have come for a higher threshold to pay.
                hits, threshold = cut(collector, hits, threshold)
        hits, _ = cut(collector, hits, threshold)
        for rank in range(k):
            keys[query, rank] = collector.keys[rank] if rank < hits else NO_HIT


@kernel
def score_records(plan: Plan, places: Matrix[Longs], scores: Out[Matrix[Floats]]) -> None:
    """Add each query's terms to its documents, given as in `Summary.places` or as ABSENT."""
    for query in range(len(places)):
        for step in range(plan.offsets[query], plan.offsets[query + 1]):
            for column, place in enumerate(places[query]):
                if place != ABSENT:
                    postings = postings_at(plan, step, place // CAPACITY)
                    if len(postings.rows):
                        scores[query, column] += _gain(postings, np.uint16(place % CAPACITY))


@subroutine
def _first_threshold(
    plan: Plan,
    first: int,
    last: int,
    places: Longs,
    ordinals: tuple[Ints, ...],
    collector: Collector,
) -> np.float32:
    """What k documents reach by one rare term alone, so that the first segment is pruned too."""
    step, hits, threshold, later = first, 0, np.float32(0), 0
    while step < last and _length(plan, step) < len(collector.keys) // 2:
        step += 1
    for commoner in range(step + 1, last):
        later += _length(plan, commoner)
    if later == 0 or later < _length(plan, step) * _RARER:
        return threshold
    for place in places:
        (rows, impacts, weight), ordinal_of = postings_at(plan, step, place), ordinals[place]
        for posting in range(np.uint64(len(rows))):
            score = np.float32(weight * impacts[posting])
            if score > threshold:
                ordinal = ordinal_of[rows[posting]]
                hits, threshold = collect(collector, hits, threshold, score, ordinal)
    return cut(collector, hits, threshold)[1]


@subroutine
def _length(plan: Plan, step: int) -> int:
    """Of a term's lists in all segments."""
    starts = plan.lists.starts[plan.slots[step]]
    return int(starts[-1] - starts[0])


@subroutine
def _fill_reach(plan: Plan, first: int, last: int, place: int, reach: Doubles) -> float:
    """reach[step] is more than the terms from that step on can add. Returns the first."""
    total = reach[last] = 0.0
    for step in range(last - 1, first - 1, -1):
        total += plan.weights[step] * plan.lists.bounds[plan.slots[step], place]
        reach[step] = total
    for step in range(first, last + 1):
        reach[step] += total * _ROUNDING * (last - first)
    return float(reach[first])


@subroutine
def _highest(values: Doubles) -> int:
    best, highest = 0, 0.0
    for place, value in enumerate(values):
        if value > highest:
            best, highest = place, value
    return best


@subroutine
def _search_segment(
    plan: Plan,
    first: int,
    last: int,
    place: int,
    reach: Doubles,
    threshold: np.float32,
    scratch: _Scratch,
) -> int:
    """Score the rows that can reach the threshold. Returns how many candidates are left."""
    # A row must hold one of the essential terms, since all the others together add too little.
    optional = first + 1
    while optional < last and reach[optional] > threshold:
        optional += 1
    for step in range(first, optional - 1):
        _accumulate(postings_at(plan, step, place), scratch.sums)
    floor = _floor(max(threshold - reach[optional], 0.0))
    count = _add_and_harvest(postings_at(plan, optional - 1, place), floor, scratch)
    for step in range(first, optional - 1):
        count = _harvest(postings_at(plan, step, place).rows, floor, scratch, count)
    for step in range(optional, last):
        postings = postings_at(plan, step, place)
        if count and len(postings.rows):
            floor = _floor(threshold - reach[step + 1])
            if count * _SEARCH_COST < len(postings.rows):
                count = _add_by_search(postings, floor, scratch, count)
            else:
                count = _add_by_scan(postings, floor, scratch, count)
    return count


@subroutine
def _accumulate(postings: Postings, sums: Floats) -> None:
    rows, impacts, weight = postings
    for posting in range(np.uint64(len(rows))):
        sums[rows[posting]] += weight * impacts[posting]


@subroutine
def _floor(score: float) -> np.int64:
    """The highest key of this score."""
    return key_of(np.float32(score), CAPACITY - 1)


@subroutine
def _keep_above(
    floor: np.int64, row: np.uint16, score: np.float32, scratch: _Scratch, count: np.uint64
) -> np.uint64:
    """Make the row a candidate if it passes the floor, with no branch to mispredict."""
    key = scratch.candidates[count] = key_of(score, np.int64(row))
    return count + np.uint64(key > floor)


@subroutine
def _harvest(rows: Shorts | Longs, floor: np.int64, scratch: _Scratch, count: int) -> int:
    """Move these rows, or keys' rows, from `sums` to the candidates. A moved row has 0 there."""
    kept = np.uint64(count)
    for place in range(np.uint64(len(rows))):
        row = np.uint16(rows[place])
        score, scratch.sums[row] = scratch.sums[row], 0
        kept = _keep_above(floor, row, score, scratch, kept)
    return int(np.int64(kept))


@subroutine
def _add_and_harvest(postings: Postings, floor: np.int64, scratch: _Scratch) -> int:
    """The last essential term is likely the commonest, and needs only one pass."""
    rows, impacts, weight = postings
    kept = np.uint64(0)
    for posting in range(np.uint64(len(rows))):
        row = rows[posting]
        score, scratch.sums[row] = scratch.sums[row] + weight * impacts[posting], 0
        kept = _keep_above(floor, row, score, scratch, kept)
    return int(np.int64(kept))


@subroutine
def _add_by_scan(postings: Postings, floor: np.int64, scratch: _Scratch, count: int) -> int:
    rows, impacts, weight = postings
    for key in scratch.candidates[:count]:
        scratch.sums[np.uint16(key)] = score_of(key)
    for posting in range(np.uint64(len(rows))):
        if scratch.sums[rows[posting]] > 0:
            scratch.sums[rows[posting]] += weight * impacts[posting]
    return _harvest(scratch.candidates[:count], floor, scratch, 0)


@subroutine
def _add_by_search(postings: Postings, floor: np.int64, scratch: _Scratch, count: int) -> int:
    kept = np.uint64(0)
    for key in scratch.candidates[:count]:
        row = np.uint16(key)
        kept = _keep_above(floor, row, score_of(key) + _gain(postings, row), scratch, kept)
    return int(np.int64(kept))


@subroutine
def _gain(postings: Postings, row: np.uint16) -> np.float32:
    """What a list that is not empty adds to a row. This is a binary search."""
    rows, impacts, weight = postings
    place, size = np.uint64(0), np.uint64(len(rows))
    while size > 1:
        half = size >> np.uint64(1)
        place += half * np.uint64(rows[place + half] <= row)
        size -= half
    return np.float32(weight * impacts[place]) if rows[place] == row else np.float32(0)
