"""Find the words in UTF-8 bytes."""

import numpy as np

from searchlab.analysis.characters import APOSTROPHE, KINDS, SEPARATOR, UNCLASSIFIED, WORD, classify
from searchlab.arrays import Bytes, Ints, Longs
from searchlab.jit import kernel, subroutine

_PLUS, _SHARP, _LETTER_S = map(ord, "+#s")


def split_words(text: Bytes, version: int) -> tuple[Longs, Longs]:
    """Where each word starts and ends. `text` has its ASCII in lower case, and ends in a NUL."""
    classify(np.unique(_unclassified(text, KINDS[version])), version)
    return _split(text, KINDS[version])


@subroutine
def _decode(text: Bytes, place: int) -> tuple[int, int]:
    """The code point at `place`, and where the next one starts."""
    point, size = int(np.int64(text[place])), 1
    if point >= 0x80:
        size = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
        point &= 0x7F >> size
        for step in range(1, size):
            point = point << 6 | (text[place + step] & 0x3F)
    return point, place + size


@kernel
def _unclassified(text: Bytes, kinds: Bytes) -> Ints:
    points = np.empty(len(text) // 2, np.int32)
    count = 0
    for place in range(len(text)):
        if text[place] >= 0xC0:  # The first byte of a character beyond ASCII.
            points[count] = _decode(text, place)[0]
            count += kinds[points[count]] == UNCLASSIFIED
    return points[:count]


@kernel
def _split(text: Bytes, kinds: Bytes) -> tuple[Longs, Longs]:
    # A word and its separator take two bytes at least, and a gram's first character three.
    starts = np.empty(len(text) // 2 + 1, np.int64)
    ends = np.empty(len(text) // 2 + 1, np.int64)
    count = start = 0
    while start < len(text):
        point, end = _decode(text, start)
        kind = kinds[point]
        if kind >= SEPARATOR:
            start = end
            continue
        characters = 1
        point, after = _decode(text, end)
        while kinds[point] == kind and (kind == WORD or characters < kind):
            end, characters = after, characters + 1
            point, after = _decode(text, end)
        if end - start == 1 and kind == WORD and text[start] > ord("9"):
            end += _language_suffix(text, end)
        starts[count], ends[count] = start, end
        count += 1
        if kind != WORD and kinds[point] == kind:  # The run goes on: slide the gram by one.
            start = _decode(text, start)[1]
        elif kinds[point] == APOSTROPHE and _is_lone_s(text, after, kinds):
            start = after + 1
        else:
            start = end
    return starts[:count], ends[:count]


@subroutine
def _language_suffix(text: Bytes, place: int) -> int:
    """The size of the `++` or `#` that sets C++ and C# apart from vitamin C."""
    return 2 if text[place] == _PLUS and text[place + 1] == _PLUS else int(text[place] == _SHARP)


@subroutine
def _is_lone_s(text: Bytes, place: int, kinds: Bytes) -> bool:
    """A possessive's `s` is no word."""
    return bool(text[place] == _LETTER_S and kinds[_decode(text, place + 1)[0]] != WORD)
