"""A segment in the making. Text becomes word numbers as it arrives, and is not kept."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from searchlab.analysis.analyzer import STOPPED
from searchlab.analysis.strings import ABSENT, Dictionary, Interner, Strings
from searchlab.analysis.term_cache import TermCache
from searchlab.analysis.word_splitter import locate_words
from searchlab.arrays import Ints, Longs, Out, narrowed, offsets_of
from searchlab.kernels import kernel
from searchlab.lexical.inversion import invert
from searchlab.lexical.segment import SegmentArrays
from searchlab.lexical.word_list import WordList, pack_words

# Splitting takes several bytes of memory for each character, so it gets no more than this at once.
_MOST_CHARACTERS = 750_000
_BLANK, _LINE_END = re.compile("[ \n]"), re.compile("\n")


@dataclass
class Rows:
    """A batch for a draft."""

    numbers: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # each row's title, text and any emphasis
    names: list[list[str]] = field(default_factory=list)  # each section's identifiers

    def add_records(
        self, numbers: Sequence[int], titles: Sequence[str], texts: Sequence[str]
    ) -> None:
        fields = [""] * (2 * len(numbers))
        fields[0::2], fields[1::2] = titles, texts
        self.numbers += numbers
        self.texts += fields


class SegmentDraft:
    """Only `finish` uses the cache, so another draft may take rows on another thread meanwhile."""

    def __init__(self, cache: TermCache) -> None:
        self._cache = cache
        self._words = Interner()
        self._tokens = bytearray()  # every word's number as an int32. It grows without a copy.
        # For each batch:
        self._numbers: list[Longs] = []
        self._sizes: list[Longs] = []  # (rows, texts of a row), in words

    def add(self, rows: Rows) -> None:
        self._numbers.append(np.array(rows.numbers, np.int64))
        self._sizes.append(self._read(rows.texts).reshape(len(rows.numbers), -1))

    def finish(self) -> SegmentArrays:
        """Call it once, after at least one row."""
        terms = Interner(self._words.size + 1)
        spellings, term_of_token = self._number_terms(terms)
        tokens, sizes = np.frombuffer(self._tokens, np.int32), np.concatenate(self._sizes)
        field_offsets = offsets_of(np.column_stack([sizes[:, 0], sizes[:, 1:].sum(axis=1)]).ravel())
        witnesses = np.full(spellings.size, ABSENT, np.int32)
        _find_witnesses(tokens, field_offsets, field_offsets[1::2] + sizes[:, 1], witnesses)
        words = WordList(spellings, term_of_token[: spellings.size], witnesses)
        word_endings, word_numbers = pack_words(_written(words), terms.strings)
        _replace(tokens, term_of_token)
        numbers = np.concatenate(self._numbers)
        least_number = numbers.min(keepdims=True)
        return SegmentArrays(
            least_number=least_number,
            number_steps=narrowed(numbers - least_number, np.uint16, np.int32, np.int64),
            term_text=terms.strings.text,
            term_offsets=terms.strings.offsets,
            term_slots=Dictionary.of(terms.strings).slots,
            word_endings=word_endings,
            word_numbers=word_numbers,
            **invert(tokens, field_offsets, terms.size)._asdict(),
        )

    def _number_terms(self, terms: Interner) -> tuple[Strings, Ints]:
        """Each word folded, and for each value of a token, its term's number."""
        return self._cache.reduce(self._words.dictionary, terms)

    def _read(self, texts: Sequence[str]) -> Longs:
        """Add their words to the tokens, and count those of each."""
        if sum(map(len, texts)) <= _MOST_CHARACTERS:
            return self._read_at_once(texts)
        if half := len(texts) // 2:
            return np.concatenate([self._read(texts[:half]), self._read(texts[half:])])
        return np.array([sum(self._read_at_once([piece]).item() for piece in _pieces(*texts))])

    def _read_at_once(self, texts: Sequence[str]) -> Longs:
        words = locate_words(texts, self._cache.analyzer.version)
        self._tokens += self._words.add(words.text, words.starts, words.ends).data
        return np.diff(words.offsets)


def _pieces(text: str) -> Iterator[str]:
    """No word runs over a blank, but a terminal code may."""
    start, blank = 0, _LINE_END if "\x1b" in text else _BLANK
    while cut := blank.search(text, start + _MOST_CHARACTERS):
        yield text[start : cut.start()]
        start = cut.end()
    yield text[start:]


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
