"""Products in int16, which leave about eleven bits to a number, more than bf16's eight.

Every row of both matrices is scaled to one Euclidean length, so by Cauchy-Schwarz no sum overflows.

Without VNNI, a CPU has more units that add than that multiply. So there we use Winograd's inner
product (1968), which in integers is exact: ax + by = (a + y)(b + x) - ab - xy. The sums of ab and
of xy each depend on one matrix alone, and are its `offsets`.
"""

from functools import reduce
from operator import add
from typing import Any

from searchlab.arrays import Floats, Matrix, Out
from searchlab.encoders.integer_kernels.tiles import (
    COLUMNS,
    TINY,
    VNNI_ROWS,
    WIDE,
    Linear,
    Rows,
    Tile,
    Window,
    add_with_vnni,
    new_linear,
    new_rows,
    place_of,
    prefetch_share,
    registers,
    scaled,
    store_tile,
    tiles,
    to_words,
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
    pack_rows(weights, Window(0, outputs, 0, inputs), scratch(inputs), layer)
    return layer


def scratch(inputs: int) -> Rows:
    return new_rows(inputs // 2)


@simd_kernel
def pack_rows(weights: Matrix[Floats], window: Window, rows: Out[Rows], layer: Out[Linear]) -> None:
    """Each row of the window has one output's weights."""
    words = window.columns // 2
    for first in range(0, window.rows, COLUMNS):
        count = min(COLUMNS, window.rows - first)
        quantize(weights, Window(window.row + first, count, window.column, window.columns), rows)
        panel = layer.panels[first // COLUMNS]
        for place in range(count):
            layer.scales[first + place] = rows.scales[place, 0]
            layer.offsets[first + place] = rows.offsets[place]
            for word in range(0, words, LANES):
                register = rows.words[place_of(place, word, words, _ROWS) :]
                target = panel[word * COLUMNS + place :]
                for lane in range(LANES):
                    target[lane * COLUMNS] = register[lane]


@vectorized
def pack_columns(weights: Memory, window: Any, layer: Any) -> None:
    """Each column has one output's weights. The last row is repeated up to a multiple of `WIDE`."""
    last = window.row + window.rows - 1
    for output in steps(0, window.columns, LANES):
        column = window.column + output
        squares, largest = Variable(floats(0)), Variable(floats(0))
        for row in steps(window.row, last + 1):
            _measure([weights[row, column]], squares, largest)
        layer.scales[output] = scale = scale_for(squares.value, largest.value)
        factor, offsets = 1 / scale, Variable(integers(0))
        panel, lane = output // COLUMNS, output % COLUMNS
        for first in steps(0, (window.rows + WIDE - 1) // WIDE * WIDE, 2 * LANES):
            for place in steps(0, LANES, 2):
                pair = []
                for word in (place, place + 1):
                    two = [
                        (window.row + first + word + apart).at_most(last) for apart in (0, LANES)
                    ]
                    pair.append(to_words([weights[row, column] for row in two], factor))
                    layer.panels[panel, (first // 2 + word) * COLUMNS + lane] = pair[-1]
                if not HAS_VNNI:
                    offsets.value -= dot_shorts(*pair)
        layer.offsets[output] = offsets.value


@vectorized
def quantize(matrix: Memory, window: Any, rows: Any) -> None:
    for row in steps(0, window.rows):
        squares, largest = Variable(floats(0)), Variable(floats(0))
        for column in steps(window.column, window.column + window.columns, 2 * LANES):
            _measure(registers(matrix, window.row + row, column, 2), squares, largest)
        scale = scale_for(squares.value.folded(add), largest.value.folded(Value.at_least))
        rows.scales.set_one((row, 0), scale)
        store_row(matrix, window, row, scale, rows)


@subroutine
def _measure(numbers: list[Value], squares: Variable, largest: Variable) -> None:
    squared = [number * number for number in numbers]
    squares.value += reduce(add, squared)
    largest.value = largest.value.at_least(reduce(Value.at_least, squared))


@subroutine
def scale_for(squares: Value, largest_square: Value) -> Value:
    by_length: Value = squares * _LENGTH**-2
    return by_length.at_least(largest_square * _LARGEST**-2).at_least(TINY).sqrt()


@subroutine
def store_row(matrix: Memory, window: Any, row: Value, scale: Value, rows: Any) -> None:
    factor, offsets = 1 / scale, Variable(integers(0))
    for word in steps(0, window.columns // 2, LANES):
        numbers = registers(matrix, window.row + row, window.column + 2 * word, 2)
        words = to_words(numbers, factor)
        rows.words[place_of(row, word, window.columns // 2, _ROWS)] = words
        if not HAS_VNNI:
            offsets.value -= dot_shorts(words, words.swapped(1))
    rows.offsets.set_one(row, offsets.value.folded(add, first=2))


@vectorized
def multiply(rows: Any, inputs: Value, layer: Any, outputs: Memory, window: Any) -> None:
    """rows @ weights.T + bias goes to this window of the outputs."""
    for first, output in tiles(window, _ROWS):
        add_all = _sum_with_vnni if HAS_VNNI else _sum_by_winograd
        sums = add_all(rows, first, layer, output, inputs // 2)
        store_tile(scaled(sums, rows, first), layer, first, output, outputs, window)


@subroutine
def _sum_with_vnni(rows: Any, first: Value, layer: Any, output: Value, words: Value) -> Tile:
    sums = [[Variable(integers(0)) for _ in range(2)] for _ in range(_ROWS)]
    add_with_vnni(sums, rows, first, layer.panels, output, words, 16)
    return sums


@subroutine
def _sum_by_winograd(rows: Any, first: Value, layer: Any, output: Value, words: Value) -> Tile:
    sums = [
        [Variable(rows.offsets.one(first + row) + layer.offsets[output + n]) for n in (0, LANES)]
        for row in range(_ROWS)
    ]
    for word in steps(0, words, LANES):
        weights, ahead = (
            layer.panels.after((output // COLUMNS + n, word * COLUMNS)) for n in (0, 1)
        )
        prefetch_share(ahead, LANES * COLUMNS, first, _ROWS)
        inputs = rows.words.after(first * words + word * _ROWS)
        for lane in range(0, LANES, 2):
            xs, ys = ([weights[at * COLUMNS + n] for n in (0, LANES)] for at in (lane, lane + 1))
            for row, row_sums in enumerate(sums):
                a, b = inputs.one(row * LANES + lane), inputs.one(row * LANES + lane + 1)
                lefts = [add_shorts(a, y).pinned() for y in ys]
                rights = [add_shorts(b, x).pinned() for x in xs]
                products = [product.pinned() for product in map(dot_shorts, lefts, rights)]
                for total, product in zip(row_sums, products, strict=True):
                    total.value = (total.value + product).pinned()
    return sums
