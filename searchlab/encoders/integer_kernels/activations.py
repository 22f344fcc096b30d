"""What a block does in floats, between its products."""

from math import factorial, log
from operator import add
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Floats, Matrix, Out
from searchlab.encoders.integer_kernels.tiles import ROUNDER, WIDE, registers
from searchlab.kernels import subroutine
from searchlab.kernels.simd import (
    LANES,
    Memory,
    Value,
    Variable,
    floats,
    simd_kernel,
    steps,
    vectorized,
)

LOG2_E = 1 / log(2)
_MOST_EXPONENT = 40  # Beyond it nothing changes, but floats near 0 would be slow.
_SERIES = tuple(log(2) ** power / factorial(power) for power in range(5))
_GELU_SLOPE = tuple(-LOG2_E * number for number in (1.5950158, 0.0740113, -0.000703034))


class Norm(NamedTuple):
    weight: Floats
    bias: Floats
    epsilon: np.float32


@simd_kernel
def normalize(states: Matrix[Floats], norm: Norm, outputs: Out[Matrix[Floats]]) -> None:
    """Layer normalisation. The outputs may be the states."""
    _normalize(states, norm, np.float32(1 / states.shape[1]), outputs)


@vectorized
def _normalize(states: Memory, norm: Any, share: Value, outputs: Memory) -> None:
    for row in steps(0, states.shape[0]):
        total, squares = Variable(floats(0)), Variable(floats(0))
        for column in steps(0, states.shape[1], 2 * LANES):
            total.value += add(*registers(states, row, column, 2))
        mean = total.value.folded(add) * share
        for column in steps(0, states.shape[1], 2 * LANES):
            one, other = (numbers - mean for numbers in registers(states, row, column, 2))
            squares.value += one * one + other * other
        factor = 1 / (squares.value.folded(add) * share + norm.epsilon).sqrt()
        for column in steps(0, states.shape[1], LANES):
            standard = (states[row, column] - mean) * factor
            outputs[row, column] = standard * norm.weight[column] + norm.bias[column]


@vectorized
def gelu(matrix: Memory, window: Any) -> None:
    """The normal distribution as the logistic of a fitted polynomial; GELU is off by under 1e-4."""
    for row in steps(window.row, window.row + window.rows):
        for column in steps(window.column, window.column + window.columns, WIDE):
            x = matrix.many((row, column), WIDE)
            exponent = x * _polynomial((x * x).at_most(36), _GELU_SLOPE)
            matrix[row, column] = x / (1 + exp2(exponent.at_most(_MOST_EXPONENT)))


@subroutine
def exp2(x: Value) -> Value:
    """As 2**whole * 2**rest, for x up to 127."""
    x = x.at_least(-_MOST_EXPONENT)
    rounded = x + (ROUNDER + 127)  # Its low bits are the exponent's field of 2**whole.
    rest = x - (rounded - (ROUNDER + 127))
    power: Value = _polynomial(rest, _SERIES) * (rounded.bits() << 23).bits()
    return power


@subroutine
def _polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
