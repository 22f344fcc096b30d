"""Products in int8, for a CPU with VNNI. It multiplies unsigned inputs by signed weights.

A row's range is spread over 256 steps. Its offset is minus the step that stands for 0, and an
output's offset is the sum of its weights. So their product corrects the sum.
"""

from functools import reduce
from typing import Any

import numpy as np

from searchlab.arrays import Floats
from searchlab.encoders.integer_kernels.tiles import (
    COLUMNS,
    ROUNDER,
    TINY,
    VNNI_ROWS,
    Linear,
    Rows,
    add_with_vnni,
    new_linear,
    new_rows,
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
    rounded = np.rint(weights / layer.scales[:, None]).astype(np.int8)
    layer.offsets[:] = rounded.sum(1)
    by_register = rounded.reshape(len(layer.panels), COLUMNS, -1, 4, LANES)  # as `to_words` reads
    layer.panels.view(np.int8)[:] = by_register.transpose(0, 2, 4, 1, 3).reshape(
        -1, COLUMNS * inputs
    )
    return layer


def scratch(inputs: int) -> Rows:
    return new_rows(inputs // 4)


@vectorized
def quantize(matrix: Memory, window: Any, rows: Any) -> None:
    for row in steps(0, window.rows):
        low, high = Variable(floats(0)), Variable(floats(0))
        for column in steps(0, window.columns, 4 * LANES):
            numbers = registers(matrix, window.row + row, window.column + column, 4)
            low.value = reduce(Value.at_most, numbers).at_most(low.value)
            high.value = reduce(Value.at_least, numbers).at_least(high.value)
        lowest, highest = low.value.folded(Value.at_most), high.value.folded(Value.at_least)
        scale = ((highest - lowest) * (1 / _STEPS)).at_least(TINY)
        factor = 1 / scale
        zero = ROUNDER - lowest * factor
        rows.scales.set_one((row, 0), scale)
        rows.offsets.set_one(row, floats(ROUNDER).bits() - zero.bits())
        for word in steps(0, window.columns // 4, LANES):
            numbers = registers(matrix, window.row + row, window.column + 4 * word, 4)
            place = place_of(row, word, window.columns // 4, VNNI_ROWS)
            rows.words[place] = to_words(numbers, factor, zero)


@vectorized
def multiply(rows: Any, inputs: Value, layer: Any, outputs: Memory, window: Any) -> None:
    for first, output in tiles(window, VNNI_ROWS):
        totals = [layer.offsets[output + lane] for lane in (0, LANES)]
        sums = [
            [Variable(rows.offsets.one(first + row) * total) for total in totals]
            for row in range(VNNI_ROWS)
        ]
        add_with_vnni(sums, rows, first, layer.panels, output, inputs // 4, 8)
        store_tile(scaled(sums, rows, first), layer, first, output, outputs, window)
