"""What part each Unicode character plays in a word."""

import unicodedata
from collections.abc import Iterable

import numpy as np

from searchlab.arrays import Bytes
from searchlab.kernels import subroutine

# A run of characters of one kind is a word, or is cut into overlapping grams of the kind's size.
UNCLASSIFIED = 0
SINGLES = 1
BIGRAMS = 2
TRIGRAMS = 3
WORD = 4
SEPARATOR = 5
APOSTROPHE = 6  # a separator, after which a lone `s` is no word

# Scripts that put no space between words, or (Korean) between a word and its particles.
_GRAMS_BY_NAME = {
    ("CJK ", "IDEOGRAPHIC "): SINGLES,
    ("HIRAGANA", "KATAKANA", "HANGUL"): BIGRAMS,
    ("THAI ", "LAO ", "KHMER ", "MYANMAR "): TRIGRAMS,
}
# In version 1, the soft hyphen and the joiners sit inside words, and folding removes them.
INVISIBLE = "\u00ad\u200c\u200d"

# Classifying all of Unicode takes a second, so a character is classified when it is first met.
KINDS: dict[int, Bytes] = {version: np.zeros(0x110000, np.uint8) for version in (1, 2)}


@subroutine
def decode_point(text: Bytes | bytes, place: int) -> tuple[int, int]:
    """The code point at this byte of UTF-8, and where the next one starts."""
    point, size = int(np.int64(text[place])), 1
    if point >= 0x80:
        size = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
        point &= 0x7F >> size
        for step in range(1, size):
            point = point << 6 | (text[place + step] & 0x3F)
    return point, place + size


def classify(code_points: Iterable[int], version: int) -> None:
    for code_point in code_points:
        KINDS[version][code_point] = _kind(chr(code_point), version)


def _kind(character: str, version: int) -> int:
    if character in ("'’" if version == 1 else "'’‘ʼʻ＇´"):
        return APOSTROPHE
    if character in INVISIBLE or (version > 1 and character.isdecimal()):
        return WORD
    name = unicodedata.name(character, "")
    if version > 1 and name.startswith("KANGXI RADICAL"):  # as PDFs often spell ideographs
        return SINGLES
    if unicodedata.category(character)[0] not in "LMN" or name.startswith("VARIATION"):
        return SEPARATOR
    return next((kind for names, kind in _GRAMS_BY_NAME.items() if name.startswith(names)), WORD)


for _version in KINDS:
    classify(range(128), _version)
