"""Products in int8, for a CPU without VNNI, which is fast only while it sums them in 16 bits.

So every *group* of 64 inputs has its own scale, which gives it the length 127. Each half of a lane
sums 32 of a group's products. Their weights share a scale too, and are so short that by
Cauchy-Schwarz the sum fits. The CPU wants unsigned inputs, so 128 is added to each, and a sum
starts at -128 times its weights. It may wrap around on the way.

For each group, a panel has a word of these starts, one of the weights' scales, and the weights.
"""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from searchlab.arrays import Floats, Matrix, Out
from searchlab.encoders.integer_kernels.activations import ROUNDER
from searchlab.encoders.integer_kernels.tiles import (
    COLUMNS,
    GROUP,
    TINY,
    Linear,
    Tile,
    add_register,
    new_linear,
    panel_part,
    place_of,
    registers,
    store_tile,
    tiles,
    to_words,
)
from searchlab.kernels import subroutine
from searchlab.kernels.simd import (
    LANES,
    Memory,
    Value,
    Variable,
    add_shorts,
    dot_byte_pairs,
    dot_shorts,
    floats,
    simd_kernel,
    steps,
    vectorized,
)

_ROWS = 6
_WORDS = GROUP // 4
_PANEL_WORDS = 2 + _WORDS
_GROUP_SIZE = _PANEL_WORDS * COLUMNS
_INPUT_LENGTH, _WEIGHT_LENGTH = 127, 247  # Rounding adds up to 4 and 3, and 131 * 250 < 2**15.
_LARGEST_PAIR = 127  # The CPU adds two products at once, and would saturate on heavier weights.
_SCALE_STEPS = 2**19  # An output's scale is its largest weight over this. Groups' are multiples.


def pack(weights: Floats) -> Linear:
    outputs, inputs = weights.shape
    layer = new_linear(outputs, inputs // GROUP * _PANEL_WORDS)
    layer.scales[:] = np.maximum(np.abs(weights).max(1) / _SCALE_STEPS, TINY)
    _pack(weights, layer)
    return layer


@simd_kernel
def _pack(weights: Matrix[Floats], layer: Out[Linear]) -> None:
    for output, row in enumerate(weights):
        words = layer.panels[output // COLUMNS, output % COLUMNS :: COLUMNS]
        for group in range(len(row) // GROUP):
            target = words[group * _PANEL_WORDS :]
            target[:_PANEL_WORDS] = 0
            for half in range(2):
                _pack_half(row[group * GROUP :], layer.scales[output], half, target)


@subroutine
def _pack_half(weights: Floats, unit: np.float32, half: int, words: Any) -> None:
    squares = heaviest = np.float32(0)
    for word in range(_WORDS):
        one, other = _pair(weights, word, half)
        squares += one * one + other * other
        heaviest = max(heaviest, max(abs(one), abs(other), abs(one + other)))
    least = max(np.sqrt(squares) / _WEIGHT_LENGTH, heaviest / _LARGEST_PAIR)
    multiple = int(least / unit) + 1
    factor, total, shift = 1 / (multiple * unit), 0, 16 * half
    for word in range(_WORDS):
        one, other = _pair(weights, word, half)
        low, high = int(np.rint(one * factor)), int(np.rint(other * factor))
        words[2 + word] |= (low & 0xFF | (high & 0xFF) << 8) << shift
        total += low + high
    words[0] |= (-128 * total & 0xFFFF) << shift
    words[1] |= multiple << shift


@subroutine
def _pair(weights: Floats, word: int, half: int) -> tuple[np.float32, np.float32]:
    """Those that meet this half of a word of inputs, as `to_words` makes it."""
    first = (word // LANES * 4 + 2 * half) * LANES + word % LANES
    return weights[first], weights[first + LANES]


@vectorized
def quantize(matrix: Memory, rows: Any) -> None:
    for row in steps(0, matrix.shape[0]):
        for group in steps(0, matrix.shape[1] // GROUP):
            numbers = registers(matrix, row, group * GROUP, GROUP // LANES)
            squares = reduce(add, (number * number for number in numbers)).folded(add)
            scale = (squares * _INPUT_LENGTH**-2).at_least(TINY).sqrt()
            rows.scales.set_one((row, group), scale)
            for word in range(0, _WORDS, LANES):
                four = numbers[4 * word // LANES :][:4]
                place = place_of(row, group * _WORDS + word, matrix.shape[1] // 4, _ROWS)
                rows.words[place] = to_words(four, [1 / scale] * 4, ROUNDER + 128)


@vectorized
def multiply(rows: Any, inputs: Value, layer: Any, with_gelu: Value, outputs: Memory) -> None:
    for first, output in tiles(outputs, _ROWS):
        totals = [[Variable(floats(0)) for _ in range(2)] for _ in range(_ROWS)]
        for group in steps(0, inputs // GROUP):
            weights = panel_part(
                layer.panels, output, group * _GROUP_SIZE, _GROUP_SIZE, first, _ROWS
            )
            words = rows.words.after(first * (inputs // 4) + group * (_WORDS * _ROWS))
            scales = [rows.scales.after((first + row, group)) for row in range(_ROWS)]
            _add_group(totals, words, scales, weights)
        sums = [[total.value for total in row] for row in totals]
        store_tile(sums, layer, first, output, with_gelu, outputs)


@subroutine
def _add_group(totals: Tile, inputs: Memory, scales: list[Memory], weights: Memory) -> None:
    sums = [[Variable(weights[lane]) for lane in (0, LANES)] for _ in totals]
    for word in range(0, _WORDS, LANES):
        operands = inputs.after(word * _ROWS), weights.after((2 + word) * COLUMNS)
        add_register(sums, *operands, _add_products)
    multiples = [weights[COLUMNS + lane] for lane in (0, LANES)]
    for row, row_sums in enumerate(sums):
        scale = scales[row].one(0)
        for total, halves, multiple in zip(totals[row], row_sums, multiples, strict=True):
            total.value += dot_shorts(halves.value, multiple).to_floats() * scale


@subroutine
def _add_products(totals: list[Value], inputs: Value, weights: list[Value]) -> Iterable[Value]:
    products = [dot_byte_pairs(inputs, weight).pinned() for weight in weights]
    return map(add_shorts, totals, products)
