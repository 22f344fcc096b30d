"""The scoring kernels: exact top-k search by MaxScore (Turtle and Flood, 1995), a term at a time.

Every path adds a document's terms in the query's order and in float32, so a score is the same to
the bit whatever was pruned and whichever segment holds the document.
"""

from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Array, Doubles, Floats, Ints, Longs, Shorts
from searchlab.jit import kernel, subroutine

# For each term, bounds are raised by this share of the best score, so rounding never prunes a hit.
_ROUNDING = 2.0**-21
# A binary search costs about as much as reading this many postings in order.
_SEARCH_COST = 24


class Postings(NamedTuple):
    """One segment under one weighting. `Segment` and `Scales` describe the arrays."""

    offsets: Ints
    documents: Shorts
    codes: Array
    frequencies: Floats
    norms: Floats
    bounds: Floats
    saturation: np.float32
    ordinals: Ints


class Leaders(NamedTuple):
    """Each query's best hits so far, carried from segment to segment.

    A key is a score's bits above an ordinal. Positive floats order like their bits, so comparing
    keys compares scores, and then ids.
    """

    keys: Longs  # (queries, 2k), unordered: hits pile up, and are cut to k when the row is full
    counts: Longs
    thresholds: Floats  # at least k documents score this much


@kernel
def search_segment(
    postings: Postings, query_offsets: Longs, terms: Ints, weights: Floats, leaders: Leaders
) -> None:
    """Query q has terms[query_offsets[q]:query_offsets[q + 1]], the weightiest first."""
    k = leaders.keys.shape[1] // 2
    scores = np.zeros(len(postings.norms), np.float32)  # All 0 again after each query.
    candidates = np.empty(len(scores) + 1, np.uint16)
    scratch = np.empty(len(scores), np.int64)
    reach = np.zeros(len(terms) + 1)
    for query in range(len(query_offsets) - 1):
        first, last = query_offsets[query], query_offsets[query + 1]
        _fill_reach(reach, postings.bounds, terms, weights, first, last)
        threshold = leaders.thresholds[query]
        count = 0
        for step in range(first, last):
            term, weight = terms[step], weights[step]
            if term == ABSENT:
                continue
            start, end = postings.offsets[term], postings.offsets[term + 1]
            # Scores only grow, so the k-th best so far is a threshold. Finding it pays when it
            # could spare reading a list that is longer than the candidates.
            if k <= count < end - start and threshold <= reach[step]:
                threshold = _raise_threshold(scores, candidates[:count], scratch, k, threshold)
            if reach[step] >= threshold:
                count = _add_to_all(postings, start, end, weight, scores, candidates, count)
                continue
            # A document that no earlier term found can no longer reach the threshold.
            count = _drop_below(threshold - reach[step], scores, candidates, count)
            if count * _SEARCH_COST < end - start:
                _add_by_search(postings, start, end, weight, scores, candidates[:count])
            else:
                _add_by_scan(postings, start, end, weight, scores)
        leaders.thresholds[query] = threshold
        _collect(leaders, query, scores, candidates[:count], postings.ordinals)


@kernel
def score_segment(
    postings: Postings,
    query_offsets: Longs,
    terms: Ints,
    weights: Floats,
    queries: Longs,
    documents: Shorts,
) -> Floats:
    """The score of each document for the query beside it."""
    scores = np.zeros(len(documents), np.float32)
    for pair, query in enumerate(queries):
        for step in range(query_offsets[query], query_offsets[query + 1]):
            term = terms[step]
            if term != ABSENT:
                start, end = postings.offsets[term], postings.offsets[term + 1]
                posting = _seek(postings.documents, start, end, documents[pair])
                if postings.documents[posting] == documents[pair]:
                    scores[pair] += _gain(postings, posting, weights[step])
    return scores


@subroutine
def _gain(postings: Postings, posting: np.uint64, weight: np.float32) -> np.float32:
    frequency = postings.frequencies[postings.codes[posting]]
    norm = postings.norms[postings.documents[posting]]
    return np.float32(weight * (frequency / (postings.saturation * frequency + norm)))


