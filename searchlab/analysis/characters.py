"""What part each Unicode character plays in a word."""

import unicodedata

import numpy as np

from searchlab.arrays import Bytes, Ints

# A run of characters of one kind is a word, or is cut into overlapping grams of the kind's size.
UNCLASSIFIED = 0
SINGLES = 1
BIGRAMS = 2
TRIGRAMS = 3
WORD = 4
SEPARATOR = 5

# Scripts that put no space between words, or (Korean) between a word and its particles.
_GRAMS_BY_NAME = {
    ("CJK ", "IDEOGRAPHIC "): SINGLES,
    ("HIRAGANA", "KATAKANA", "HANGUL"): BIGRAMS,
    ("THAI ", "LAO ", "KHMER ", "MYANMAR "): TRIGRAMS,
}
# The soft hyphen and the zero-width joiners sit inside words, and folding removes them.
INVISIBLE = "\u00ad\u200c\u200d"

# Classifying all of Unicode takes a second, so a character is classified when it is first met.
KINDS: Bytes = np.zeros(0x110000, np.uint8)


def classify(code_points: Ints) -> None:
    for code_point in code_points.tolist():
        KINDS[code_point] = _kind(chr(code_point))


def _kind(character: str) -> int:
    if character in INVISIBLE:
        return WORD
    name = unicodedata.name(character, "")
    if unicodedata.category(character)[0] not in "LMN" or name.startswith("VARIATION"):
        return SEPARATOR
    return next((kind for names, kind in _GRAMS_BY_NAME.items() if name.startswith(names)), WORD)


classify(np.arange(128, dtype=np.int32))
