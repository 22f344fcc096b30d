"""Self-attention, with both of its products in int16."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Floats, Longs, Matrix, Out
from searchlab.encoders.integer_kernels import int16
from searchlab.encoders.integer_kernels.activations import LOG2_E, exp2
from searchlab.encoders.integer_kernels.int16 import (
    multiply,
    pack_columns,
    pack_rows,
    quantize,
    scale_for,
    store_row,
)
from searchlab.encoders.integer_kernels.tiles import (
    BAND,
    WIDE,
    Linear,
    Rows,
    Window,
    empty,
    new_linear,
)
from searchlab.kernels import subroutine
from searchlab.kernels.simd import (
    LANES,
    Memory,
    Value,
    Variable,
    floats,
    simd_kernel,
    steps,
    vectorized,
)

_HIDDEN = -1e30


class Attending(NamedTuple):
    heads: int
    width: int  # of a head
    tokens: int  # of each text, with its padding
    reach: int  # A query sees the keys that are at most so many places from it.
    queries: int  # Only the first so many positions get a result.


class _Scratch(NamedTuple):
    """For one head, and one band of its queries."""

    queries: Rows
    keys: Linear
    scores: Matrix[Floats]
    weights: Rows
    values: Linear


def attend(projections: Floats, lengths: Longs, shape: Attending) -> Floats:
    """A token's row has its queries, keys and values, head by head. Padding comes out as 0."""
    keys = -(-min(shape.tokens, BAND + 2 * shape.reach) // WIDE) * WIDE
    scratch = _Scratch(
        int16.scratch(shape.width),
        new_linear(keys, shape.width // 2),
        empty((BAND, keys + LANES)),  # Rows a power of two apart would evict each other.
        int16.scratch(keys),
        new_linear(shape.width, keys // 2),
    )
    mixed = empty((len(lengths) * shape.queries, shape.heads * shape.width))
    _attend(projections, lengths, shape, scratch, mixed)
    return mixed


@simd_kernel
def _attend(
    projections: Matrix[Floats],
    lengths: Longs,
    shape: Attending,
    scratch: Out[_Scratch],
    mixed: Out[Matrix[Floats]],
) -> None:
    for text, length in enumerate(lengths):
        states, results = projections[text * shape.tokens :][:length], mixed[text * shape.queries :]
        results[length : shape.queries] = 0
        for head in range(shape.heads):
            _attend_with_head(states, head * shape.width, shape, scratch, results)


@subroutine
def _attend_with_head(
    states: Floats, column: int, shape: Attending, scratch: _Scratch, mixed: Floats
) -> None:
    queries, keys, scores, weights, values = scratch
    width, reach, wanted = shape.width, shape.reach, min(len(states), shape.queries)
    packed = 0, 0
    for first in range(0, wanted, BAND):
        count = min(BAND, wanted - first)
        # Only the keys that some query of the band can see are multiplied.
        start = max(first - reach, 0)
        seen = min(first + BAND + reach, len(states)) - start
        if (start, seen) != packed:
            packed, part = (start, seen), shape.heads * width
            pack_rows(states, Window(start, seen, part + column, width), queries, keys)
            pack_columns(states, Window(start, seen, 2 * part + column, width), values)
        band = Window(0, count, 0, -(-seen // WIDE) * WIDE)
        quantize(states, Window(first, count, column, width), queries)
        multiply(queries, width, keys, scores, band)
        for row in range(count):
            place = first + row - start
            scores[row, : max(place - reach, 0)] = _HIDDEN
            scores[row, min(place + reach + 1, seen) : band.columns] = _HIDDEN
        _softmax(scores, band, np.float32(LOG2_E / np.sqrt(width)), weights)
        multiply(weights, band.columns, values, mixed, Window(first, count, column, width))


@vectorized
def _softmax(scores: Memory, band: Any, factor: Value, weights: Any) -> None:
    """Of `factor * scores`, in base 2. The division by a row's total is left to its scale."""
    for row in steps(0, band.rows):
        highest = Variable(floats(_HIDDEN))
        for column in steps(0, band.columns, WIDE):
            registers = scores.many((row, column), WIDE).registers()
            highest.value = highest.value.at_least(reduce(Value.at_least, registers))
        top = highest.value.folded(Value.at_least)
        total, squares = Variable(floats(0)), Variable(floats(0))
        for column in steps(0, band.columns, WIDE):
            scores[row, column] = powers = exp2((scores.many((row, column), WIDE) - top) * factor)
            total.value += reduce(add, powers.registers())
            squares.value += reduce(add, (power * power for power in powers.registers()))
        scale = scale_for(squares.value.folded(add), floats(1))
        weights.scales.set_one((row, 0), scale / total.value.folded(add))
        store_row(scores, band, row, scale, weights)


@simd_kernel
def rotate_heads(projections: Out[Matrix[Floats]], shape: Attending, turns: Matrix[Floats]) -> None:
    """Rotary positions, for queries and keys. `turns` is (token, cosines then sines)."""
    for row in range(len(projections)):
        for head in range(2 * shape.heads):
            _rotate(projections[row, head * shape.width :], turns[row % shape.tokens])


@vectorized
def _rotate(head: Memory, turn: Memory) -> None:
    """Each number of a head's first half turns together with its fellow in the second."""
    half = turn.shape[0] // 2
    for place in steps(0, half, LANES):
        x, y, cosine, sine = head[place], head[half + place], turn[place], turn[half + place]
        head[place], head[half + place] = x * cosine - y * sine, y * cosine + x * sine
