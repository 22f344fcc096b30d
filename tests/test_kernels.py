"""Kernels take exactly what their annotations say, and are compiled once, ahead of time."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
from numba.core.errors import TypingError

from searchlab.arrays import Bytes, Floats, Ints, Longs, Matrix, Out, Shorts
from searchlab.kernels import kernel, subroutine, visit


class Part(NamedTuple):
    codes: Bytes | Shorts
    weight: np.float32


@subroutine
def _add_part(part, total):
    for code in part.codes:
        total += code * part.weight
    return total


@kernel
def weigh(parts: tuple[Part, ...], starts: tuple[int, ...]) -> tuple[float, int]:
    total = 0.0
    for place in range(len(parts)):
        total = visit(parts, place, _add_part, total + starts[place])
    return total, len(parts)


@kernel
def add_rows(rows: Matrix[Ints] | Matrix[Longs], totals: Out[Floats]) -> None:
    for row in range(len(rows)):
        for value in rows[row]:
            totals[row] += value


@kernel
def echo(
    small: np.uint16, large: np.uint64, real: float, flag: bool, text: bytes, maybe: int | None
) -> tuple[int, np.uint64, float, bool, int, int]:
    return small, large, real, flag, text[-1], -1 if maybe is None else maybe


def test_a_sequence_may_mix_the_members_of_a_union():
    parts = (Part(np.uint8([1, 2]), 0.5), Part(np.uint16([300]), np.float32(2)), Part(b"\4", 1))
    assert weigh(parts, (0, 0, 1000)) == (1605.5, 3)
    assert weigh(parts * 5000, (0,) * 15000) == (605.5 * 5000, 15000)
    assert weigh((), ()) == (0, 0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.longlong])
def test_a_mapped_matrix_is_read_and_an_output_is_written(dtype):
    np.arange(6, dtype=dtype).tofile("rows")
    totals = np.zeros(2, np.float32)
    assert add_rows(np.memmap("rows", dtype, "r", shape=(2, 3)), totals) is None
    assert totals.tolist() == [3, 12]


def test_numbers_are_converted():
    assert echo(65535, 2**64 - 1, 1, True, b"ab", None) == (65535, 2**64 - 1, 1.0, True, 98, -1)
    given = np.int8(1), np.uint64(2), np.float32(0.5), np.False_, np.uint8([7]), np.int32(-5)
    assert echo(*given) == (1, 2, 0.5, False, 7, -5)


ROWS, TOTALS = np.ones((2, 2), np.int32), np.zeros(2, np.float32)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (add_rows, (ROWS.astype(np.uint32), TOTALS)),
        (add_rows, (ROWS.astype(np.int16), TOTALS)),
        (add_rows, (ROWS.astype(ROWS.dtype.newbyteorder()), TOTALS)),
        (add_rows, (ROWS.T, TOTALS)),
        (add_rows, (ROWS[0], TOTALS)),
        (add_rows, (ROWS.tolist(), TOTALS)),
        (add_rows, (ROWS, np.zeros(4, np.float32)[::2])),
        (add_rows, (ROWS, np.frombuffer(bytes(8), np.float32))),
        (add_rows, (ROWS, np.zeros(9, np.uint8)[1:].view(np.float32))),
        (add_rows, (ROWS, None)),
        (add_rows, (ROWS,)),
        (add_rows, (ROWS, TOTALS, TOTALS)),
        (weigh, ([Part(b"a", 1)], (0,))),
        (weigh, ((Part(b"a", 1), Part(np.int32([1]), 1)), (0, 0))),
        (weigh, ((Part(b"a", "1"),), (0,))),
        (weigh, (((b"a",),), (0,))),
        (echo, (65536, 0, 0, True, b"a", None)),
        (echo, (-1, 0, 0, True, b"a", None)),
        (echo, (0, -1, 0, True, b"a", None)),
        (echo, (0.5, 0, 0, True, b"a", None)),
        (echo, (0, 0, 0, True, "a", None)),
        (echo, (0, 0, 0, True, b"a", 2**63)),
    ],
)
def test_other_arguments_are_refused(function, arguments):
    with pytest.raises(TypeError, match=rf"{function.__name__}\(.*\) is not annotated for \("):
        function(*arguments)
    assert not TOTALS.any()


def test_a_call_keeps_no_reference():
    codes, large = np.uint8([1]), 2**63 + len(sys.argv)
    counts = sys.getrefcount(codes), sys.getrefcount(large)
    results = weigh((Part(codes, 1),), (0,)), echo(0, large, 0, True, codes, None)
    assert (sys.getrefcount(codes), sys.getrefcount(large)) == counts
    plain = ((*results[0], 0),)
    assert sys.getrefcount(results[0]) == sys.getrefcount(plain[0])


@kernel
def tick_until(stop: Longs, ticks: Out[Longs]) -> bool:
    while not stop[0] and ticks[0] < 10**10:
        ticks[0] += 1
    return stop[0] == 1


def test_python_runs_while_a_kernel_does():
    stop, ticks = np.zeros((2, 1), np.int64)
    with ThreadPoolExecutor(1) as pool:
        was_stopped = pool.submit(tick_until, stop, ticks)
        while not (ticks[0] or was_stopped.done()):
            time.sleep(0.001)
        stop[0] = 1
        assert was_stopped.result()


def test_only_an_output_can_be_written_to():
    @kernel
    def clear(values: Ints) -> None:
        values[0] = 0

    with pytest.raises(TypingError, match="readonly"):
        clear(np.ones(1, np.int32))


def test_a_kernel_that_needs_numba_to_run_is_refused():
    table = np.arange(10**6)  # numba would refer to one so large by its address.

    @kernel
    def look_up(place: int) -> int:
        return table[place]

    with pytest.raises(TypeError, match="only numba provides"):
        look_up(1)


def test_an_exception_is_not_lost():
    @kernel
    def count(step: int) -> int:
        return len(range(0, 10, step))

    assert count(5) == 2
    with pytest.raises(RuntimeError, match="count raised"):
        count(0)