@subroutine
def _seek(documents: Shorts, start: int, end: int, document: np.uint16) -> np.uint64:
    """The posting of `document`, if it has one. The loop has no branch to mispredict."""
    place, size = np.uint64(start), np.uint64(end - start)
    while size > 1:
        half = size >> np.uint64(1)
        place += half * np.uint64(documents[place + half] <= document)
        size -= half
    return place


@subroutine
def _fill_reach(
    reach: Doubles, bounds: Floats, terms: Ints, weights: Floats, first: int, last: int
) -> None:
    """reach[step] is the most that the terms from that step on can add."""
    total = 0.0
    for step in range(last - 1, first - 1, -1):
        if terms[step] != ABSENT:
            total += weights[step] * bounds[terms[step]]
        reach[step] = total
    for step in range(first, last):
        reach[step] += total * _ROUNDING * (last - first)


# The loops below count in unsigned integers, which spares numba's check for a negative index.


@subroutine
def _add_to_all(
    postings: Postings,
    start: int,
    end: int,
    weight: np.float32,
    scores: Floats,
    candidates: Shorts,
    count: int,
) -> int:
    """Add a term to every document that holds it. A document's first gain makes it a candidate."""
    size = np.uint64(count)
    for posting in range(np.uint64(start), np.uint64(end)):
        document = postings.documents[posting]
        before = scores[document]
        after = scores[document] = before + _gain(postings, np.uint64(posting), weight)
        candidates[size] = document
        size += np.uint64((before == 0) & (after > 0))
    return int(np.int64(size))


@subroutine
def _add_by_scan(
    postings: Postings, start: int, end: int, weight: np.float32, scores: Floats
) -> None:
    for posting in range(np.uint64(start), np.uint64(end)):
        document = postings.documents[posting]
        if scores[document] > 0:
            scores[document] += _gain(postings, np.uint64(posting), weight)


@subroutine
def _add_by_search(
    postings: Postings, start: int, end: int, weight: np.float32, scores: Floats, candidates: Shorts
) -> None:
    for document in candidates:
        posting = _seek(postings.documents, start, end, document)
        if postings.documents[posting] == document:
            scores[document] += _gain(postings, posting, weight)


@subroutine
def _drop_below(floor: float, scores: Floats, candidates: Shorts, count: int) -> int:
    kept = np.uint64(0)
    for document in candidates[:count]:
        stays = scores[document] >= floor
        candidates[kept] = document
        kept += np.uint64(stays)
        scores[document] *= np.float32(stays)
    return int(np.int64(kept))


@subroutine
def _raise_threshold(
    scores: Floats, candidates: Shorts, scratch: Longs, k: int, threshold: np.float32
) -> np.float32:
    count = 0
    for document in candidates:
        scratch[count] = _key(scores[document], document)
        count += scores[document] > threshold
    return _score_of(_keep_best(scratch[:count], k)) if count >= k else threshold


@subroutine
def _collect(
    leaders: Leaders, query: int, scores: Floats, candidates: Shorts, ordinals: Ints
) -> None:
    """Move the candidates that reach the threshold to the leaders, and clear their scores."""
    keys, count, threshold = leaders.keys[query], leaders.counts[query], leaders.thresholds[query]
    k = len(keys) // 2
    for document in candidates:
        if scores[document] >= threshold:  # An equal score may still win by its id.
            keys[count] = _key(scores[document], ordinals[document])
            count += 1
            if count == len(keys):
                threshold, count = max(threshold, _score_of(_keep_best(keys, k))), k
        scores[document] = 0
    if count > k:
        threshold, count = max(threshold, _score_of(_keep_best(keys[:count], k))), k
    leaders.counts[query], leaders.thresholds[query] = count, threshold


@subroutine
def _key(score: np.float32, ordinal: int) -> np.int64:
    return np.int64(np.float32(score).view(np.int32)) << 32 | ordinal


@subroutine
def _score_of(key: np.int64) -> np.float32:
    return np.int32(key >> 32).view(np.float32)


@subroutine
def _keep_best(keys: Longs, k: int) -> np.int64:
    """Quickselect: move the k largest of these distinct keys to the front; return the k-th."""
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high]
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
