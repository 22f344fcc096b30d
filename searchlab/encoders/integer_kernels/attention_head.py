"""One head of self-attention, with both of its products in int16.

Each lane is one query, and keys and values are broadcast. So the softmax never combines lanes, and
its weights come out in the layout that the second product reads. Only the queries and the results
are transposed.

Each column of a head's keys and values has its own scale. The queries take over those of the keys.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Floats, Ints, Matrix
from searchlab.encoders.integer_kernels.activations import LOG2_E, exp2
from searchlab.encoders.integer_kernels.tiles import TINY, Tile, empty, to_words, zeros
from searchlab.kernels import subroutine
from searchlab.kernels.simd import (
    LANES,
    Memory,
    Value,
    Variable,
    add_dot_shorts,
    floats,
    integers,
    steps,
    transposed,
    vectorized,
)

_QUERIES = 2 * LANES  # of a tile
_ROWS = LANES // 2  # of a tile: keys in the first product, and columns of values in the second
_STEP = 8  # Keys are taken so many at a time.
_BLOCK = 64  # keys whose values are summed in 32 bits
_HALVES = 0, LANES
_HIDDEN = -1e30
# No sum overflows, as one factor's largest number times the other's sum of magnitudes is under
# 2**31. The sums leave room for rounding.
_LARGEST, _LARGEST_KEY, _WEIGHT_BITS = 32767, 8191, 14
_QUERY_SUM, _VALUE_SUM = 260_000, 130_000


class Head(NamedTuple):
    keys: Matrix[Ints]  # (register of words, key and lane). A word has two columns of one key.
    key_scales: Floats
    values: Matrix[Ints]  # (register of columns, pair of keys and lane)
    value_scales: Floats


class Queries(NamedTuple):
    """Those of one tile. Each row here has a number of each query."""

    columns: Floats  # first theirs, and then their results'
    words: Ints
    scales: Floats
    scores: Matrix[Floats]  # by key
    weights: Ints  # by pair of keys


def new_head(tokens: int, width: int) -> Head:
    keys = tokens + _STEP
    return Head(
        empty((width // 2 // LANES, keys * LANES), np.int32),
        empty((width,)),
        empty((width // LANES, keys // 2 * LANES), np.int32),
        empty((width,)),
    )


def new_queries(tokens: int, width: int) -> Queries:
    keys = tokens + _STEP
    return Queries(
        empty((width * _QUERIES,)),
        empty((width // 2 * _QUERIES,), np.int32),
        empty((_QUERIES,)),
        empty((keys, _QUERIES)),
        empty((keys // 2 * _QUERIES,), np.int32),
    )


@subroutine
def attend_with_head(
    states: Floats,
    column: int,
    reach: int,
    head: Head,
    queries: Queries,
    mixed: Floats,
    target: int,
) -> None:
    """Its query, key and value are at `column` of the states; its result goes to `target`."""
    length, width, wanted = len(states), len(head.key_scales), len(mixed)
    _pack_keys(states, column + width, head)
    _pack_values(states, column + 2 * width, head)
    for first in range(0, wanted, _QUERIES):
        last = min(first + _QUERIES, wanted)
        # Only the keys that some query of the tile can see are multiplied.
        start = max(first - reach, 0) // _STEP * _STEP
        stop = -(-min(last + reach, length) // _STEP) * _STEP
        _pack_queries(states[first:last], column, head, queries)
        _score(head, start, stop, np.float32(LOG2_E / np.sqrt(width)), queries)
        queries.scores[length:stop] = _HIDDEN
        for key in range(start, stop if reach < length else start):
            queries.scores[key, : max(key - reach - first, 0)] = _HIDDEN
            queries.scores[key, max(key + reach + 1 - first, 0) :] = _HIDDEN
        _softmax(start, stop, queries)
        _mix(head, start, stop, queries)
        _store_results(head, queries, target, mixed[first:last])


@vectorized
def _pack_keys(states: Memory, column: Value, head: Any) -> None:
    for place in steps(0, head.key_scales.shape[0], 2 * LANES):
        factors = []
        for half in _HALVES:
            scale = _column_scale(
                states, column + place + half, _LARGEST_KEY, _BLOCK * _LARGEST_KEY
            )
            head.key_scales[place + half] = scale
            factors.append(1 / scale)
        for key in steps(0, _whole_steps(states)):
            pair = [_clamped(states, key, column + place + half) for half in _HALVES]
            head.keys[place // (2 * LANES), key * LANES] = to_words(pair, factors)


@vectorized
def _pack_values(states: Memory, column: Value, head: Any) -> None:
    for place in steps(0, head.value_scales.shape[0], LANES):
        scale = _column_scale(states, column + place, _LARGEST, _VALUE_SUM)
        head.value_scales[place] = scale
        for key in steps(0, _whole_steps(states), 2):
            pair = [_clamped(states, key + next_one, column + place) for next_one in (0, 1)]
            head.values[place // LANES, key // 2 * LANES] = to_words(pair, [1 / scale] * 2)


@vectorized
def _pack_queries(states: Memory, column: Value, head: Any, queries: Any) -> None:
    width = head.key_scales.shape[0]
    for half in steps(0, _QUERIES, LANES):
        total, largest = Variable(floats(0)), Variable(floats(0))
        for place in steps(0, width, LANES):
            rows = [_clamped(states, half + row, column + place) for row in range(LANES)]
            scales = head.key_scales[place]
            for lane, numbers in enumerate(transposed([row * scales for row in rows])):
                queries.columns[(place + lane) * _QUERIES + half] = numbers
                _measure(numbers, total, largest)
        scale = _scale(total.value * (1 / _QUERY_SUM), largest.value * (1 / _LARGEST))
        queries.scales[half] = scale
        for word in steps(0, width // 2):
            place = word // LANES * LANES + word  # as in the keys' words
            pair = [queries.columns[(place + apart) * _QUERIES + half] for apart in _HALVES]
            queries.words[word * _QUERIES + half] = to_words(pair, [1 / scale] * 2)


@vectorized
def _score(head: Any, start: Value, stop: Value, factor: Value, queries: Any) -> None:
    scales = [queries.scales[half] * factor for half in _HALVES]
    for first in steps(start, stop, _ROWS):
        sums = zeros(_ROWS, len(_HALVES))
        for register in steps(0, head.keys.shape[0]):
            keys = head.keys.after((register, first * LANES))
            words = queries.words.after(register * (LANES * _QUERIES))
            _add_products(sums, words, LANES, keys, lambda row, word: row * LANES + word)
        scores = queries.scores.after(first * _QUERIES)
        for row, row_sums in enumerate(sums):
            for half, total, scale in zip(_HALVES, row_sums, scales, strict=True):
                scores[row * _QUERIES + half] = total.value.to_floats() * scale


@vectorized
def _softmax(start: Value, stop: Value, queries: Any) -> None:
    """In base 2. The division by a query's total is left to its scale."""
    highest = Variable(floats(_HIDDEN).repeated(4))
    for key in steps(start, stop, 2):
        highest.value = highest.value.at_least(queries.scores.many(key * _QUERIES, 2 * _QUERIES))
    candidates = highest.value.registers()
    tops = [reduce(Value.at_least, candidates[half::2]) for half in (0, 1)]
    totals = [Variable(integers(0)) for _ in _HALVES]
    for key in steps(start, stop, 2):
        for half, top, total in zip(_HALVES, tops, totals, strict=True):
            pair = [queries.scores[(key + next_one) * _QUERIES + half] for next_one in (0, 1)]
            words = to_words([exp2(score - top, _WEIGHT_BITS) for score in pair], [floats(1)] * 2)
            queries.weights[key * LANES + half] = words
            total.value = add_dot_shorts(total.value, words, integers(0x10001))
    for half, total in zip(_HALVES, totals, strict=True):
        # Integers lose a NaN of the queries or keys, but the scale has kept it.
        queries.scales[half] = 0 * queries.scales[half] + 1 / total.value.to_floats()


