"""Products in int16, which leave about eleven bits to a number, more than bf16's eight.

Every row of both matrices is scaled to one Euclidean length, so by Cauchy-Schwarz no sum overflows.

Where a CPU has more units that add than that multiply, we use Winograd's inner product (1968),
which in integers is exact: ax + by = (a + y)(b + x) - ab - xy. The sums of ab and of xy each depend
on one matrix alone, and are its `offsets`.
"""

from functools import partial, reduce
from itertools import product
from operator import add
from typing import Any

from searchlab.arrays import Floats, Matrix, Out
from searchlab.encoders.integer_kernels.tiles import (
    COLUMNS,
    PARTS,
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
    IS_AMD,
    LANES,
    Memory,
    Value,
    Variable,
    add_dot_shorts,
    add_shorts,
    dot_shorts,
    floats,
    integers,
    simd_kernel,
    steps,
    vectorized,
)

_ROWS = VNNI_ROWS if HAS_VNNI else 4
# With VNNI, two of AMD's four units only add, and all are busy if two rows in three use Winograd's.
_VNNI_WINOGRAD_ROWS = (0, 1, 3, 4) if IS_AMD and LANES == 16 else ()
_WINOGRAD_ROWS = _VNNI_WINOGRAD_ROWS if HAS_VNNI else tuple(range(_ROWS))
_LENGTH = 46000  # Its square is under 2**31, with room for rounding.
_LARGEST = 16383  # Two such numbers can be added in 16 bits.
# It names packed weights on disk, so it must differ wherever `pack` does.
LAYOUT = f"int16-{LANES}-{'winograd' if _WINOGRAD_ROWS else 'plain'}"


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
            if _WINOGRAD_ROWS:
                offsets.value = add_dot_shorts(offsets.value, register, register.swapped(1))
        rows.offsets.set_one(row, 0 - offsets.value.folded(add, first=2))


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
        sums = zeros(_ROWS)
        for row in _WINOGRAD_ROWS:
            for total, part in zip(sums[row], PARTS, strict=True):
                total.value = rows.offsets.one(first + row) + layer.offsets[output + part]
        for words, weights in operands(rows, first, layer.panels, output, inputs // 2, _ROWS):
            if _WINOGRAD_ROWS:
                _add_by_pairs(sums, words, weights)
            else:
                add_register(sums, words, weights, partial(add_dots, 16))
        store_tile(scaled(sums, rows, first), layer, first, output, with_gelu, outputs)


@subroutine
def _add_by_pairs(sums: Tile, inputs: Memory, weights: Memory) -> None:
    """Two words of each row meet two registers of outputs at a time. More would not fit."""
    for word, part in product(range(0, LANES, 2), range(0, len(PARTS), 2)):
        xs, ys = (
            [weights[at * COLUMNS + start] for start in PARTS[part : part + 2]]
            for at in (word, word + 1)
        )
        own = inputs.after(0) if part else inputs  # Or LLVM would keep the words on the stack.
        for row, row_sums in enumerate(sums):
            a, b = own.one(row * LANES + word), own.one(row * LANES + word + 1)
            add_words = _add_by_winograd if row in _WINOGRAD_ROWS else _add_plainly
            add_words(row_sums[part : part + 2], a, b, xs, ys)


@subroutine
def _add_plainly(
    totals: list[Variable], a: Value, b: Value, xs: list[Value], ys: list[Value]
) -> None:
    for spread, weights in ((a, xs), (b, ys)):
        for total, weight in zip(totals, weights, strict=True):
            total.value = add_dot_shorts(total.value, spread, weight).pinned()


@subroutine
def _add_by_winograd(
    totals: list[Variable], a: Value, b: Value, xs: list[Value], ys: list[Value]
) -> None:
    lefts = [add_shorts(a, y).pinned() for y in ys]
    rights = [add_shorts(b, x).pinned() for x in xs]
    if HAS_VNNI:
        sums = map(add_dot_shorts, [total.value for total in totals], lefts, rights)
    else:
        products = [dots.pinned() for dots in map(dot_shorts, lefts, rights)]
        sums = map(add, [total.value for total in totals], products)
    for total, value in zip(totals, sums, strict=True):
        total.value = value.pinned()
