"""What a block does between its products, each as exactly as fp32 allows."""

from functools import reduce
from math import factorial, log, sqrt
from operator import add

from searchlab.encoders.integer_kernels.activations import ROUNDER
from searchlab.kernels import subroutine
from searchlab.kernels.simd import LANES, Memory, Value, Variable, floats, steps, vectorized

_LEAST_EXPONENT = -40  # Beyond it no sum changes, but floats near 0 would be slow.
_EXP = tuple(1 / factorial(power) for power in range(8))
# Abramowitz and Stegun's formula 7.1.26, for the normal distribution's tail, to within 1e-7.
_TAIL_SLOPE = 0.3275911 / sqrt(2)
_TAIL = tuple(
    number / 2 for number in (0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
)


@vectorized
def gelu(matrix: Memory) -> None:
    for place in steps(0, matrix.shape[0] * matrix.shape[1], 4 * LANES):
        x = matrix.many(place, 4 * LANES)
        size = x.at_least(0 - x)
        tail = _power_series(1 / (size * _TAIL_SLOPE + 1), _TAIL) * _exp(x * x * -0.5)
        matrix[place] = x.at_least(0) - size * tail


@vectorized
def softmax(scores: Memory, columns: Value, factor: Value) -> None:
    """Of `factor * scores`, in the first columns of each row."""
    for row in steps(0, scores.shape[0]):
        highest, total = Variable(scores[row, 0]), Variable(floats(0))
        for column in steps(LANES, columns, LANES):
            highest.value = highest.value.at_least(scores[row, column])
        top = highest.value.folded(Value.at_least)
        for column in steps(0, columns, LANES):
            scores[row, column] = power = _exp((scores[row, column] - top) * factor)
            total.value += power
        share = 1 / total.value.folded(add)
        for column in steps(0, columns, LANES):
            scores[row, column] *= share


@subroutine
def _exp(x: Value) -> Value:
    """As 2**whole * exp(rest), for x up to 0."""
    x = x.at_least(_LEAST_EXPONENT)
    rounded = x * (1 / log(2)) + (ROUNDER + 127)  # Its low bits are the exponent of 2**whole.
    rest = x - (rounded - (ROUNDER + 127)) * log(2)
    power: Value = _power_series(rest, _EXP) * (rounded.bits() << 23).bits()
    return power


@subroutine
def _power_series(x: Value, factors: tuple[float, ...]) -> Value:
    return reduce(lambda total, factor: total * x + factor, factors[-2::-1], x.like(factors[-1]))
