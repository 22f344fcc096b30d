"""Strings in flat arrays, and a hash table over them that works straight from a mapped file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Bytes, Ints, Longs, frozen
from searchlab.jit import kernel, subroutine

ABSENT = -1


class Strings(NamedTuple):
    """UTF-8 strings end to end, each followed by NUL, so that one `split` decodes them all."""

    text: Bytes
    offsets: Ints

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Strings":
        """None of the strings may hold a NUL."""
        return cls.from_bytes("\0".join([*strings, ""]).encode())

    @classmethod
    def from_bytes(cls, terminated: bytes | Bytes) -> "Strings":
        text = frozen(np.frombuffer(terminated, np.uint8))
        offsets = np.concatenate([[0], np.flatnonzero(text == 0) + 1]).astype(np.int32)
        return cls(text, frozen(offsets))

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def spans(self) -> tuple[Longs, Longs]:
        offsets = self.offsets.astype(np.int64)
        return offsets[:-1], offsets[1:] - 1

    def decode(self) -> list[str]:
        return str(self.text.data, "utf-8").split("\0")[:-1]

    def take(self, numbers: Ints) -> list[str]:
        return str(_take(self.text, self.offsets, numbers).data, "utf-8").split("\0")[:-1]


class Dictionary(NamedTuple):
    """Distinct strings, numbered. `slots` is an open-addressing table of those numbers."""

    strings: Strings
    slots: Ints

    def find(self, wanted: Strings) -> Ints:
        """The number of each wanted string, or ABSENT."""
        return _find(*self.strings, self.slots, *wanted)


def intern(text: Bytes, starts: Longs, ends: Longs) -> tuple[Ints, Dictionary]:
    """Number the distinct spans of `text` in order of first appearance."""
    numbers, distinct, offsets, slots = _intern(text, starts, ends)
    return numbers, Dictionary(Strings(frozen(distinct), frozen(offsets)), frozen(slots))


# The loops below count in unsigned integers, which spares numba's check for a negative index.


@subroutine
def _home_slot(text: Bytes, start: int, end: int, slot_count: int) -> np.uint64:
    """FNV-1a with its high half folded in. Stored dictionaries depend on this exact function."""
    state = np.uint64(0xCBF29CE484222325)
    for place in range(np.uint64(start), np.uint64(end)):
        state = (state ^ np.uint64(text[place])) * np.uint64(0x100000001B3)
    return (state ^ (state >> np.uint64(32))) & np.uint64(slot_count - 1)


@subroutine
def _same(text: Bytes, start: int, other: Bytes, other_start: int, size: int) -> bool:
    step = 0
    while step < size and text[np.uint64(start + step)] == other[np.uint64(other_start + step)]:
        step += 1
    return step == size


@subroutine
def _probe(
    known: Bytes, offsets: Ints, slots: Ints, text: Bytes, start: int, end: int
) -> np.uint64:
    """The slot of this span of `text`, or the free one where it belongs."""
    slot = _home_slot(text, start, end, len(slots))
    while slots[slot] != ABSENT:
        first, after = offsets[np.uint64(slots[slot])], offsets[np.uint64(slots[slot] + 1)]
        if after - first - 1 == end - start and _same(known, first, text, start, end - start):
            break
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _intern(text: Bytes, starts: Longs, ends: Longs) -> tuple[Ints, Bytes, Ints, Ints]:
    """Each span's number, and the dictionary. Its strings lie together, so they stay in cache."""
    numbers = np.empty(len(starts), np.int32)
    known = np.empty(ends.sum() - starts.sum() + len(starts), np.uint8)
    offsets = np.empty(len(starts) + 1, np.int32)
    slots = np.full(16, ABSENT, np.int32)
    offsets[0] = count = span = 0
    while span < len(starts):
        span, count = _fill(known, offsets, slots, count, text, starts, ends, span, numbers)
        if _is_crowded(count, slots):
            slots = np.full(2 * len(slots), ABSENT, np.int32)
            for number in range(count):
                start, end = offsets[number], offsets[number + 1] - 1
                slots[_probe(known, offsets, slots, known, start, end)] = number
    return numbers, known[: offsets[count]].copy(), offsets[: count + 1].copy(), slots


@subroutine
def _fill(
    known: Bytes,
    offsets: Ints,
    slots: Ints,
    count: int,
    text: Bytes,
    starts: Longs,
    ends: Longs,
    span: int,
    numbers: Ints,
) -> tuple[int, int]:
    """Number spans until the table needs to grow. Returns the next span, and the new count."""
    while span < len(starts) and not _is_crowded(count, slots):
        start, size = starts[span], ends[span] - starts[span]
        slot = _probe(known, offsets, slots, text, start, start + size)
        if slots[slot] == ABSENT:
            for step in range(size):
                known[offsets[count] + step] = text[start + step]
            known[offsets[count] + size] = 0
            offsets[count + 1] = offsets[count] + size + 1
            slots[slot] = count
            count += 1
        numbers[span] = slots[slot]
        span += 1
    return span, count


@subroutine
def _is_crowded(count: int, slots: Ints) -> bool:
    """Probes stay short while a third of the slots are free."""
    return 3 * count > 2 * len(slots)


@kernel
def _find(text: Bytes, offsets: Ints, slots: Ints, wanted: Bytes, wanted_offsets: Ints) -> Ints:
    numbers = np.empty(len(wanted_offsets) - 1, np.int32)
    for string in range(len(numbers)):
        start, end = wanted_offsets[string], wanted_offsets[string + 1] - 1
        numbers[string] = slots[_probe(text, offsets, slots, wanted, start, end)]
    return numbers


@kernel
def _take(text: Bytes, offsets: Ints, numbers: Ints) -> Bytes:
    size = 0
    for number in numbers:
        size += offsets[number + 1] - offsets[number]
    taken = np.empty(size, np.uint8)
    size = 0
    for number in numbers:
        for place in range(offsets[number], offsets[number + 1]):
            taken[size] = text[place]
            size += 1
    return taken
