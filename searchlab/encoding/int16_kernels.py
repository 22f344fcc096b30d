"""Matrix products in 16-bit integers, for x86 CPUs that have AVX2 and no bf16.

AVX2 multiplies sixteen such integers in the time of eight floats. Every row of both matrices is
scaled to one Euclidean length, so by Cauchy-Schwarz no sum overflows 32 bits. That leaves about
eleven bits to a number, more than bf16's eight, and needs no calibration.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from searchlab.arrays import Floats, Ints, Longs
from searchlab.jit import kernel, vectorized

_LENGTH = 32000.0
# A tile of sums: 4 input rows by 2 registers of 8 outputs, which stays in AVX2's 16 registers.
_ROWS, _REGISTERS, _LANES = 4, 2, 8
COLUMNS = _REGISTERS * _LANES
_CACHED_BYTES = 100_000  # of weights, which stay in the CPU's cache while all the inputs pass by
_BAND = 64  # queries whose attention weights exist at once

_SHORTS = ir.VectorType(ir.IntType(16), 2 * _LANES)
_INTS = ir.VectorType(ir.IntType(32), _LANES)
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)


@kernel
def pack(weights: Floats) -> tuple[Ints, Floats]:
    """Quantize (outputs, inputs) into (panel, pair of inputs, output), the order of reading."""
    pairs, scales = _quantize(weights, COLUMNS)
    panels = np.empty((len(pairs) // COLUMNS, pairs.shape[1], COLUMNS), np.int32)
    for output in range(len(pairs)):
        for pair in range(pairs.shape[1]):
            panels[output // COLUMNS, pair, output % COLUMNS] = pairs[output, pair]
    return panels, scales


@kernel
def linear(rows: Floats, panels: Ints, weight_scales: Floats, bias: Floats) -> Floats:
    """rows @ weights.T + bias, with as many columns as `pack` padded the outputs to."""
    pairs, scales = _quantize(rows, _ROWS)
    outputs = np.empty((len(pairs), len(weight_scales)), np.float32)
    at_once = max(1, _CACHED_BYTES // panels[0].nbytes)
    for first in range(0, len(panels), at_once):
        for row in range(0, len(pairs), _ROWS):
            for panel in range(first, min(first + at_once, len(panels))):
                _multiply_tile(pairs, scales, panels, weight_scales, bias, outputs, row, panel)
    return outputs[: len(rows)]


@kernel
def attend(projections: Floats, lengths: Longs) -> Floats:
    """Self-attention over (text, token, query/key/value, head, width). Padding comes out as 0."""
    texts, tokens, _, heads, width = projections.shape
    mixed = np.zeros((texts, tokens, heads, width), np.float32)
    no_bias = np.zeros(max(tokens, width) + COLUMNS, np.float32)
    for text, length in enumerate(lengths):
        queries = np.empty((length, width), np.float32)
        keys = np.empty((length, width), np.float32)
        values = np.zeros((width, _round_up(length, COLUMNS)), np.float32)
        for head in range(heads):
            for token in range(length):
                for place in range(width):
                    queries[token, place] = projections[text, token, 0, head, place]
                for place in range(width):
                    keys[token, place] = projections[text, token, 1, head, place]
                for place in range(width):
                    values[place, token] = projections[text, token, 2, head, place]
            packed_keys, packed_values = pack(keys), pack(values)
            for first in range(0, length, _BAND):
                weights = linear(queries[first : first + _BAND], *packed_keys, no_bias)
                totals = np.empty(len(weights), np.float32)
                _exponentiate(weights, length, np.float32(width**-0.5), totals)
                sums = linear(weights, *packed_values, no_bias)
                for row in range(len(weights)):
                    for place in range(width):
                        mixed[text, first + row, head, place] = sums[row, place] / totals[row]
    return mixed


@vectorized
def _exponentiate(scores: Floats, length: int, scale: np.float32, totals: Floats) -> None:
    """Softmax over each row's first `length` scores, but for the division by its total."""
    for row in range(len(scores)):
        highest = scores[row, 0]
        for column in range(length):
            highest = _larger(highest, scores[row, column])
        total = np.float32(0)
        for column in range(length):
            scores[row, column] = _exp((scores[row, column] - highest) * scale)
            total += scores[row, column]
        totals[row] = total


@vectorized
def _exp(x: np.float32) -> np.float32:
    """For x <= 0, as 2**whole * e**rest. Unlike the C library's, it works on eight at once."""
    x = max(x, np.float32(-30))
    whole = np.rint(x * np.float32(1 / np.log(2)))
    rest = x - whole * np.float32(np.log(2))
    series = np.float32(1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + np.float32(coefficient)
    return np.float32(series * np.int32((np.int32(whole) + 127) << 23).view(np.float32))


@kernel
def _quantize(rows: Floats, multiple: int) -> tuple[Ints, Floats]:
    """Pairs of int16, in rows padded to a multiple; and the factor that restores each row."""
    integers = np.empty((_round_up(len(rows), multiple), rows.shape[1]), np.int16)
    integers[len(rows) :] = 0
    scales = np.zeros(len(integers), np.float32)
    for row in range(len(rows)):
        scales[row] = _length(rows, row) / _LENGTH
        factor = np.float32(1) / scales[row]
        for column in range(rows.shape[1]):
            integers[row, column] = np.int32(np.rint(rows[row, column] * factor))
    return integers.view(np.int32), scales


@vectorized
def _length(rows: Floats, row: int) -> np.float32:
    total = np.float32(1e-30)
    for column in range(rows.shape[1]):
        total += rows[row, column] * rows[row, column]
    return np.float32(np.sqrt(total))


@kernel
def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


@intrinsic  # type: ignore[untyped-decorator]
def _larger(_: Any, first: Any, second: Any) -> Any:
    """LLVM's own maximum. It vectorises a loop over this one, and not over Python's."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType()] * 2)
        maximum = cgutils.get_or_insert_function(builder.module, kind, "llvm.maxnum.f32")
        return builder.call(maximum, arguments, fastmath=("fast",))

    return types.float32(first, second), emit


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
            column = builder.add(builder.mul(panel, number(COLUMNS)), lane)
            scale = builder.fmul(
                broadcast(_FLOATS, scales, row), load(_FLOATS, weight_scales, column)
            )
            scaled = builder.fmul(builder.sitofp(builder.load(total), _FLOATS), scale)
            target = builder.bitcast(address(outputs, row, column), _FLOATS.as_pointer())
            builder.store(builder.fadd(scaled, load(_FLOATS, bias, column)), target, align=4)