@vectorized
def _mix(head: Any, start: Value, stop: Value, queries: Any) -> None:
    for first in steps(0, head.value_scales.shape[0], _ROWS):
        results = queries.columns.after(first * _QUERIES)
        for place in range(0, _ROWS * _QUERIES, LANES):
            results[place] = floats(0)
        for block in steps(start // _BLOCK * _BLOCK, stop, _BLOCK):
            sums = zeros(_ROWS, len(_HALVES))
            for key in steps(block.at_least(start), (block + _BLOCK).at_most(stop), _STEP):
                values = head.values.after((first // LANES, key // 2 * LANES + first % LANES))
                weights = queries.weights.after(key * LANES)
                _add_products(
                    sums, weights, _STEP // 2, values, lambda row, word: word * LANES + row
                )
            for row, row_sums in enumerate(sums):
                for half, total in zip(_HALVES, row_sums, strict=True):
                    results[row * _QUERIES + half] += total.value.to_floats()


@vectorized
def _store_results(head: Any, queries: Any, column: Value, mixed: Memory) -> None:
    """Rows past the end land on the last row, which is written after them."""
    for back in steps(0, _QUERIES, LANES):
        half = LANES - back
        for place in steps(0, head.value_scales.shape[0], LANES):
            columns = [queries.columns[(place + lane) * _QUERIES + half] for lane in range(LANES)]
            scales = queries.scales[half], head.value_scales[place]
            rows = transposed([numbers * scales[0] for numbers in columns])
            for row in reversed(range(LANES)):
                target = (half + row).at_most(mixed.shape[0] - 1)
                mixed[target, column + place] = rows[row] * scales[1]


@subroutine
def _add_products(
    sums: Tile, by_query: Memory, words: int, by_row: Memory, place: Callable[[int, int], int]
) -> None:
    for word in range(words):
        both = [by_query[word * _QUERIES + half] for half in _HALVES]
        for row, row_sums in enumerate(sums):
            spread = by_row.one(place(row, word))
            for total, numbers in zip(row_sums, both, strict=True):
                total.value = add_dot_shorts(total.value, spread, numbers).pinned()


@subroutine
def _column_scale(states: Memory, column: Value, most: int, most_sum: int) -> Value:
    """It keeps each number within `most`, and each block's sum of magnitudes within `most_sum`."""
    heaviest, largest, length = Variable(floats(0)), Variable(floats(0)), states.shape[0]
    for block in steps(0, length, _BLOCK):
        total = Variable(floats(0))
        for row in steps(block, (block + _BLOCK).at_most(length)):
            _measure(states[row, column], total, largest)
        heaviest.value = (0 * heaviest.value + total.value).at_least(heaviest.value)  # NaN stays.
    return _scale(heaviest.value * (1 / most_sum), largest.value * (1 / most))


@subroutine
def _measure(numbers: Value, total: Variable, largest: Variable) -> None:
    total.value += abs(numbers)
    largest.value = largest.value.at_least(abs(numbers))


@subroutine
def _scale(by_sum: Value, by_largest: Value) -> Value:
    return by_sum.at_least(by_largest).at_least(TINY)


@subroutine
def _clamped(states: Memory, row: Value, column: Value) -> Value:
    """The last row stands in for those past it."""
    return states[row.at_most(states.shape[0] - 1), column]


@subroutine
def _whole_steps(states: Memory) -> Value:
    keys: Value = (states.shape[0] + (_STEP - 1)) // _STEP * _STEP
    return keys
