"""A linear layer, in int16 or in this CPU's kind of int8."""

import numpy as np

from searchlab.arrays import Floats, Matrix, Out
from searchlab.encoders.integer_kernels import grouped_int8, int16, vnni_int8
from searchlab.encoders.integer_kernels.activations import gelu
from searchlab.encoders.integer_kernels.tiles import BAND, WIDE, Linear, Rows, Window, empty
from searchlab.kernels.simd import HAS_VNNI, simd_kernel

int8 = vnni_int8 if HAS_VNNI else grouped_int8
_INPUTS_AT_ONCE = {16: WIDE, 8: grouped_int8.GROUP}


class PackedLinear:
    def __init__(self, weights: Floats, bias: Floats, bits: int) -> None:
        """`weights` is (outputs, inputs)."""
        self._bits, self._product = bits, int16 if bits == 16 else int8
        self._outputs = len(bias)
        padded = _padded(weights, WIDE, _INPUTS_AT_ONCE[bits])
        self._layer = self._product.pack(padded)
        self._layer.bias[: len(bias)] = bias

    def __call__(self, states: Floats, with_gelu: bool = False) -> Floats:
        """states @ weights.T + bias"""
        states = _padded(states, 1, _INPUTS_AT_ONCE[self._bits])
        outputs = empty((len(states), len(self._layer.bias)))
        scratch = self._product.scratch(states.shape[1])
        _apply(states, self._layer, self._bits, with_gelu, scratch, outputs)
        return outputs[:, : self._outputs]


@simd_kernel
def _apply(
    states: Matrix[Floats],
    layer: Linear,
    bits: int,
    with_gelu: bool,
    rows: Out[Rows],
    outputs: Out[Matrix[Floats]],
) -> None:
    inputs = states.shape[1]
    for first in range(0, len(states), BAND):
        count = min(BAND, len(states) - first)
        source, target = Window(first, count, 0, inputs), Window(first, count, 0, outputs.shape[1])
        if bits == 16:
            int16.quantize(states, source, rows)
            int16.multiply(rows, inputs, layer, outputs, target)
        else:
            int8.quantize(states, source, rows)
            int8.multiply(rows, inputs, layer, outputs, target)
        if with_gelu:
            gelu(outputs, target)


def _padded(matrix: Floats, rows: int, columns: int) -> Floats:
    """To multiples of these, with zeros. Published models need none."""
    more = -matrix.shape[0] % rows, -matrix.shape[1] % columns
    return (
        np.pad(matrix, [(0, size) for size in more]) if any(more) else np.ascontiguousarray(matrix)
    )
