"""What a block does in floats, between its products."""

from math import log
from operator import add
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Floats
from searchlab.kernels import subroutine
from searchlab.kernels.simd import (
    LANES,
    Memory,
    Value,
    Variable,
    floats,
    steps,
    vectorized,
)

LOG2_E = 1 / log(2)
# Adding this to a smaller float rounds it, and leaves the integer in the sum's low bits.
ROUNDER = 1.5 * 2**23
# Polynomials that were fitted for the least greatest error, from the constant term up.
_EXP2 = 0.99992788, 0.69326114, 0.24261463, 0.05517277  # from -1/2 to 1/2, off by under 1e-4
_TAIL_ROOT = 0.91672136, -0.089509731, -0.035960443, 0.0026282386, 0.00052097317  # from 0 to 5
_LEAST_EXPONENT = -40  # Floats near 0 would be slow.


class Norm(NamedTuple):
    weight: Floats
    bias: Floats
    epsilon: np.float32


@subroutine
def normalize(states: Floats, norm: Norm, outputs: Floats) -> None:
    """Layer normalisation. The outputs may be the states."""
    _normalize(states, norm, np.float32(1 / states.shape[1]), outputs)


@vectorized
def _normalize(states: Memory, norm: Any, share: Value, outputs: Memory) -> None:
    for row in steps(0, states.shape[0]):
        total, squares = Variable(floats(0)), Variable(floats(0))
        for column in steps(0, states.shape[1], 2 * LANES):
            total.value += add(*states.many((row, column), 2 * LANES).registers())
        mean = total.value.folded(add) * share
        for column in steps(0, states.shape[1], 2 * LANES):
            one, other = (
                numbers - mean for numbers in states.many((row, column), 2 * LANES).registers()
            )
            squares.value += one * one + other * other
        factor = 1 / (squares.value.folded(add) * share + norm.epsilon).sqrt()
        for column in steps(0, states.shape[1], LANES):
            standard = (states[row, column] - mean) * factor
            outputs[row, column] = standard * norm.weight[column] + norm.bias[column]


@subroutine
def gelu(x: Value) -> Value:
    """As ReLU less |x| times the normal distribution's tail. It is off by under 1e-4."""
    size = abs(x).at_most(5)
    tail = _polynomial(size, _TAIL_ROOT)  # its eighth root, which is smooth
    for _ in range(3):
        tail *= tail
    result: Value = x.at_least(0) - size * tail
    return result


@subroutine
def exp2(x: Value, shift: int) -> Value:
    """2**(x + shift), as 2**whole * 2**rest, for x up to 0."""
    x = x.at_least(_LEAST_EXPONENT)
    rounder = ROUNDER + 127 + shift
    rounded = x + rounder  # Its low bits are the exponent's field of 2**whole.
    rest = x - (rounded - rounder)
    power: Value = _polynomial(rest, _EXP2) * (rounded.bits() << 23).bits()
    return power


@subroutine
def _polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
