"""A block's self-attention, head by head, so that a head's projections never leave the cache."""

from math import lcm
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats, Longs, Matrix, Out
from searchlab.encoders.integer_kernels.attention_head import (
    Head,
    Queries,
    attend_with_head,
    new_head,
    new_queries,
)
from searchlab.encoders.integer_kernels.linear import multiply, quantize
from searchlab.encoders.integer_kernels.scratch import PerThread
from searchlab.encoders.integer_kernels.tiles import COLUMNS, Linear, Rows, empty, new_rows
from searchlab.kernels import subroutine
from searchlab.kernels.simd import LANES, Memory, Value, simd_kernel, steps, vectorized


class Attending(NamedTuple):
    layer: Linear  # Its outputs are a head's queries, keys and values, and then the next head's.
    bits: int
    width: int  # of a head
    tokens: int  # of each text, with its padding
    reach: int  # A query sees the keys that are at most so many places from it.
    queries: int  # Only the first so many positions get a result.
    turns: Matrix[Floats]  # (token, cosines then sines). It is empty unless positions are rotary.


class _Scratch(NamedTuple):
    rows: Rows
    projections: Matrix[Floats]  # of as few heads as fill whole panels
    head: Head
    queries: Queries


@PerThread
def _scratch(tokens: int, inputs: int, width: int, bits: int) -> _Scratch:
    return _Scratch(
        new_rows(tokens, inputs, bits),
        empty((tokens, lcm(3 * width, COLUMNS))),
        new_head(tokens, width),
        new_queries(tokens, width),
    )


def head_by_head(outputs: int, heads: int) -> Longs:
    """The kernels' order for the outputs of a layer that gives all queries, keys, then values."""
    return np.arange(outputs).reshape(3, heads, -1).transpose(1, 0, 2).ravel()


def attend(states: Floats, lengths: Longs, attending: Attending) -> Floats:
    """The heads' results, side by side. Padding comes out as 0."""
    room = _scratch(attending.tokens, states.shape[1], attending.width, attending.bits)
    mixed = empty((len(lengths) * attending.queries, states.shape[1]))
    _attend(states, lengths, attending, room, mixed)
    return mixed


@simd_kernel
def _attend(
    states: Matrix[Floats],
    lengths: Longs,
    attending: Attending,
    room: Out[_Scratch],
    mixed: Out[Matrix[Floats]],
) -> None:
    layer, bits, width, tokens, reach, queries, turns = attending
    inputs, outputs = states.shape[1], room.projections.shape[1]
    for text, length in enumerate(lengths):
        projections, results = room.projections[:length], mixed[text * queries :][:queries]
        results[length:] = 0
        results = results[:length]
        quantize(states[text * tokens :][:length], bits, room.rows)
        for first in range(0, 3 * inputs, outputs):
            part = _some_outputs(layer, first, first + outputs)
            multiply(room.rows, inputs, part, bits, False, projections)
            for column in range(0, outputs, 3 * width):
                _rotate(projections, column, turns[:length])
                target = (first + column) // 3
                attend_with_head(
                    projections, column, reach, room.head, room.queries, results, target
                )


@subroutine
def _some_outputs(layer: Linear, start: int, stop: int) -> Linear:
    panels = layer.panels[start // COLUMNS : stop // COLUMNS]
    return Linear(panels, layer.scales[start:], layer.offsets[start:], layer.bias[start:])


@vectorized
def _rotate(projections: Memory, start: Value, turns: Memory) -> None:
    """Each number of a query's or a key's first half turns with its fellow in the second."""
    half = turns.shape[1] // 2
    for row in steps(0, turns.shape[0]):
        for place in steps(0, half, LANES):
            cosine, sine = turns[row, place], turns[row, half + place]
            for column in (start + place, start + 2 * half + place):
                x, y = projections[row, column], projections[row, column + half]
                projections[row, column] = x * cosine - y * sine
                projections[row, column + half] = y * cosine + x * sine
