"""A Transformer block whose matrix products are in integers, for x86 CPUs.

A CPU multiplies 16-bit integers twice as fast as floats, and 8-bit ones four times. For int16,
every row of both matrices is scaled to one Euclidean length, so by Cauchy-Schwarz no sum overflows
32 bits. That leaves about eleven bits to a number, more than bf16's eight. For int8, a row's range
is spread over 256 steps. Neither needs calibration, and no row depends on another.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from searchlab.arrays import Array, Floats, Ints, Longs
from searchlab.jit import has_instructions, kernel, vectorized

HAS_VNNI = has_instructions("avx512vnni")
# A tile of sums, some input rows by two registers of outputs, stays in the CPU's registers.
_ROWS, _LANES = (12, 16) if HAS_VNNI else (4, 8)
_COLUMNS = 2 * _LANES
_LENGTH = 32000.0
_BAND = 48  # rows that go through several steps together, and stay in the CPU's cache

_INTS = ir.VectorType(ir.IntType(32), _LANES)
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)


class Linear(NamedTuple):
    """Its outputs are padded to whole panels."""

    panels: Array  # (panel, word of inputs, output and place in the word): the order of reading
    scales: Floats  # for each output, the factor that restores its weights
    totals: Floats  # and their sum
    bias: Floats


class Norm(NamedTuple):
    weight: Floats
    bias: Floats
    epsilon: np.float32


class Attending(NamedTuple):
    heads: int
    width: int  # of a head
    reach: int  # A query sees the keys that are at most so many places from it.
    queries: int  # Only the first so many positions get a result.


class _Rows(NamedTuple):
    """A number is `low + scale * integer`."""

    words: Ints  # two int16 or four uint8 each
    scales: Floats
    lows: Floats


def pack(weights: Floats, bias: Floats, bits: int) -> Linear:
    """`weights` is (outputs, inputs), and the inputs fill whole 32-bit words."""
    padding = (0, -len(bias) % _COLUMNS)
    weights, bias = np.pad(weights, (padding, (0, 0))), np.pad(bias, padding)
    reach = np.abs(weights).max(1) / 127 if bits == 8 else np.linalg.norm(weights, axis=1) / _LENGTH
    scales = np.maximum(reach, np.float32(1e-30))
    integers = np.rint(weights / scales[:, None]).astype(f"int{bits}")
    words = integers.view(np.int32).reshape(len(bias) // _COLUMNS, _COLUMNS, -1)
    panels = np.ascontiguousarray(words.transpose(0, 2, 1)).view(integers.dtype)
    return Linear(panels, scales, scales * integers.sum(1).astype(np.float32), bias)


@kernel
def linear(rows: Floats, layer: Linear) -> Floats:
    """rows @ weights.T + bias, with the padding."""
    outputs = np.empty((_round_up(len(rows), _ROWS), len(layer.bias)), np.float32)
    for first in range(0, len(rows), _BAND):
        band = rows[first : first + _BAND]
        integers = _to_int8(band) if layer.panels.itemsize == 1 else _to_int16(band, _ROWS)
        _multiply(integers, layer, 0, outputs[first:])
    return outputs[: len(rows)]


@kernel
def finish_block(
    states: Floats,
    mixed: Floats,
    layers: tuple[Linear, Linear, Linear],
    gate: Linear | None,
    norm: Norm,
    last_norm: Norm | None,
) -> Floats:
    """All that follows attention: its output layer, and the feed-forward layers with GELU.

    A block with no `last_norm` normalises first: `norm` then leaves the residual stream alone.
    """
    output, expand, contract = layers
    states = states.copy()
    for first in range(0, len(states), _BAND):
        band = states[first : first + _BAND]
        _add(band, linear(mixed[first : first + _BAND], output))
        inputs = band.copy() if last_norm is None else band
        _normalise(inputs, norm)
        hidden = linear(inputs, expand)
        _gelu(hidden.reshape(-1))
        if gate is not None:
            _scale(hidden, linear(inputs, gate))
        _add(band, linear(hidden, contract))
        if last_norm is not None:
            _normalise(band, last_norm)
    return states


@kernel
def attend(projections: Floats, lengths: Longs, shape: Attending, turns: Floats | None) -> Floats:
    """Self-attention in int16, over (text, token, queries then keys then values) for each head.

    For rotary positions, `turns` is (token, cosines then sines). Padding comes out as 0.
    """
    heads, width, reach, wanted = shape
    mixed = np.zeros((len(lengths), wanted, heads * width), np.float32)
    for text, length in enumerate(lengths):
        queries = np.empty((min(length, wanted), width), np.float32)
        keys = np.empty((length, width), np.float32)
        values = np.zeros((_round_up(length, _COLUMNS), _round_up(width, _COLUMNS)), np.float32)
        sums = np.empty((_BAND, values.shape[1]), np.float32)
        for head in range(heads):
            for part, target in enumerate((queries, keys)):
                column = (part * heads + head) * width
                if turns is None:
                    _copy_columns(projections[text], column, width, len(target), target)
                else:
                    _rotate_columns(projections[text], column, turns, target)
            _copy_columns(projections[text], (2 * heads + head) * width, width, length, values)
            by_key, by_value = _pack_rows(keys), _pack_columns(values)
            for first in range(0, len(queries), _BAND):
                # Only the panels of keys that some query of the band can see are multiplied.
                start = max(first - reach, 0) // _COLUMNS * _COLUMNS
                end = min(first + _BAND + reach, length)
                weights = linear(queries[first : first + _BAND], _outputs(by_key, start, end))
                _hide_keys(weights, first - start, reach, end - start)
                totals = np.empty(len(weights), np.float32)
                _exponentiate(weights, np.float32(width**-0.5), totals)
                _multiply(_to_int16(weights, _ROWS), by_value, start // 2, sums)
                _divide(sums, totals, width, mixed[text, first:], head * width)
    return mixed


@kernel
def _multiply(rows: _Rows, layer: Linear, first_word: int, outputs: Floats) -> None:
    """The rows may be a run of the layer's inputs, from `first_word` on."""
    for panel in range(len(layer.panels)):
        for row in range(0, len(rows.words), _ROWS):
            _multiply_tile(rows[:] + layer[:] + (outputs,), row, panel, first_word)


