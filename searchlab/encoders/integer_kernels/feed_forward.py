"""All that a block does after attention. A band of rows goes through it and stays in the cache."""

from typing import NamedTuple

from searchlab.arrays import Floats, Matrix, Out
from searchlab.encoders.integer_kernels.activations import Norm, normalize
from searchlab.encoders.integer_kernels.linear import multiply, quantize
from searchlab.encoders.integer_kernels.scratch import PerThread
from searchlab.encoders.integer_kernels.tiles import BAND, Linear, Rows, empty, new_rows
from searchlab.kernels.simd import LANES, Memory, simd_kernel, steps, vectorized


class FeedForward(NamedTuple):
    bits: int
    output: Linear  # attention's
    norm: Norm
    expand: Linear
    is_gated: bool
    gate: Linear  # unused if not
    contract: Linear
    norm_first: bool  # Then `norm` leaves the residual stream alone, and `last_norm` is unused.
    last_norm: Norm


class _Scratch(NamedTuple):
    rows: Rows
    narrow: Matrix[Floats]
    hidden: Matrix[Floats]
    gates: Matrix[Floats]


@PerThread
def _scratch(width: int, hidden: int, bits: int) -> _Scratch:
    rows = new_rows(BAND, max(width, hidden), bits)
    return _Scratch(rows, empty((BAND, width)), empty((BAND, hidden)), empty((BAND, hidden)))


def finish_block(mixed: Floats, residuals: Floats, layers: FeedForward) -> None:
    """Attention's results become the block's, in place."""
    room = _scratch(mixed.shape[1], len(layers.expand.bias), layers.bits)
    _finish_block(mixed, residuals, layers, room)


@simd_kernel
def _finish_block(
    mixed: Out[Matrix[Floats]], residuals: Matrix[Floats], layers: FeedForward, room: Out[_Scratch]
) -> None:
    bits, rows, width = layers.bits, room.rows, mixed.shape[1]
    for first in range(0, len(mixed), BAND):
        states = mixed[first : first + BAND]
        count = len(states)
        narrow, hidden, gates = room.narrow[:count], room.hidden[:count], room.gates[:count]
        quantize(states, bits, rows)
        multiply(rows, width, layers.output, bits, False, states)
        add_to(states, residuals[first:])
        inputs = narrow if layers.norm_first else states
        normalize(states, layers.norm, inputs)
        quantize(inputs, bits, rows)
        multiply(rows, width, layers.expand, bits, True, hidden)
        if layers.is_gated:
            multiply(rows, width, layers.gate, bits, False, gates)
            _scale(hidden, gates)
        quantize(hidden, bits, rows)
        multiply(rows, hidden.shape[1], layers.contract, bits, False, narrow)
        add_to(states, narrow)
        if not layers.norm_first:
            normalize(states, layers.last_norm, states)


@vectorized
def add_to(matrix: Memory, other: Memory) -> None:
    for place in steps(0, matrix.shape[0] * matrix.shape[1], LANES):
        matrix[place] += other[place]


@vectorized
def _scale(matrix: Memory, other: Memory) -> None:
    for place in steps(0, matrix.shape[0] * matrix.shape[1], LANES):
        matrix[place] *= other[place]
