"""A linear layer, in int16 or in this CPU's kind of int8."""

import numpy as np

from searchlab.arrays import Floats, Matrix, Out
from searchlab.encoders.integer_kernels import grouped_int8, int16, vnni_int8
from searchlab.encoders.integer_kernels.tiles import (
    BAND,
    COLUMNS,
    GROUP,
    Linear,
    Rows,
    empty,
    new_rows,
)
from searchlab.kernels import subroutine
from searchlab.kernels.simd import HAS_VNNI, simd_kernel

int8 = vnni_int8 if HAS_VNNI else grouped_int8


def pack(weights: Floats, bias: Floats, bits: int) -> Linear:
    """`weights` is (outputs, inputs)."""
    layer: Linear = (int16 if bits == 16 else int8).pack(_padded(weights, COLUMNS))
    layer.bias[: len(bias)] = bias
    return layer


def apply(states: Floats, layer: Linear, bits: int) -> Floats:
    """states @ weights.T + bias, and then some columns of padding."""
    states = _padded(states, 1)
    outputs = empty((len(states), len(layer.bias)))
    _apply(states, layer, bits, new_rows(BAND, states.shape[1], bits), outputs)
    return outputs


@simd_kernel
def _apply(
    states: Matrix[Floats], layer: Linear, bits: int, rows: Out[Rows], outputs: Out[Matrix[Floats]]
) -> None:
    for first in range(0, len(states), BAND):
        quantize(states[first : first + BAND], bits, rows)
        multiply(rows, states.shape[1], layer, bits, False, outputs[first : first + BAND])


@subroutine
def quantize(states: Floats, bits: int, rows: Rows) -> None:
    if bits == 16:
        int16.quantize(states, rows)
    else:
        int8.quantize(states, rows)


@subroutine
def multiply(
    rows: Rows, inputs: int, layer: Linear, bits: int, with_gelu: bool, outputs: Floats
) -> None:
    """rows @ weights.T + bias, for as many rows and columns as the outputs have."""
    if bits == 16:
        int16.multiply(rows, inputs, layer, with_gelu, outputs)
    else:
        int8.multiply(rows, inputs, layer, with_gelu, outputs)


def _padded(matrix: Floats, rows: int) -> Floats:
    """With zeros, to a multiple of so many rows and to whole groups. Published models need none."""
    more = -matrix.shape[0] % rows, -matrix.shape[1] % GROUP
    return (
        np.pad(matrix, [(0, size) for size in more]) if any(more) else np.ascontiguousarray(matrix)
    )