@kernel
def _outputs(layer: Linear, start: int, end: int) -> Linear:
    """The panels that hold these outputs. `start` is the first of a panel."""
    end = _round_up(end, _COLUMNS)
    panels = layer.panels[start // _COLUMNS : end // _COLUMNS]
    return Linear(panels, layer.scales[start:end], layer.totals[start:end], layer.bias[start:end])


@kernel
def _pack_rows(weights: Floats) -> Linear:
    """Like `pack`, in int16 and with no bias."""
    words, scales, zeros = _to_int16(weights, _COLUMNS)
    panels = np.empty((len(words) // _COLUMNS, words.shape[1], _COLUMNS), np.int32)
    for panel in range(len(panels)):
        for word in range(words.shape[1]):
            for output in range(_COLUMNS):
                panels[panel, word, output] = words[np.uint64(panel * _COLUMNS + output), word]
    return Linear(panels.view(np.int16), scales, zeros, zeros)


@kernel
def _pack_columns(weights: Floats) -> Linear:
    """The same for (inputs, outputs), both padded already."""
    inputs, outputs = weights.shape
    squares = np.full(outputs, 1e-30, np.float32)
    for row in range(inputs):
        for output in range(outputs):
            squares[output] += weights[row, output] * weights[row, output]
    scales: Floats = np.sqrt(squares) * np.float32(1 / _LENGTH)
    factors = np.float32(1) / scales
    panels = np.empty((outputs // _COLUMNS, inputs // 2, _COLUMNS), np.int32)
    for panel in range(len(panels)):
        for word in range(inputs // 2):
            for place in range(_COLUMNS):
                column = np.uint64(panel * _COLUMNS + place)
                even = np.int32(np.rint(weights[2 * word, column] * factors[column]))
                odd = np.int32(np.rint(weights[2 * word + 1, column] * factors[column]))
                panels[panel, word, place] = odd << 16 | even & 0xFFFF
    zeros = np.zeros(outputs, np.float32)
    return Linear(panels.view(np.int16), scales, zeros, zeros)


@kernel
def _to_int16(rows: Floats, multiple: int) -> _Rows:
    integers = np.empty((_round_up(len(rows), multiple), rows.shape[1]), np.int16)
    integers[len(rows) :] = 0
    scales = np.zeros(len(integers), np.float32)
    for row in range(len(rows)):
        scales[row] = _length(rows, row) * np.float32(1 / _LENGTH)
    for row in range(len(rows)):
        factor = np.float32(1) / scales[row]
        for column in range(rows.shape[1]):
            integers[row, column] = np.int32(np.rint(rows[row, column] * factor))
    return _Rows(integers.view(np.int32), scales, np.zeros(len(integers), np.float32))


@kernel
def _to_int8(rows: Floats) -> _Rows:
    integers = np.empty((_round_up(len(rows), _ROWS), rows.shape[1]), np.uint8)
    integers[len(rows) :] = 0
    scales, lows = np.zeros(len(integers), np.float32), np.zeros(len(integers), np.float32)
    for row in range(len(rows)):
        low, high = _range(rows, row)
        lows[row], scales[row] = low, max((high - low) / np.float32(255), np.float32(1e-30))
        factor = np.float32(1) / scales[row]
        for column in range(rows.shape[1]):
            integers[row, column] = np.int32(np.rint((rows[row, column] - low) * factor))
    return _Rows(integers.view(np.int32), scales, lows)


@vectorized
def _length(rows: Floats, row: int) -> np.float32:
    total = np.float32(1e-30)
    for column in range(rows.shape[1]):
        total += rows[row, column] * rows[row, column]
    return np.float32(np.sqrt(total))


@vectorized
def _range(rows: Floats, row: int) -> tuple[np.float32, np.float32]:
    below, high = -rows[row, 0], rows[row, 0]
    for column in range(rows.shape[1]):
        below, high = _larger(below, -rows[row, column]), _larger(high, rows[row, column])
    return -below, high


@vectorized
def _copy_columns(rows: Floats, first: int, width: int, count: int, target: Floats) -> None:
    for row in range(count):
        for column in range(width):
            target[row, column] = rows[row, np.uint64(first + column)]


@vectorized
def _rotate_columns(rows: Floats, first: int, turns: Floats, target: Floats) -> None:
    """Each number of a head's first half turns together with its fellow in the second."""
    half = target.shape[1] // 2
    for row in range(len(target)):
        for column in range(half):
            fellow = np.uint64(half + column)
            x, y = rows[row, np.uint64(first + column)], rows[row, np.uint64(first) + fellow]
            target[row, column] = x * turns[row, column] - y * turns[row, fellow]
            target[row, fellow] = y * turns[row, column] + x * turns[row, fellow]


@vectorized
def _divide(sums: Floats, totals: Floats, width: int, target: Floats, first: int) -> None:
    for row in range(len(totals)):
        for column in range(width):
            target[row, np.uint64(first + column)] = sums[row, column] / totals[row]


@vectorized
def _hide_keys(scores: Floats, place: int, reach: int, length: int) -> None:
    """Those out of reach, and past `length`. The first query stands at `place` among the keys."""
    for row in range(len(scores)):
        for column in range(place + row - reach):
            scores[row, column] = -1e30
        end = min(place + row + reach + 1, length)
        for column in range(np.uint64(end), np.uint64(scores.shape[1])):
            scores[row, column] = -1e30


@vectorized
def _exponentiate(scores: Floats, scale: np.float32, totals: Floats) -> None:
    """Softmax but for the division. Whole rows with hidden keys are faster than odd loops."""
    for row in range(len(scores)):
        highest = scores[row, 0]
        for column in range(scores.shape[1]):
            highest = _larger(highest, scores[row, column])
        totals[row] = highest
    for row in range(len(scores)):
        highest, total = totals[row], np.float32(0)
        for column in range(scores.shape[1]):
            scores[row, column] = _exp((scores[row, column] - highest) * scale)
            total += scores[row, column]
        totals[row] = total


@vectorized
def _add(states: Floats, updates: Floats) -> None:
    for row in range(len(states)):
        for column in range(states.shape[1]):
            states[row, column] += updates[row, column]


@vectorized
def _scale(states: Floats, factors: Floats) -> None:
    for row in range(len(states)):
        for column in range(states.shape[1]):
            states[row, column] *= factors[row, column]


@vectorized
def _normalise(states: Floats, norm: Norm) -> None:
    width = states.shape[1]
    for row in range(len(states)):
        total = squares = np.float32(0)
        for column in range(width):
            total += states[row, column]
        mean = total / np.float32(width)
        for column in range(width):
            squares += (states[row, column] - mean) * (states[row, column] - mean)
        factor = np.float32(1) / np.sqrt(squares / np.float32(width) + norm.epsilon)
        for column in range(width):
            scaled = (states[row, column] - mean) * factor
            states[row, column] = scaled * norm.weight[column] + norm.bias[column]


@vectorized
def _gelu(values: Floats) -> None:
    """The normal distribution as the logistic of a fitted polynomial; GELU is off by under 1e-4."""
    for place in range(len(values)):
        x = values[place]
        square = -_larger(-x * x, np.float32(-36))
        slope = np.float32(1.5950158) + square * (
            np.float32(0.0740113) - square * np.float32(0.000703034)
        )
        values[place] = x / (np.float32(1) + _exp(-_larger(x * slope, np.float32(-30))))


@vectorized
def _exp(x: np.float32) -> np.float32:
    """As 2**whole * e**rest, for x up to 80. Unlike the C library's, it works on many at once."""
    x = _larger(x, np.float32(-30))
    whole = np.rint(x * np.float32(1 / np.log(2)))
    rest = x - whole * np.float32(np.log(2))
    series = np.float32(1 / 24)
    for coefficient in (1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + np.float32(coefficient)
    return np.float32(series * np.int32((np.int32(whole) + 127) << 23).view(np.float32))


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
def _multiply_tile(_: Any, arrays: Any, row: Any, panel: Any, first_word: Any) -> Any:
    """One tile of the product. numba cannot name the instructions, so this is written in LLVM."""
    return types.void(arrays, row, panel, first_word), _emit_tile


def _emit_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    words, scales, lows, panels, weight_scales, totals, bias, outputs = (
        (kind, context.make_array(kind)(context, builder, builder.extract_value(arguments[0], n)))
        for n, kind in enumerate(signature.args[0])
    )
    first_row, panel, first_word = arguments[1:]
    number, bits = first_row.type, panels[0].dtype.bitwidth
    rows = [builder.add(first_row, number(row)) for row in range(_ROWS)]
    lanes = range(0, _COLUMNS, _LANES)

    def address(array: Any, *indices: Any) -> Any:
        return cgutils.get_item_pointer(context, builder, *array, indices)

    def load(vector: Any, array: Any, *indices: Any) -> Any:
        return builder.load(builder.bitcast(address(array, *indices), vector.as_pointer()), align=4)

    def broadcast(vector: Any, array: Any, *indices: Any) -> Any:
        value = builder.load(address(array, *indices))
        single = builder.insert_element(vector(None), value, number(0))
        return builder.shuffle_vector(single, single, _INTS(None))

    def add_scaled(total: Any, one: Any, other: Any) -> Any:
        return builder.fadd(total, builder.fmul(one, other, flags=["fast"]), flags=["fast"])

    sums = [[cgutils.alloca_once_value(builder, _INTS(None)) for _ in lanes] for _ in rows]
    with cgutils.for_range(builder, builder.extract_value(words[1].shape, 1)) as word:
        step = builder.add(first_word, word.index)
        weights = [load(_INTS, panels, panel, step, number(n * 32 // bits)) for n in lanes]
        for row, row_sums in zip(rows, sums, strict=True):
            inputs = broadcast(_INTS, words, row, word.index)
            for weight, total in zip(weights, row_sums, strict=True):
                added = _add_products(builder, bits, builder.load(total), inputs, weight)
                builder.store(added, total)
        body = builder.block
    _forbid_unrolling(builder.module, body.terminator)

    for place, lane in enumerate(lanes):
        column = builder.add(builder.mul(panel, number(_COLUMNS)), number(lane))
        scale, total, start = (
            load(_FLOATS, array, column) for array in (weight_scales, totals, bias)
        )
        for row, row_sums in zip(rows, sums, strict=True):
            product = builder.fmul(builder.sitofp(builder.load(row_sums[place]), _FLOATS), scale)
            output = add_scaled(start, product, broadcast(_FLOATS, scales, row))
            if bits == 8:
                output = add_scaled(output, total, broadcast(_FLOATS, lows, row))
            target = builder.bitcast(address(outputs, row, column), _FLOATS.as_pointer())
            builder.store(output, target, align=4)


def _add_products(builder: Any, bits: int, total: Any, inputs: Any, weights: Any) -> Any:
    """Multiply the small integers in each 32-bit lane, and add the products to the lane's total."""
    if HAS_VNNI:
        name = f"llvm.x86.avx512.{'vpdpbusd' if bits == 8 else 'vpdpwssd'}.512"
        kind = ir.FunctionType(_INTS, [_INTS] * 3)
        multiply = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(multiply, [total, inputs, weights])
    shorts = ir.VectorType(ir.IntType(16), 2 * _LANES)
    kind = ir.FunctionType(_INTS, [shorts] * 2)
    multiply = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pmadd.wd")
    pairs = [builder.bitcast(value, shorts) for value in (inputs, weights)]
    return builder.add(total, builder.call(multiply, pairs))


def _forbid_unrolling(module: Any, back_edge: Any) -> None:
    """Unrolled, the tile's loop needs more registers than there are."""
    loop = module.add_metadata([f"loop {len(module.metadata)}"])
    loop.operands = (loop, module.add_metadata(["llvm.loop.unroll.disable"]))
    back_edge.set_metadata("llvm.loop", loop)
