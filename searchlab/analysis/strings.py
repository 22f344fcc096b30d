"""Strings in flat arrays, and a hash table over them that works straight from a mapped file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Array, Bytes, Ints, Longs, Matrix, Out
from searchlab.kernels import kernel, subroutine

ABSENT = -1

_KEY_BYTES = 12  # An `Interner` knows a string this short by two integers.
_MOST_RECENT = 1 << 15
# For each size of a string, the bits of those two that hold it.
_KEY_MASKS = np.frombuffer(
    b"".join((b"\xff" * size).ljust(16, b"\0") for size in range(_KEY_BYTES + 1)), "<i8"
).reshape(-1, 2)


class Strings(NamedTuple):
    """UTF-8 strings end to end, each followed by NUL, so that one `split` decodes them all."""

    text: Bytes
    offsets: Ints

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Strings":
        return cls.from_bytes(terminated(strings))

    @classmethod
    def from_bytes(cls, encoded: bytes | bytearray | Bytes) -> "Strings":
        text = np.frombuffer(encoded, np.uint8)
        offsets = np.empty(_count_strings(text) + 1, np.int32)
        _find_starts(text, offsets)
        return cls(text, offsets)

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def spans(self) -> tuple[Longs, Longs]:
        offsets = self.offsets.astype(np.int64)
        return offsets[:-1], offsets[1:] - 1

    def decode(self) -> list[str]:
        return str(self.text.data[:-1], "utf-8").split("\0") if len(self.text) else []

    def select(self, numbers: Array) -> "Strings":
        numbers = np.ascontiguousarray(numbers, np.int32)
        offsets = np.empty(len(numbers) + 1, np.int32)
        text = np.empty(_lay_out(self.offsets, numbers, offsets), np.uint8)
        _copy_strings(self, numbers, text)
        return Strings(text, offsets)

    def take(self, numbers: Array) -> list[str]:
        return self.select(numbers).decode()


class Dictionary(NamedTuple):
    """Distinct strings, numbered. `slots` is an open-addressing table of those numbers."""

    strings: Strings
    slots: Ints

    @classmethod
    def of(cls, distinct: Strings) -> "Dictionary":
        """With the fewest slots that keep probes short: a third are free."""
        return cls(distinct, _slots_for(distinct, distinct.size * 3 // 2 + 1))

    def find(self, wanted: Strings) -> Ints:
        """The number of each wanted string, or ABSENT."""
        numbers = np.empty(wanted.size, np.int32)
        _find(self, wanted, numbers)
        return numbers


class _Table(NamedTuple):
    """A dictionary with room to spare."""

    text: Out[Bytes]
    offsets: Out[Ints]
    slots: Out[Ints]
    # A cache of short strings: each row has 12 bytes of one, padded with NUL, and then its number.
    # Most words are found there with one read of memory, and no loop over their letters.
    recent: Out[Matrix[Longs]]


class Interner:
    """Numbers distinct strings in order of first appearance, and grows as it meets more."""

    def __init__(self, capacity: int = 1024) -> None:
        self.size = 0
        self._table = _Table(
            np.empty(16 * capacity, np.uint8),
            np.zeros(capacity + 1, np.int32),
            np.full(2 * capacity, ABSENT, np.int32),
            _empty_cache(capacity),
        )

    @property
    def strings(self) -> Strings:
        text, offsets, _, _ = self._table
        return Strings(text[: offsets[self.size]], offsets[: self.size + 1])

    @property
    def dictionary(self) -> Dictionary:
        """It is valid until the next `add`."""
        return Dictionary(self.strings, self._table.slots)

    def add(self, text: Bytes, starts: Longs, ends: Longs) -> Ints:
        """The number of each span of `text`."""
        numbers, done = np.empty(len(starts), np.int32), 0
        while True:
            done, self.size = _intern(self._table, self.size, text, starts, ends, done, numbers)
            if done == len(starts):
                return numbers
            self._make_room(ends.item(done) - starts.item(done))

    def add_all(self, strings: Strings) -> Ints:
        return self.add(strings.text, *strings.spans())

    def _make_room(self, length: int) -> None:
        """For one more string, of this many bytes."""
        text, offsets, slots, recent = self._table
        if (needed := offsets.item(self.size) + length + 1) > len(text):
            text = _enlarged(text, 2 * needed)
        if self.size == len(offsets) - 1:
            offsets = _enlarged(offsets, 2 * self.size + 1)
            slots = _slots_for(self.strings, 4 * self.size)
            if len(recent) < _MOST_RECENT:
                recent = _empty_cache(2 * self.size)
        self._table = _Table(text, offsets, slots, recent)


def terminated(strings: Sequence[str]) -> bytes:
    """As `Strings` has them. None may hold a NUL."""
    return "\0".join([*strings, ""]).encode()


def intern(text: Bytes, starts: Longs, ends: Longs) -> tuple[Ints, Dictionary]:
    """Number the distinct spans of `text` in order of first appearance."""
    interner = Interner(min(len(starts) + 1, 1 << 14))
    return interner.add(text, starts, ends), interner.dictionary


def _enlarged(array: Array, size: int) -> Array:
    larger = np.empty(size, array.dtype)
    larger[: len(array)] = array
    return larger


def _empty_cache(rows: int) -> Matrix[Longs]:
    """No UTF-8 has all its bits set."""
    return np.full((min(rows, _MOST_RECENT), 2), -1, np.int64)


def _slots_for(distinct: Strings, count: int) -> Ints:
    slots = np.full(count, ABSENT, np.int32)
    _fill_slots(distinct, slots)
    return slots


# The loops below count in unsigned integers, which spares numba's check for a negative index.


@subroutine
def hash_of(text: Bytes, start: int, end: int) -> int:
    """FNV-1a with its high half folded in. Stored dictionaries depend on this exact function."""
    state = np.uint64(0xCBF29CE484222325)
    for place in range(np.uint64(start), np.uint64(end)):
        state = (state ^ np.uint64(text[place])) * np.uint64(0x100000001B3)
    return int(np.int64(np.uint32(state ^ (state >> np.uint64(32)))))


@subroutine
def find_string(
    known: Bytes, offsets: Ints, slots: Ints, hashed: int, text: Bytes, start: int, end: int
) -> int:
    """The number in a dictionary of this span of `text`, or ABSENT."""
    return int(slots[_probe(known, offsets, slots, hashed, text, start, end)])


@subroutine
def same_bytes(text: Bytes, start: int, other: Bytes, other_start: int, size: int) -> bool:
    step = 0
    while step < size and text[np.uint64(start + step)] == other[np.uint64(other_start + step)]:
        step += 1
    return step == size


@subroutine
def _probe(
    known: Bytes, offsets: Ints, slots: Ints, hashed: int, text: Bytes, start: int, end: int
) -> np.uint64:
    """The slot of this span of `text`, or the free one where it belongs."""
    slot = np.uint64(np.uint32(hashed) % np.uint32(len(slots)))
    while slots[slot] != ABSENT:
        first, after = offsets[np.uint64(slots[slot])], offsets[np.uint64(slots[slot] + 1)]
        if after - first - 1 == end - start and same_bytes(known, first, text, start, end - start):
            break
        slot += np.uint64(1)
        if slot == np.uint64(len(slots)):
            slot = np.uint64(0)
    return slot


@subroutine
def copy_bytes(source: Bytes | bytes, start: int, end: int, target: Bytes, place: int) -> int:
    """Returns where the copy ends in `target`."""
    for step in range(end - start):
        target[np.uint64(place + step)] = source[np.uint64(start + step)]
    return place + end - start


@subroutine
def _little_endian(text: Bytes, start: int, size: int) -> int:
    """The compiler makes this one read."""
    value = 0
    for step in range(size):
        value |= int(np.int64(text[np.uint64(start) + np.uint64(step)])) << (8 * step)
    return value


@subroutine
def _cache_key(text: Bytes, start: int, size: int, rows: int) -> tuple[int, int, np.uint64]:
    """A short string's first eight bytes, its next four, and its row in the cache."""
    head = _little_endian(text, start, 8) & _KEY_MASKS[np.uint64(size), 0]
    tail = _little_endian(text, start + 8, 4) & _KEY_MASKS[np.uint64(size), 1]
    mixed = np.uint64(head + tail) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    return head, tail, mixed * np.uint64(rows) >> np.uint64(32)


