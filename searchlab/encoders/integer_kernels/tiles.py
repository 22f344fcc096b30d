"""What all the integer products share: their operands' layout, and the tile.

A *word* is 32 bits that hold two int16 or four bytes. A *tile* of sums, some input rows by some
registers of outputs, stays in registers while their words go by. A *panel* has the weights of one
tile's outputs, in the order of reading. A *band* of rows stays in the cache while the panels go by.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain
from math import prod
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Array, Floats, Ints, Matrix
from searchlab.encoders.integer_kernels.activations import ROUNDER, gelu
from searchlab.kernels import subroutine
from searchlab.kernels.simd import (
    LANES,
    Index,
    Memory,
    Value,
    Variable,
    add_dot,
    integers,
    steps,
    when,
)

# AVX-512 has twice as many registers. With them, a wide tile needs fewer loads than a tall one.
COLUMNS = (4 if LANES == 16 else 2) * LANES  # of a tile
PARTS = tuple(range(0, COLUMNS, LANES))  # where its registers start
VNNI_ROWS = 6
BAND = 48
GROUP = 64  # inputs that are taken at once
TINY = 1e-30  # A row of zeros needs a scale too.
_CACHE_LINE = 64
_FETCHING_ROWS = BAND // 2  # Their tiles fetch all the next panel, since a query has no more rows.

Tile = list[list[Variable]]  # by row, and then by register


class Rows(NamedTuple):
    """Inputs, in integers."""

    words: Ints  # (tile, register of words, row of the tile, lane): the order of reading
    scales: Matrix[Floats]  # the factors that restore a row, or each group of its inputs
    offsets: Ints


class Linear(NamedTuple):
    """A layer's weights. Each kind of product says how `offsets` correct its sums."""

    panels: Matrix[Ints]  # (panel, word of inputs and output)
    scales: Floats
    offsets: Ints
    bias: Floats


def empty(shape: tuple[int, ...], kind: type[Any] = np.float32) -> Array:
    """Of 32-bit numbers. NumPy's own arrays would make registers straddle cache lines."""
    room = np.empty(prod(shape) + _CACHE_LINE // 4, kind)
    first = -room.ctypes.data % _CACHE_LINE // 4
    return room[first : first + prod(shape)].reshape(shape)


def new_rows(rows: int, inputs: int, bits: int) -> Rows:
    count = -(-rows // BAND) * BAND
    words = empty((count * inputs * bits // 32,), np.int32)
    return Rows(words, np.zeros((count, inputs // GROUP), np.float32), np.zeros(count, np.int32))


def new_linear(outputs: int, words: int) -> Linear:
    scales, bias = np.zeros((2, outputs), np.float32)
    panels = empty((outputs // COLUMNS, words * COLUMNS), np.int32)
    return Linear(panels, scales, np.zeros(outputs, np.int32), bias)


@subroutine
def to_words(
    numbers: Sequence[Value], factors: Sequence[Value], zero: Value | float = ROUNDER
) -> Value:
    """Scale and round two or four registers of floats. A word has one lane of each."""
    bits = 32 // len(numbers)
    rounded = [
        (number * factor + zero).bits() for number, factor in zip(numbers, factors, strict=True)
    ]
    parts: list[Value] = [(part & 2**bits - 1) << bits * at for at, part in enumerate(rounded)]
    return reduce(or_, parts)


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
        by_part = [weights[word * COLUMNS + part] for part in PARTS]
        for row, row_sums in enumerate(sums):
            spread = inputs.one(row * LANES + word)
            totals = add_products([total.value for total in row_sums], spread, by_part)
            for total, value in zip(row_sums, totals, strict=True):
                total.value = value.pinned()


@subroutine
def operands(
    rows: Any, first: Value, panels: Memory, output: Value, words: Value, tile_rows: int
) -> Iterator[tuple[Memory, Memory]]:
    """A loop over a tile's inputs and weights, a register of each row's words at a time."""
    for word in steps(0, words, LANES):
        weights = panel_part(panels, output, word * COLUMNS, LANES * COLUMNS, first, tile_rows)
        yield rows.words.after(first * words + word * tile_rows), weights


@subroutine
def panel_part(
    panels: Memory, output: Value, start: Value, count: int, first: Value, tile_rows: int
) -> Memory:
    """While a band's tiles read so many words of a panel, each asks for a share of the next's."""
    part, ahead = (panels.after((output // COLUMNS + n, start)) for n in (0, 1))
    line = _CACHE_LINE // 4
    share = -(-count * tile_rows // (_FETCHING_ROWS * line)) * line
    for offset in range(0, share, line):
        ahead.prefetch(first % _FETCHING_ROWS // tile_rows * share + offset)
    return part


@subroutine
def add_dots(bits: int, totals: list[Value], inputs: Value, weights: list[Value]) -> list[Value]:
    return [
        add_dot(total, inputs, weight, bits) for total, weight in zip(totals, weights, strict=True)
    ]


@subroutine
def tiles(outputs: Memory, tile_rows: int) -> Iterator[tuple[Value, Value]]:
    """The first row and the first output of each, band by band and panel by panel."""
    for band in steps(0, outputs.shape[0], BAND):
        for output in steps(0, outputs.shape[1], COLUMNS):
            for first in steps(band, (band + BAND).at_most(outputs.shape[0]), tile_rows):
                yield first, output


@subroutine
def zeros(tile_rows: int, parts: int = len(PARTS)) -> Tile:
    return [[Variable(integers(0)) for _ in range(parts)] for _ in range(tile_rows)]


@subroutine
def scaled(sums: Tile, rows: Any, first: Value) -> list[list[Value]]:
    return [
        [total.value.to_floats() * rows.scales.one((first + row, 0)) for total in row_sums]
        for row, row_sums in enumerate(sums)
    ]


@subroutine
def store_tile(
    sums: list[list[Value]],
    layer: Any,
    first: Value,
    output: Value,
    with_gelu: Value,
    outputs: Memory,
) -> None:
    """Rows past the outputs' end land on their last row, which is written after them."""
    scales, bias = (
        [array[output + part] for part in PARTS] for array in (layer.scales, layer.bias)
    )
    results = [
        [
            Variable(total * scale + shift)
            for total, scale, shift in zip(row, scales, bias, strict=True)
        ]
        for row in sums
    ]
    with when(with_gelu):
        for result in chain(*results):
            result.value = gelu(result.value)
    for row in reversed(range(len(sums))):
        target = (first + row).at_most(outputs.shape[0] - 1)
        for part, result in zip(PARTS, results[row], strict=True):
            outputs[target, output + part] = result.value
