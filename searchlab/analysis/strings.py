"""Strings in flat arrays, and a hash table over them that works straight from a mapped file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Bytes, Ints, Longs, frozen, offsets_of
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
    numbers, slots, first = _intern(text, starts, ends)
    starts, ends = starts[first], ends[first]
    offsets = offsets_of(ends - starts + 1).astype(np.int32)
    distinct = Strings(frozen(_copy_spans(text, starts, ends, offsets)), frozen(offsets))
    return numbers, Dictionary(distinct, frozen(slots))


@subroutine
def _home_slot(text: Bytes, start: int, end: int, slot_count: int) -> int:
    """FNV-1a with its high half folded in. Stored dictionaries depend on this exact function."""
    state = np.uint64(0xCBF29CE484222325)
    for place in range(start, end):
        state = (state ^ np.uint64(text[place])) * np.uint64(0x100000001B3)
    return int(np.int64((state ^ (state >> np.uint64(32))) & np.uint64(slot_count - 1)))


@subroutine
def _same(
    text: Bytes, start: int, end: int, other: Bytes, other_start: int, other_end: int
) -> bool:
    matched, length = 0, end - start
    if length == other_end - other_start:
        while matched < length and text[start + matched] == other[other_start + matched]:
            matched += 1
    return matched == length == other_end - other_start


@kernel
def _intern(text: Bytes, starts: Longs, ends: Longs) -> tuple[Ints, Ints, Ints]:
    """Each span's number, the slots, and the span where each number first appeared."""
    numbers = np.empty(len(starts), np.int32)
    first = np.empty(len(starts), np.int32)
    slots = np.full(16, ABSENT, np.int32)
    count = 0
    for span in range(len(starts)):
        start, end = starts[span], ends[span]
        slot = _home_slot(text, start, end, len(slots))
        while slots[slot] != ABSENT:
            seen = first[slots[slot]]
            if _same(text, start, end, text, starts[seen], ends[seen]):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] == ABSENT:
            slots[slot] = count
            first[count] = span
            count += 1
        numbers[span] = slots[slot]
        if 3 * count > 2 * len(slots):  # Probes stay short while a third of the slots are free.
            slots = _spread(text, starts, ends, first[:count], 2 * len(slots))
    return numbers, slots, first[:count]


@kernel
def _spread(text: Bytes, starts: Longs, ends: Longs, spans: Ints, slot_count: int) -> Ints:
    slots = np.full(slot_count, ABSENT, np.int32)
    for number, span in enumerate(spans):
        slot = _home_slot(text, starts[span], ends[span], slot_count)
        while slots[slot] != ABSENT:
            slot = (slot + 1) & (slot_count - 1)
        slots[slot] = number
    return slots


@kernel
def _find(text: Bytes, offsets: Ints, slots: Ints, wanted: Bytes, wanted_offsets: Ints) -> Ints:
    numbers = np.empty(len(wanted_offsets) - 1, np.int32)
    for string in range(len(numbers)):
        start, end = wanted_offsets[string], wanted_offsets[string + 1] - 1
        slot = _home_slot(wanted, start, end, len(slots))
        while slots[slot] != ABSENT:
            number = slots[slot]
            if _same(wanted, start, end, text, offsets[number], offsets[number + 1] - 1):
                break
            slot = (slot + 1) & (len(slots) - 1)
        numbers[string] = slots[slot]
    return numbers


@kernel
def _copy_spans(text: Bytes, starts: Longs, ends: Longs, offsets: Ints) -> Bytes:
    copied = np.zeros(offsets[-1], np.uint8)
    for span in range(len(starts)):
        for step in range(ends[span] - starts[span]):
            copied[offsets[span] + step] = text[starts[span] + step]
    return copied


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
