"""Products in int8, for a CPU with VNNI. It multiplies unsigned inputs by signed weights.

A row's range is spread over 256 steps. Its offset is minus the step that stands for 0, and an
output's offset is the sum of its weights. So their product corrects the sum.
"""

from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from searchlab.arrays import Floats
from searchlab.encoders.integer_kernels.activations import ROUNDER
from searchlab.encoders.integer_kernels.tiles import (
    COLUMNS,
    PARTS,
    TINY,
    VNNI_ROWS,
    Linear,
    add_dots,
    add_register,
    new_linear,
    operands,
    place_of,
    registers,
    scaled,
    store_tile,
    tiles,
    to_words,
)
from searchlab.kernels.simd import LANES, Memory, Value, Variable, floats, steps, vectorized

_STEPS = 254  # One is spare, since both a number and the zero are rounded.


def pack(weights: Floats) -> Linear:
    outputs, inputs = weights.shape
    layer = new_linear(outputs, inputs // 4)
    layer.scales[:] = np.maximum(np.abs(weights).max(1) / 127, TINY)
    with np.errstate(invalid="ignore"):  # The scale keeps a NaN.
        rounded = np.rint(weights / layer.scales[:, None]).astype(np.int8)
    layer.offsets[:] = rounded.sum(1)
    by_register = rounded.reshape(len(layer.panels), COLUMNS, -1, 4, LANES)  # as `to_words` reads
    layer.panels.view(np.int8)[:] = by_register.transpose(0, 2, 4, 1, 3).reshape(
        -1, COLUMNS * inputs
    )
    return layer


@vectorized
def quantize(matrix: Memory, rows: Any) -> None:
    words = matrix.shape[1] // 4
    for row in steps(0, matrix.shape[0]):
        low, high, total = Variable(floats(0)), Variable(floats(0)), Variable(floats(0))
        for column in steps(0, matrix.shape[1], 4 * LANES):
            numbers = registers(matrix, row, column, 4)
            low.value = reduce(Value.at_most, numbers).at_most(low.value)
            high.value = reduce(Value.at_least, numbers).at_least(high.value)
            total.value += reduce(add, numbers)
        lowest = low.value.folded(Value.at_most)
        # Comparisons lose a NaN, but a sum keeps it.
        highest = (0 * total.value).folded(add) + high.value.folded(Value.at_least)
        scale = ((highest - lowest) * (1 / _STEPS)).at_least(TINY)
        factor = 1 / scale
        zero = ROUNDER - lowest * factor
        rows.scales.set_one((row, 0), scale)
        rows.offsets.set_one(row, floats(ROUNDER).bits() - zero.bits())
        for word in steps(0, words, LANES):
            register = to_words(registers(matrix, row, 4 * word, 4), [factor] * 4, zero)
            rows.words[place_of(row, word, words, VNNI_ROWS)] = register


@vectorized
def multiply(rows: Any, inputs: Value, layer: Any, with_gelu: Value, outputs: Memory) -> None:
    for first, output in tiles(outputs, VNNI_ROWS):
        totals = [layer.offsets[output + part] for part in PARTS]
        sums = [
            [Variable(rows.offsets.one(first + row) * total) for total in totals]
            for row in range(VNNI_ROWS)
        ]
        for words, weights in operands(rows, first, layer.panels, output, inputs // 4, VNNI_ROWS):
            add_register(sums, words, weights, partial(add_dots, 8))
        store_tile(scaled(sums, rows, first), layer, first, output, with_gelu, outputs)
