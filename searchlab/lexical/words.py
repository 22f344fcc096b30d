"""Search a segment's words as they were written: by how they start, or by their spelling."""

import numpy as np

from searchlab.analysis.strings import Strings
from searchlab.arrays import Ints, Longs, Matrix, Out
from searchlab.kernels import kernel, subroutine


def starting_with(words: Strings, prefix: str) -> Longs:
    found = np.arange(words.size)
    for step, byte in enumerate(prefix.encode()):  # A shorter word drops out at its NUL.
        found = found[words.text[words.offsets[found] + step] == byte]
    return found


def distances(words: Strings, word: str, limit: int) -> Ints:
    """How many edits make each word of this one, or `limit + 1` for any more."""
    found = np.full(words.size, limit + 1, np.int32)
    table = np.empty((len(word) + limit + 1, len(word) + 1), np.int32)
    _distances(_code_points(str(words.text.data, "utf-8")), _code_points(word), limit, table, found)
    return found


def _code_points(text: str) -> Ints:
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


@kernel
def _distances(
    words: Ints, word: Ints, limit: int, table: Out[Matrix[Ints]], found: Out[Ints]
) -> None:
    number = start = 0
    for end in range(len(words)):
        if words[end] == 0:
            if abs(end - start - len(word)) <= limit:
                found[number] = _distance(words[start:end], word, limit, table)
            number, start = number + 1, end + 1


@subroutine
def _distance(one: Ints, other: Ints, limit: int, table: Ints) -> int:
    """An edit inserts, deletes or replaces a letter, or swaps two neighbours."""
    for column in range(len(other) + 1):
        table[0, column] = column
    for row in range(1, len(one) + 1):
        least = table[row, 0] = row
        for column in range(1, len(other) + 1):
            best = min(
                table[row - 1, column] + 1,
                table[row, column - 1] + 1,
                table[row - 1, column - 1] + (one[row - 1] != other[column - 1]),
            )
            is_swap = row > 1 and column > 1 and one[row - 1] == other[column - 2]
            if is_swap and one[row - 2] == other[column - 1]:
                best = min(best, table[row - 2, column - 2] + 1)
            table[row, column] = best
            least = min(least, best)
        if least > limit:
            return limit + 1
    return min(int(table[len(one), len(other)]), limit + 1)
