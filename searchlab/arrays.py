"""Names for the array types that kernels take, and small helpers on arrays."""

from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Shorts = NDArray[np.uint16]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Array = NDArray[Any]

_Marked = TypeVar("_Marked")
Out = Annotated[_Marked, "out"]  # `Out[Floats]` is an array that a kernel writes to.
Matrix = Annotated[_Marked, "matrix"]  # `Matrix[Floats]` has two dimensions.


def offsets_of(lengths: Array) -> Longs:
    """Where each of these runs starts when they are laid end to end, and where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Array, lengths: Array) -> Longs:
    """The numbers of all these ranges, end to end: ([2, 7], [2, 3]) gives 2 3 7 8 9."""
    offsets = offsets_of(lengths)
    numbers: Longs = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
    return numbers


def distinct(numbers: Array) -> Array:
    """In rising order. `np.unique` is many times slower, and its first call imports much."""
    ordered = np.sort(numbers)
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))


def narrowed(array: Array, *kinds: type[np.integer[Any]]) -> Array:
    """Numbers from 0 up, in the first of these types that holds them."""
    highest = array.max(initial=0)
    return array.astype(next(kind for kind in kinds if highest <= np.iinfo(kind).max))


def frozen(array: Array) -> Array:
    """Mark an array read-only, like a mapped one, since many searches share it."""
    array.flags.writeable = False
    return array


def strictly_decreasing(scores: Floats) -> Floats:
    """Lower each tied score in a row by the least amount, so that sorting keeps the order given."""
    bits = scores.view(np.int32).astype(np.int64)
    steps = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)  # Adjacent floats are 1 apart.
    places = np.arange(steps.shape[-1])
    steps = np.minimum.accumulate(steps + places, axis=-1) - places
    return np.where(steps < 0, -steps | 0x80000000, steps).astype(np.uint32).view(np.float32)
