"""Products in int16, which leave about eleven bits to a number, more than bf16's eight.

Every row of both matrices is scaled to one Euclidean length, so by Cauchy-Schwarz no sum overflows.

Without VNNI, a CPU has more units that add than that multiply. So there we use Winograd's inner
product (1968), which in integers is exact: ax + by = (a + y)(b + x) - ab - xy. The sums of ab and
of xy each depend on one matrix alone, and are its `offsets`.
"""

from functools import partial, reduce
from operator import add
from typing import Any

from searchlab.arrays import Floats, Matrix, Out
from searchlab.encoders.integer_kernels.tiles import (
    COLUMNS,
    TINY,
    VNNI_ROWS,
    Linear,
    Rows,
    Tile,
    add_dots,
    add_register,
    new_linear,
    new_rows,
    operands,
    place_of,
    registers,
    scaled,
    store_tile,
    tiles,
    to_words,
    zeros,
)
from searchlab.kernels import subroutine
from searchlab.kernels.simd import (
    HAS_VNNI,
    LANES,
    Memory,
    Value,
    Variable,
    add_shorts,
    dot_shorts,
    floats,
    integers,
    simd_kernel,
    steps,
    vectorized,
)

_ROWS = VNNI_ROWS if HAS_VNNI else 4
_LENGTH = 46000  # Its square is under 2**31, with room for rounding.
_LARGEST = 16383  # Two such numbers can be added in 16 bits.


def pack(weights: Floats) -> Linear:
    outputs, inputs = weights.shape
    layer = new_linear(outputs, inputs // 2)
    _pack(weights, new_rows(COLUMNS, inputs, 16), layer)
    return layer


@simd_kernel
def _pack(weights: Matrix[Floats], rows: Out[Rows], layer: Out[Linear]) -> None:
    words = weights.shape[1] // 2
    for first in range(0, len(weights), COLUMNS):
        quantize(weights[first : first + COLUMNS], rows)
        panel = layer.panels[first // COLUMNS]
        for place in range(COLUMNS):
            layer.scales[first + place] = rows.scales[place, 0]
            layer.offsets[first + place] = rows.offsets[place]
            for word in range(0, words, LANES):
                register = rows.words[place_of(place, word, words, _ROWS) :]
                target = panel[word * COLUMNS + place :]
                for lane in range(LANES):
                    target[lane * COLUMNS] = register[lane]


@vectorized
def quantize(matrix: Memory, rows: Any) -> None:
    words = matrix.shape[1] // 2
    for row in steps(0, matrix.shape[0]):
        scale = _scale(matrix, row)
        rows.scales.set_one((row, 0), scale)
        factors, offsets = [1 / scale] * 2, Variable(integers(0))
        for word in steps(0, words, LANES):
            register = to_words(registers(matrix, row, 2 * word, 2), factors)
            rows.words[place_of(row, word, words, _ROWS)] = register
            if not HAS_VNNI:
                offsets.value -= dot_shorts(register, register.swapped(1))
        rows.offsets.set_one(row, offsets.value.folded(add, first=2))


@subroutine
def _scale(matrix: Memory, row: Value) -> Value:
    squares, largest = Variable(floats(0)), Variable(floats(0))
    for column in steps(0, matrix.shape[1], 4 * LANES):
        squared = [number * number for number in registers(matrix, row, column, 4)]
        squares.value += reduce(add, squared)
        largest.value = largest.value.at_least(reduce(Value.at_least, squared))
    by_length: Value = squares.value.folded(add) * _LENGTH**-2
    by_largest = largest.value.folded(Value.at_least) * _LARGEST**-2
    return by_length.at_least(by_largest).at_least(TINY).sqrt()


@vectorized
def multiply(rows: Any, inputs: Value, layer: Any, with_gelu: Value, outputs: Memory) -> None:
    for first, output in tiles(outputs, _ROWS):
        sums = zeros(_ROWS) if HAS_VNNI else _offsets(rows, first, layer, output)
        for words, weights in operands(rows, first, layer.panels, output, inputs // 2, _ROWS):
            if HAS_VNNI:
                add_register(sums, words, weights, partial(add_dots, 16))
            else:
                _add_by_winograd(sums, words, weights)
        store_tile(scaled(sums, rows, first), layer, first, output, with_gelu, outputs)


@subroutine
def _offsets(rows: Any, first: Value, layer: Any, output: Value) -> Tile:
    return [
        [Variable(rows.offsets.one(first + row) + layer.offsets[output + n]) for n in (0, LANES)]
        for row in range(_ROWS)
    ]


@subroutine
def _add_by_winograd(sums: Tile, inputs: Memory, weights: Memory) -> None:
    for lane in range(0, LANES, 2):
        xs, ys = ([weights[at * COLUMNS + n] for n in (0, LANES)] for at in (lane, lane + 1))
        for row, row_sums in enumerate(sums):
            a, b = inputs.one(row * LANES + lane), inputs.one(row * LANES + lane + 1)
            lefts = [add_shorts(a, y).pinned() for y in ys]
            rights = [add_shorts(b, x).pinned() for x in xs]
            products = [product.pinned() for product in map(dot_shorts, lefts, rights)]
            for total, product in zip(row_sums, products, strict=True):
                total.value = (total.value + product).pinned()
