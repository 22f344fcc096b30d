"""Words as ELMo's character network reads them: UTF-8 bytes between two marks. Needs no torch."""

from collections.abc import Sequence

import numpy as np

from searchlab.arrays import Ints

TEXT_START, TEXT_END, _WORD_START, _WORD_END, _PADDING = range(256, 261)
CHARACTERS = 261


def spell(words: Sequence[str | int], numbers: Sequence[int], characters: int) -> Ints:
    """A row for each word, or for TEXT_START or TEXT_END: its number, and then its characters."""
    rows = np.full((len(words), 1 + characters), _PADDING, np.int32)
    rows[:, 0], rows[:, 1] = numbers, _WORD_START
    for row, word in zip(rows, words, strict=True):
        codes = [word] if isinstance(word, int) else word.encode(errors="ignore")[: characters - 2]
        row[2 : 3 + len(codes)] = *codes, _WORD_END
    return rows
