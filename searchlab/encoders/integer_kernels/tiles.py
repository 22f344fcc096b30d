"""What all the integer products share: their operands' layout, and the tile.

A *word* is 32 bits that hold two int16 or four bytes. A *tile* of sums, some input rows by two
registers of outputs, stays in registers while their words go by. A *panel* has the weights of one
tile's outputs, in the order of reading. A *band* of rows stays in the cache while the panels go by.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Array, Floats, Ints, Matrix
from searchlab.kernels import subroutine
from searchlab.kernels.simd import LANES, Index, Memory, Value, Variable, add_dot, steps

COLUMNS = 2 * LANES  # of a tile
VNNI_ROWS = 12 if LANES == 16 else 6  # AVX-512 also has twice as many registers.
BAND = 48
WIDE = 32  # floats that go through a long formula side by side
# Adding this to a smaller float rounds it, and leaves the integer in the sum's low bits.
ROUNDER = 1.5 * 2**23
TINY = 1e-30  # A row of zeros needs a scale too.
_CACHE_LINE = 64

Tile = list[list[Variable]]  # by row, and then by register


class Rows(NamedTuple):
    """A band of inputs, in integers."""

    words: Ints  # (tile, register of words, row of the tile, lane): the order of reading
    scales: Matrix[Floats]  # the factors that restore a row, or each group of its inputs
    offsets: Ints


class Linear(NamedTuple):
    """A layer's weights. Each kind of product says how `offsets` correct its sums."""

    panels: Matrix[Ints]  # (panel, word of inputs and output)
    scales: Floats
    offsets: Ints
    bias: Floats


class Window(NamedTuple):
    """A part of a matrix."""

    row: int
    rows: int
    column: int
    columns: int


def empty(shape: tuple[int, ...], kind: type[Any] = np.float32) -> Array:
    """Of 32-bit numbers. NumPy's own arrays would make registers straddle cache lines."""
    room = np.empty(prod(shape) + _CACHE_LINE // 4, kind)
    first = -room.ctypes.data % _CACHE_LINE // 4
    return room[first : first + prod(shape)].reshape(shape)


def new_rows(words: int, groups: int = 1) -> Rows:
    scales = np.zeros((BAND, groups), np.float32)
    return Rows(empty((BAND * words,), np.int32), scales, np.zeros(BAND, np.int32))


def new_linear(outputs: int, words: int) -> Linear:
    scales, bias = np.zeros((2, outputs), np.float32)
    panels = empty((outputs // COLUMNS, words * COLUMNS), np.int32)
    return Linear(panels, scales, np.zeros(outputs, np.int32), bias)


@subroutine
def to_words(numbers: Sequence[Value], factor: Value, zero: Value | float = ROUNDER) -> Value:
    """Scale and round two or four registers of floats. A word has one lane of each."""
    bits = 32 // len(numbers)
    words: Value = (numbers[0] * factor + zero).bits() & 2**bits - 1
    for place in range(1, len(numbers)):
        words |= ((numbers[place] * factor + zero).bits() & 2**bits - 1) << bits * place
    return words


@subroutine
def registers(matrix: Memory, row: Index, column: Index, count: int) -> list[Value]:
    return [matrix[row, column + LANES * place] for place in range(count)]


@subroutine
def place_of(row: Any, word: Any, words: Any, tile_rows: int) -> Any:
    """Where `Rows.words` has the register that starts at this word, in rows of so many words."""
    return row // tile_rows * tile_rows * words + word * tile_rows + row % tile_rows * LANES


@subroutine
def add_register(
    sums: Tile,
    inputs: Memory,
    weights: Memory,
    add_products: Callable[[list[Value], Value, list[Value]], Iterable[Value]],
) -> None:
    """Go through one register of each row's words."""
    for word in range(LANES):
        both = [weights[word * COLUMNS + lane] for lane in (0, LANES)]
        for row, row_sums in enumerate(sums):
            spread = inputs.one(row * LANES + word)
            totals = add_products([total.value for total in row_sums], spread, both)
            for total, value in zip(row_sums, totals, strict=True):
                total.value = value.pinned()


@subroutine
def prefetch_share(ahead: Memory, count: int, first: Value, tile_rows: int) -> None:
    """While a band's tiles read so many words of a panel, each asks for a share of the next's."""
    line = _CACHE_LINE // 4
    share = -(-count * tile_rows // (BAND * line)) * line
    for offset in range(0, share, line):
        ahead.prefetch(first // tile_rows * share + offset)


@subroutine
def add_with_vnni(
    sums: Tile, rows: Any, first: Value, panels: Memory, output: Value, words: Value, bits: int
) -> None:
    for word in steps(0, words, LANES):
        weights, ahead = (panels.after((output // COLUMNS + n, word * COLUMNS)) for n in (0, 1))
        prefetch_share(ahead, LANES * COLUMNS, first, len(sums))
        inputs = rows.words.after(first * words + word * len(sums))
        add_register(sums, inputs, weights, partial(_add_dots, bits))


@subroutine
def _add_dots(bits: int, totals: list[Value], inputs: Value, weights: list[Value]) -> list[Value]:
    return [
        add_dot(total, inputs, weight, bits) for total, weight in zip(totals, weights, strict=True)
    ]


@subroutine
def tiles(window: Any, tile_rows: int) -> Iterator[tuple[Value, Value]]:
    """The first row and the first output of each, panel by panel."""
    for output in steps(0, window.columns, COLUMNS):
        for first in steps(0, window.rows, tile_rows):
            yield first, output


@subroutine
def scaled(sums: Tile, rows: Any, first: Value) -> list[list[Value]]:
    return [
        [total.value.to_floats() * rows.scales.one((first + row, 0)) for total in row_sums]
        for row, row_sums in enumerate(sums)
    ]


@subroutine
def store_tile(
    sums: list[list[Value]], layer: Any, first: Value, output: Value, outputs: Memory, window: Any
) -> None:
    """Rows past the window's end land on its last row, which is written after them."""
    scales, bias = (
        [array[output + lane] for lane in (0, LANES)] for array in (layer.scales, layer.bias)
    )
    for row in reversed(range(len(sums))):
        target = window.row + (first + row).at_most(window.rows - 1)
        for half, total in enumerate(sums[row]):
            column = window.column + output + half * LANES
            outputs[target, column] = total * scales[half] + bias[half]
