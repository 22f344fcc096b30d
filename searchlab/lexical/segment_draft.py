"""A segment in the making. Text becomes word numbers as it arrives, and is not kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import STOPPED
from searchlab.analysis.encoded_texts import EncodedTexts
from searchlab.analysis.strings import ABSENT, Dictionary, Interner, Strings
from searchlab.analysis.term_cache import TermCache
from searchlab.analysis.word_splitter import locate_encoded_words
from searchlab.arrays import Ints, Longs, Out, narrowed, offsets_of
from searchlab.kernels import kernel
from searchlab.lexical.inversion import invert
from searchlab.lexical.segment import SegmentArrays
from searchlab.lexical.word_list import WordList, pack_words

# Splitting takes several bytes of memory for each character, so it gets no more than this at once.
_MOST_CHARACTERS = 750_000
_BLANK, _LINE_END = re.compile(b"[ \n]"), re.compile(b"\n")


@dataclass
class Rows:
    """A batch for a draft."""

    numbers: list[int] = field(default_factory=list)
    # In pieces: each row's title, text and any emphasis.
    texts: list[EncodedTexts] = field(default_factory=list)
    names: list[list[str]] = field(default_factory=list)  # each section's identifiers


class RowTokens(NamedTuple):
    """The rows' texts as numbers, end to end."""

    tokens: Ints  # each a number in `spellings`, or negative for an identifier
    sizes: Longs  # (rows, texts of a row), in tokens
    spellings: Strings  # folded, and not stemmed
    terms: Strings
    term_of_token: Ints  # a number in `terms`, or STOPPED


class SegmentDraft:
    """Only `finish` uses the cache, so another draft may take rows on another thread meanwhile."""

    def __init__(self, cache: TermCache) -> None:
        self._cache = cache
        self._words = Interner()
        self._tokens: list[Ints] = []  # every word's number, in pieces
        # For each batch:
        self._numbers: list[Longs] = []
        self._sizes: list[Longs] = []  # (rows, texts of a row), in words

    def add(self, rows: Rows) -> None:
        sizes = self._read(EncodedTexts.joined(rows.texts))
        self._numbers.append(np.array(rows.numbers, np.int64))
        self._sizes.append(sizes.reshape(len(rows.numbers), -1))

    def take_tokens(self) -> RowTokens:
        """Call either this or `finish`, once, after at least one row."""
        terms = Interner(self._words.size + 1)
        spellings, term_of_token = self._number_terms(terms)
        tokens, sizes = np.concatenate(self._tokens), np.concatenate(self._sizes)
        self._tokens.clear()
        return RowTokens(tokens, sizes, spellings, terms.strings, term_of_token)

    def finish(self) -> SegmentArrays:
        tokens, sizes, spellings, terms, term_of_token = self.take_tokens()
        field_offsets = offsets_of(np.column_stack([sizes[:, 0], sizes[:, 1:].sum(axis=1)]).ravel())
        witnesses = np.full(spellings.size, ABSENT, np.int32)
        _find_witnesses(tokens, field_offsets, field_offsets[1::2] + sizes[:, 1], witnesses)
        words = WordList(spellings, term_of_token[: spellings.size], witnesses)
        word_endings, word_numbers = pack_words(_written(words), terms)
        _replace(tokens, term_of_token)
        numbers = np.concatenate(self._numbers)
        least_number = numbers.min(keepdims=True)
        return SegmentArrays(
            least_number=least_number,
            number_steps=narrowed(numbers - least_number, np.uint16, np.int32, np.int64),
            term_text=terms.text,
            term_offsets=terms.offsets,
            term_slots=Dictionary.of(terms).slots,
            word_endings=word_endings,
            word_numbers=word_numbers,
            **invert(tokens, field_offsets, terms.size)._asdict(),
        )

    def _number_terms(self, terms: Interner) -> tuple[Strings, Ints]:
        """Each word folded, and for each value of a token, its term's number."""
        return self._cache.reduce(self._words.dictionary, terms)

    def _read(self, texts: EncodedTexts) -> Longs:
        """Add their words to the tokens, and count those of each."""
        return np.concatenate([self._read_span(texts, *span) for span in _spans(texts.lengths)])

    def _read_span(self, texts: EncodedTexts, start: int, stop: int) -> Longs:
        if texts.lengths[start] <= _MOST_CHARACTERS:
            return self._read_at_once(texts.part(start, stop))
        pieces = _pieces(texts.data, texts.offsets.item(start), texts.offsets.item(stop) - 1)
        return np.array([sum(self._read_at_once(piece).item() for piece in pieces)])

    def _read_at_once(self, texts: EncodedTexts) -> Longs:
        words = locate_encoded_words(texts, self._cache.analyzer.version)
        self._tokens.append(self._words.add(words.text, words.starts, words.ends))
        return np.diff(words.offsets)


def _spans(lengths: Longs) -> Iterator[tuple[int, int]]:
    """The texts that are split together. One that is too long is alone."""
    offsets, start = offsets_of(lengths), 0
    while start < len(lengths):
        fitting = int(offsets.searchsorted(offsets[start] + _MOST_CHARACTERS, "right")) - 1
        stop = max(fitting, start + 1)
        yield start, stop
        start = stop


def _pieces(data: bytes, start: int, end: int) -> Iterator[EncodedTexts]:
    """No word runs over a blank, but a terminal code may."""
    blank = _LINE_END if data.find(b"\x1b", start, end) >= 0 else _BLANK
    while cut := blank.search(data, start + _MOST_CHARACTERS, end):
        yield EncodedTexts.of([data[start : cut.start()].decode()])
        start = cut.end()
    yield EncodedTexts.of([data[start:end].decode()])


def _written(words: WordList) -> WordList:
    """Without stop words and mere emphasis, and in the order of their witnesses."""
    kept = np.flatnonzero((words.witnesses != ABSENT) & (words.terms != STOPPED))
    kept = kept[words.witnesses[kept].argsort(kind="stable")]
    return WordList(words.spellings.select(kept), words.terms[kept], words.witnesses[kept])


@kernel
def _find_witnesses(
    words: Ints, field_offsets: Longs, written_ends: Longs, witnesses: Out[Ints]
) -> None:
    """The first row in which each word is written, and is not merely emphasis."""
    for row in range(len(written_ends) - 1, -1, -1):
        for word in words[field_offsets[2 * row] : written_ends[row]]:
            witnesses[word] = row


@kernel
def _replace(numbers: Out[Ints], table: Ints) -> None:
    for place, number in enumerate(numbers):
        numbers[place] = table[number]
