"""Linear layers in 16-bit integers, for x86 CPUs that have AVX2 and no bf16.

AVX2 multiplies sixteen such integers in the time of eight floats. Every input row and weight row
is scaled to one Euclidean length, so by Cauchy-Schwarz no sum overflows 32 bits. That leaves about
eleven bits to a number, more than bf16's eight, and needs no calibration.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor, nn

from searchlab.arrays import Floats, Ints
from searchlab.jit import kernel, summation

_LENGTH = 32000.0
# A tile of sums: 4 input rows by 2 registers of 8 outputs, which stays in AVX2's 16 registers.
_ROWS, _REGISTERS, _LANES = 4, 2, 8
_COLUMNS = _REGISTERS * _LANES
# This many tiles of input rows stay in the CPU's cache while all the weights pass by.
_BAND = 16

_SHORTS = ir.VectorType(ir.IntType(16), 2 * _LANES)
_INTS = ir.VectorType(ir.IntType(32), _LANES)
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)


def use_int16_products(module: nn.Module) -> None:
    """Replace each linear layer whose shape fills whole tiles."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear) and not (
            layer.in_features % 2 or layer.out_features % _COLUMNS
        ):
            module.set_submodule(name, Int16Linear(layer))


class Int16Linear(nn.Module):
    """For inference on the CPU."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        pairs, self.scales = _quantize(layer.weight.detach().numpy())
        # (panel, pair of inputs, output): a tile reads its weights in order. torch aligns them.
        panels = torch.from_numpy(pairs).view(-1, _COLUMNS, pairs.shape[1]).transpose(1, 2)
        self.panels = panels.contiguous().numpy()
        self.bias = layer.bias.detach().numpy()

    def forward(self, states: Tensor) -> Tensor:
        rows = states.flatten(0, -2).contiguous().numpy()
        pairs, scales = _quantize(rows)
        outputs = torch.empty(len(pairs), len(self.bias))
        _multiply(pairs, scales, self.panels, self.scales, self.bias, outputs.numpy())
        return outputs[: len(rows)].view(*states.shape[:-1], -1)


@kernel
def _quantize(rows: Floats) -> tuple[Ints, Floats]:
    """Pairs of int16, in rows padded to whole tiles; and the factor that restores each row."""
    padded = -(-len(rows) // _ROWS) * _ROWS
    integers = np.empty((padded, rows.shape[1]), np.int16)
    integers[len(rows) :] = 0
    scales = np.zeros(padded, np.float32)
    for row in range(len(rows)):
        scales[row] = np.sqrt(_squared_length(rows[row])) / _LENGTH
        factor = np.float32(1) / scales[row]
        for column in range(rows.shape[1]):
            integers[row, column] = np.int32(np.rint(rows[row, column] * factor))
    return integers.view(np.int32), scales


@summation
def _squared_length(row: Floats) -> np.float32:
    total = np.float32(1e-30)
    for place in range(len(row)):
        total += row[place] * row[place]
    return total


@kernel
def _multiply(
    pairs: Ints, scales: Floats, panels: Ints, weight_scales: Floats, bias: Floats, outputs: Floats
) -> None:
    for band in range(0, len(pairs), _BAND * _ROWS):
        for panel in range(len(panels)):
            for row in range(band, min(band + _BAND * _ROWS, len(pairs)), _ROWS):
                _multiply_tile(pairs, scales, panels, weight_scales, bias, outputs, row, panel)


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_tile(
    _: Any,
    pairs: Any,
    scales: Any,
    panels: Any,
    weight_scales: Any,
    bias: Any,
    outputs: Any,
    row: Any,
    panel: Any,
) -> Any:
    """One tile of the product. numba cannot name the instruction, so this is written in LLVM."""
    return types.void(pairs, scales, panels, weight_scales, bias, outputs, row, panel), _emit_tile


def _emit_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    pairs, scales, panels, weight_scales, bias, outputs = (
        (kind, context.make_array(kind)(context, builder, value))
        for kind, value in zip(signature.args[:6], arguments[:6], strict=True)
    )
    first_row, panel = arguments[6:]
    number = first_row.type
    rows = [builder.add(first_row, number(row)) for row in range(_ROWS)]
    lanes = [number(register * _LANES) for register in range(_REGISTERS)]

    def address(array: Any, *indices: Any) -> Any:
        return cgutils.get_item_pointer(context, builder, *array, indices)

    def load(vector: Any, array: Any, *indices: Any) -> Any:
        return builder.load(builder.bitcast(address(array, *indices), vector.as_pointer()), align=4)

    def broadcast(vector: Any, array: Any, *indices: Any) -> Any:
        value = builder.load(address(array, *indices))
        single = builder.insert_element(vector(None), value, number(0))
        return builder.shuffle_vector(single, single, _INTS(None))

    # VPMADDWD multiplies sixteen int16 by sixteen, and adds neighbours into eight int32.
    multiply_pairs = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_INTS, [_SHORTS, _SHORTS]), "llvm.x86.avx2.pmadd.wd"
    )
    sums = [[cgutils.alloca_once_value(builder, _INTS(None)) for _ in lanes] for _ in rows]
    with cgutils.for_range(builder, builder.extract_value(pairs[1].shape, 1)) as pair:
        weights = [load(_SHORTS, panels, panel, pair.index, lane) for lane in lanes]
        for row, row_sums in zip(rows, sums, strict=True):
            inputs = builder.bitcast(broadcast(_INTS, pairs, row, pair.index), _SHORTS)
            for weight, total in zip(weights, row_sums, strict=True):
                product = builder.call(multiply_pairs, [inputs, weight])
                builder.store(builder.add(builder.load(total), product), total)

    for row, row_sums in zip(rows, sums, strict=True):
        for lane, total in zip(lanes, row_sums, strict=True):
            column = builder.add(builder.mul(panel, number(_COLUMNS)), lane)
            scale = builder.fmul(
                broadcast(_FLOATS, scales, row), load(_FLOATS, weight_scales, column)
            )
            scaled = builder.fmul(builder.sitofp(builder.load(total), _FLOATS), scale)
            target = builder.bitcast(address(outputs, row, column), _FLOATS.as_pointer())
            builder.store(builder.fadd(scaled, load(_FLOATS, bias, column)), target, align=4)
