"""Numbers from 0 up in LEB128: seven bits to a byte, whose high bit says that more follow."""

import zlib

import numpy as np

from searchlab.arrays import Array, Bytes, Ints, Out
from searchlab.kernels import kernel, subroutine


def pack(numbers: Array) -> Bytes:
    """As varints, compressed by zlib. Looking only for runs is faster, and here no worse."""
    varints = np.empty(5 * len(numbers), np.uint8)
    size = _write_all(np.ascontiguousarray(numbers, np.int32), varints)
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return np.frombuffer(compressor.compress(varints[:size].data) + compressor.flush(), np.uint8)


def unpack(packed: Bytes) -> Ints:
    varints = np.frombuffer(zlib.decompress(packed.data), np.uint8)
    numbers = np.empty(len(varints), np.int32)
    return numbers[: _read_all(varints, numbers)]


@subroutine
def varint_size(value: int) -> int:
    size = 1
    while value >= 0x80:
        value >>= 7
        size += 1
    return size


@subroutine
def write_varint(packed: Bytes, place: int, value: int) -> int:
    """Returns where the next one starts."""
    while value >= 0x80:
        packed[place] = value & 0x7F | 0x80
        value >>= 7
        place += 1
    packed[place] = value
    return place + 1


@subroutine
def read_varint(packed: Bytes, place: int) -> tuple[int, int]:
    """Its value, and where the next one starts."""
    value = shift = 0
    while packed[place] >= 0x80:
        value |= (packed[place] & 0x7F) << shift
        shift += 7
        place += 1
    return value | packed[place] << shift, place + 1


@kernel
def _write_all(numbers: Ints, varints: Out[Bytes]) -> int:
    size = 0
    for number in numbers:
        size = write_varint(varints, size, number)
    return size


@kernel
def _read_all(varints: Bytes, numbers: Out[Ints]) -> int:
    count = place = 0
    while place < len(varints):
        numbers[count], place = read_varint(varints, place)
        count += 1
    return count
