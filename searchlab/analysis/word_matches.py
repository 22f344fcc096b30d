"""Which words of some texts are a query's terms. Only those that could be one are stemmed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.stemmers import shared_opening
from searchlab.analysis.strings import ABSENT, copy_bytes, hash_of, same_bytes, terminated
from searchlab.analysis.word_splitter import locate_words
from searchlab.arrays import Bytes, Ints, Longs, Matrix, Out, Shorts
from searchlab.kernels import kernel, subroutine

_COMPARED = 4  # bytes at the start of a word
_TABLE = _COMPARED, 256
_ANY = 0  # the column of the openings that have ended
_RECENT = 128
_ASCII = 0x80


class WordMatches(NamedTuple):
    text: bytes  # the texts, composed, and each followed by NUL
    text_offsets: Longs
    offsets: Longs  # text i has the words offsets[i]:offsets[i + 1]
    starts: Longs  # each word's bytes
    ends: Longs
    terms: Ints  # each word's number among the wanted terms, or ABSENT


def word_matches(
    analyzer: Analyzer, wanted: Mapping[Any, int], texts: Sequence[str]
) -> WordMatches:
    text, starts, ends, offsets, shown, whole, edges = locate_words(texts, analyzer.version)
    openings = terminated([shared_opening(term, analyzer.stemmer) for term in wanted])
    # A byte lies in three grams at most.
    terms, spellings = np.empty(len(starts), np.int32), np.empty(4 * len(text), np.uint8)
    scratch = np.empty(_TABLE, np.uint16), np.empty(_RECENT, np.int64)
    size = _choose_words(text, starts, ends, openings, *scratch, terms, spellings)
    chosen, term_of = spellings[:size].tobytes().decode().split("\0"), analyzer.term_of
    term_of.learn(chosen)
    _renumber(terms, tuple([wanted.get(term_of[word], ABSENT) for word in chosen]))
    if shown:
        starts = shown.starts_in_whole(starts)
        ends = np.maximum(shown.ends_in_whole(ends), starts)
    return WordMatches(whole, edges, offsets, starts, ends, terms)


@kernel
def _choose_words(
    text: Bytes,
    starts: Longs,
    ends: Longs,
    openings: bytes,
    accepting: Out[Matrix[Shorts]],
    recent: Out[Longs],
    numbers: Out[Ints],
    spellings: Out[Bytes],
) -> int:
    """Number the words that may have one of the openings, or a letter that folding may change.

    Any other is ABSENT. A word that is still among the `recent` ones, by its hash, keeps its
    number. Returns the size of the numbered spellings, each of which ends in NUL.
    """
    _tabulate(openings, accepting)
    recent[:], count, size = ABSENT, 0, 0
    for word in range(len(starts)):
        start, end, agreeing, high_bits = starts[word], ends[word], 0xFFFF, 0
        for step in range(_COMPARED):
            byte = text[np.uint64(min(start + step, end))]
            agreeing &= accepting[step, byte] | accepting[step, _ANY]
            high_bits |= byte
        numbers[word] = ABSENT
        if not agreeing and high_bits < _ASCII:
            continue
        slot = hash_of(text, start, end) % _RECENT
        twin, recent[slot] = recent[slot], word
        is_as_long = twin != ABSENT and ends[twin] - starts[twin] == end - start
        if is_as_long and same_bytes(text, starts[twin], text, start, end - start):
            numbers[word] = numbers[twin]
        else:
            numbers[word], count = count, count + 1
            size = copy_bytes(text, start, end, spellings, size) + 1
            spellings[size - 1] = 0
    return size


@kernel
def _renumber(numbers: Out[Ints], new_numbers: tuple[int, ...]) -> None:
    for word, number in enumerate(numbers):
        if number != ABSENT:
            numbers[word] = new_numbers[number]


@subroutine
def _tabulate(openings: bytes, accepting: Shorts) -> None:
    """accepting[step, byte] has a bit for each opening with that byte there. Many share bits."""
    accepting[:] = 0
    count = step = 0
    for byte in openings:
        bit = 1 << count % 16
        if byte == 0:
            for later in range(step, _COMPARED):
                accepting[later, _ANY] |= bit
            count, step = count + 1, 0
        elif step < _COMPARED:
            accepting[step, byte] |= bit
            step += 1