@kernel
def _intern(
    table: _Table,
    size: int,
    text: Bytes,
    starts: Longs,
    ends: Longs,
    first: int,
    numbers: Out[Ints],
) -> tuple[int, int]:
    """Number the spans from `first` until the table is full. Returns the next, and its size."""
    known, offsets, slots, recent = table
    for span in range(first, len(starts)):
        start, end = starts[span], ends[span]
        is_short = end - start <= _KEY_BYTES and start + _KEY_BYTES <= len(text)
        if is_short:
            head, tail, row = _cache_key(text, start, end - start, len(recent))
            if recent[row, 0] == head and recent[row, 1] & 0xFFFFFFFF == tail:
                numbers[span] = recent[row, 1] >> 32
                continue
        slot = _probe(known, offsets, slots, hash_of(text, start, end), text, start, end)
        if slots[slot] == ABSENT:
            if size == len(offsets) - 1 or offsets[size] + end - start >= len(known):
                return span, size
            terminator = copy_bytes(text, start, end, known, offsets[size])
            known[terminator] = 0
            offsets[size + 1] = terminator + 1
            slots[slot] = size
            size += 1
        numbers[span] = slots[slot]
        if is_short:
            recent[row, 0], recent[row, 1] = head, int(np.int64(slots[slot])) << 32 | tail
    return len(starts), size


@kernel
def _fill_slots(distinct: Strings, slots: Out[Ints]) -> None:
    text, offsets = distinct
    for number in range(len(offsets) - 1):
        start, end = offsets[number], offsets[number + 1] - 1
        slots[_probe(text, offsets, slots, hash_of(text, start, end), text, start, end)] = number


@kernel
def _find(dictionary: Dictionary, wanted: Strings, numbers: Out[Ints]) -> None:
    (known, offsets), slots = dictionary
    for string in range(len(numbers)):
        start, end = wanted.offsets[string], wanted.offsets[string + 1] - 1
        hashed = hash_of(wanted.text, start, end)
        numbers[string] = find_string(known, offsets, slots, hashed, wanted.text, start, end)


@kernel
def _count_strings(text: Bytes) -> int:
    count = 0
    for place in range(len(text)):
        count += text[place] == 0
    return count


@kernel
def _find_starts(text: Bytes, offsets: Out[Ints]) -> None:
    offsets[0] = place = 0
    string = 1
    while string < len(offsets):  # Each byte may be the last, so no branch need guess.
        offsets[string] = place + 1
        string += text[place] == 0
        place += 1


@kernel
def _lay_out(offsets: Ints, numbers: Ints, new_offsets: Out[Ints]) -> int:
    """Where these strings start when laid end to end. Returns their size."""
    new_offsets[0] = size = 0
    for place, number in enumerate(numbers):
        size += offsets[number + 1] - offsets[number]
        new_offsets[place + 1] = size
    return size


@kernel
def _copy_strings(strings: Strings, numbers: Ints, target: Out[Bytes]) -> None:
    text, offsets = strings
    size = 0
    for number in numbers:
        size = copy_bytes(text, offsets[number], offsets[number + 1], target, size)
