"""A segment's words before stemming, for prefixes and "did you mean".

A word is stored as a change to its term: so many bytes cut from the end, and an ending put on.
Terms are numbered much as their words are ordered, and witnesses ascend, so both are stored as
differences. Nearly all these numbers are 0 or 1, and a word takes under two bytes.
"""

import zlib
from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import Strings, copy_bytes
from searchlab.arrays import Array, Bytes, Ints, Out
from searchlab.kernels import kernel
from searchlab.lexical.varints import pack, unpack


class Word(NamedTuple):
    spelling: str  # folded
    term: int
    witness: int  # the first row that holds it


class WordList(NamedTuple):
    """In order of first appearance."""

    spellings: Strings
    terms: Array
    witnesses: Array

    def take(self, numbers: Array) -> list[Word]:
        terms, witnesses = self.terms[numbers].tolist(), self.witnesses[numbers].tolist()
        return list(map(Word, self.spellings.take(numbers), terms, witnesses))


def pack_words(words: WordList, terms: Strings) -> tuple[Bytes, Bytes]:
    """The endings, and the numbers."""
    cuts, endings = np.empty(len(words.terms), np.int32), np.empty_like(words.spellings.text)
    size = _split_endings(words.spellings, terms, words.terms, cuts, endings)
    newest = np.maximum.accumulate(words.terms)
    steps = _rises(newest), newest - words.terms, _rises(words.witnesses)
    return (
        np.frombuffer(zlib.compress(endings[:size].data, 1), np.uint8),
        pack(np.concatenate([cuts, *steps])),
    )


def unpack_words(packed_endings: Bytes, packed_numbers: Bytes, terms: Strings) -> WordList:
    endings = Strings.from_bytes(zlib.decompress(packed_endings.data))
    cuts, rises, falls, steps = unpack(packed_numbers).reshape(4, -1)
    numbers = np.cumsum(rises, dtype=np.int32) - falls
    stem_sizes = np.diff(terms.offsets)[numbers] - 1 - cuts
    offsets = endings.offsets.copy()
    offsets[1:] += np.cumsum(stem_sizes, dtype=np.int32)
    text = np.empty(offsets[-1], np.uint8)
    _join_endings(terms, numbers, stem_sizes, endings, text)
    return WordList(Strings(text, offsets), numbers, np.cumsum(steps, dtype=np.int32))


def _rises(ascending: Ints) -> Ints:
    return np.diff(ascending, prepend=np.int32(0))


@kernel
def _split_endings(
    words: Strings, terms: Strings, numbers: Ints, cuts: Out[Ints], endings: Out[Bytes]
) -> int:
    size = 0
    for word, term in enumerate(numbers):
        in_word = words.offsets[word]
        in_term, term_end = terms.offsets[term], terms.offsets[term + 1] - 1
        while in_term < term_end and words.text[in_word] == terms.text[in_term]:
            in_word += 1
            in_term += 1
        cuts[word] = term_end - in_term
        size = copy_bytes(words.text, in_word, words.offsets[word + 1], endings, size)
    return size


@kernel
def _join_endings(
    terms: Strings, numbers: Ints, stem_sizes: Ints, endings: Strings, text: Out[Bytes]
) -> None:
    size = 0
    for word, term in enumerate(numbers):
        start = terms.offsets[term]
        size = copy_bytes(terms.text, start, start + stem_sizes[word], text, size)
        size = copy_bytes(
            endings.text, endings.offsets[word], endings.offsets[word + 1], text, size
        )
