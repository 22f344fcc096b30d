"""Matrix products in fp32.

A *tile* of sums, a few rows by a few registers, stays in registers while the inputs go by. A
*panel* has the weights of one tile's outputs, in the order of reading.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Floats, Matrix
from searchlab.kernels import subroutine
from searchlab.kernels.simd import (
    LANES,
    Index,
    Memory,
    Value,
    Variable,
    floats,
    steps,
    vectorized,
)

ROWS = 3  # A matrix has a multiple of so many. A tile has twice as many, unless it is the last.
PANEL = 64 if LANES == 16 else 16  # outputs; AVX-512 also has twice as many registers
_STREAMS = 4  # Memory delivers more from several places at once than from one.
_UNROLLED = 4


class Linear(NamedTuple):
    panels: Matrix[Floats]  # (panel, input and output)
    bias: Floats


def to_panels(weights: Floats) -> Floats:
    """`weights` is (outputs, inputs)."""
    return np.ascontiguousarray(weights.reshape(-1, PANEL, weights.shape[1]).transpose(0, 2, 1))


@vectorized
def apply_linear(inputs: Memory, layer: Any, outputs: Memory) -> None:
    """While the tiles read one panel, each asks the memory for its share of the next."""
    rows, depth = inputs.shape
    tiles = (rows + ROWS) // (2 * ROWS)
    pace = (tiles + (PANEL - 1)) // tiles  # floats that a tile asks for with each input
    for panel in steps(0, layer.panels.shape[0]):
        weights, column = layer.panels.after((panel, 0)), panel * PANEL
        parts = range(0, PANEL, PANEL // _STREAMS)
        streams = [layer.panels.after((panel + 1, depth * part)) for part in parts]
        for first, height in _tiles(rows):
            sources = [inputs.after((first + row, 0)) for row in range(height)]
            sums = _new_tile(height, PANEL)
            for start in steps(0, depth, _UNROLLED):
                asked = (first // (2 * ROWS) * depth + start) * pace // _STREAMS
                for stream in streams:
                    stream.prefetch(asked)
                for step in range(_UNROLLED):
                    _add_products(sums, sources, start + step, weights, (start + step) * PANEL)
            _store(sums, outputs, first, column, layer.bias.__getitem__)


@vectorized
def multiply(left: Memory, right: Memory, shape: Any, outputs: Memory) -> None:
    """For small matrices, which are in the cache. `shape` is a `Product`."""
    for column in steps(0, shape.columns, 2 * LANES):
        for first, height in _tiles(left.shape[0]):
            sources = [left.after((first + row, shape.left)) for row in range(height)]
            sums = _new_tile(height, 2 * LANES)
            for step in steps(0, shape.depth):
                _add_products(
                    sums, sources, step, right, step * right.shape[1] + shape.right + column
                )
            _store(sums, outputs, first, shape.output + column, lambda _: floats(0))


class Product(NamedTuple):
    depth: int  # the length of each sum
    columns: int  # of the result
    left: int  # the column at which each matrix's part begins
    right: int
    output: int


@subroutine
def _tiles(rows: Value) -> Iterator[tuple[Value, int]]:
    """The first row and the height of each."""
    in_pairs = rows - rows % (2 * ROWS)
    for first in steps(0, in_pairs, 2 * ROWS):
        yield first, 2 * ROWS
    for first in steps(in_pairs, rows, ROWS):
        yield first, ROWS


@subroutine
def _new_tile(height: int, columns: int) -> list[list[Variable]]:
    return [[Variable(floats(0)) for _ in range(0, columns, LANES)] for _ in range(height)]


@subroutine
def _add_products(
    sums: list[list[Variable]], sources: list[Memory], step: Value, weights: Memory, place: Value
) -> None:
    registers = [weights[place + LANES * register] for register in range(len(sums[0]))]
    for source, row_sums in zip(sources, sums, strict=True):
        spread = source.one(step)
        for total, register in zip(row_sums, registers, strict=True):
            total.value = (total.value + spread * register).pinned()


@subroutine
def _store(
    sums: list[list[Variable]],
    outputs: Memory,
    first: Value,
    column: Value,
    bias: Callable[[Index], Value],
) -> None:
    for row, row_sums in enumerate(sums):
        for register, total in enumerate(row_sums):
            place = column + LANES * register
            outputs[first + row, place] = total.value + bias(place)
