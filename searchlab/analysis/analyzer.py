"""Text to terms: split into words, fold, drop stop words, stem."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from searchlab.analysis import pieces
from searchlab.analysis.letter_folds import fold
from searchlab.analysis.stemmers import ENGLISH, stems
from searchlab.analysis.strings import Dictionary, Strings, intern
from searchlab.analysis.terminal_codes import strip_terminal_codes
from searchlab.analysis.word_cache import WordCache
from searchlab.analysis.word_splitter import compose as compose
from searchlab.analysis.word_splitter import locate_words
from searchlab.arrays import Ints, Longs

PieceTerms = WordCache[bytes, tuple[str | None, ...]]

STOPPED = -1
# An index keeps its version until it is next updated, so older ones must go on as they were.
VERSION = 2

LUCENE_STOP_WORDS = (
    *("a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is"),
    *("it", "no", "not", "of", "on", "or", "such", "that", "the", "their", "then", "there"),
    *("these", "they", "this", "to", "was", "will", "with"),
)


class Tokens(NamedTuple):
    """The words of several texts, end to end."""

    dictionary: Dictionary
    terms: Ints  # each word's number in `dictionary`, or STOPPED
    offsets: Longs  # text i has the words offsets[i]:offsets[i + 1]
    starts: Longs  # each word's bytes, in the texts joined by one byte
    ends: Longs
    words: Ints  # each word's number in `spellings`, which count in order of first appearance
    spellings: list[str]  # folded, and not stemmed


@dataclass(frozen=True)
class Analyzer:
    """The settings that an index records, so that its queries are read like its documents."""

    stemmer: str = "english"
    stop_words: tuple[str, ...] = LUCENE_STOP_WORDS
    version: int = VERSION  # of the rules that split and fold

    @property
    def is_english(self) -> bool:
        return self.stemmer in (*ENGLISH, "porter")

    def __call__(self, text: str) -> list[str]:
        """The terms of one text, in order. This is what scikit-learn takes as `analyzer`."""
        tokens = self.analyze([text])
        return tokens.dictionary.strings.take(tokens.terms[tokens.terms != STOPPED])

    def analyze(self, texts: Sequence[str], as_phrase: bool = False) -> Tokens:
        """Kernels handle each word; Python sees each distinct word once.

        A phrase's words may go on in a document, so none is taken for a Korean noun and particle.
        """
        offsets, starts, ends, words, spellings = find_words(texts, self.version, as_phrase)
        folded, terms = self.reduce(spellings)
        kept = Strings.of([term for term in terms if term is not None])
        numbers, dictionary = intern(kept.text, *kept.spans())
        term_of_word = np.full(len(terms), STOPPED, np.int32)
        term_of_word[np.array([term is not None for term in terms], bool)] = numbers
        return Tokens(dictionary, term_of_word[words], offsets, starts, ends, words, folded)

    def terms(self, texts: Sequence[str]) -> list[list[str]]:
        """The terms of each of some short texts, such as queries, whose words mostly recur."""
        rows, known = self._cut(texts)
        return [
            [term for piece in row for term in known[piece] if term is not None] for row in rows
        ]

    def word_terms(self, texts: Sequence[str]) -> list[list[str | None]]:
        """Like `terms`, with None in the place of each stop word."""
        rows, known = self._cut(texts)
        return [[term for piece in row for term in known[piece]] for row in rows]

    def _cut(self, texts: Sequence[str]) -> tuple[list[list[bytes]], PieceTerms]:
        rows, known = list(map(pieces.cut, texts)), self._piece_terms
        known.learn(chain.from_iterable(rows))
        return rows, known

    @cached_property
    def _piece_terms(self) -> PieceTerms:
        return WordCache(partial(pieces.terms_of, self.version, self.reduce))

    @cached_property
    def term_of(self) -> WordCache[str, str | None]:
        """For each word that `find_words` can find. A stop word has None."""
        return WordCache(self._terms_of)

    def _terms_of(self, spellings: list[str]) -> list[str | None]:
        return self.reduce(spellings)[1]

    def as_written(self, text: str) -> dict[str, str]:
        """Each term of a text, and the first word there that has it."""
        tokens, encoded = self.analyze([text]), compose(text).encode(errors="replace")
        terms, first = np.unique(tokens.terms, return_index=True)
        first = first[terms != STOPPED]
        spans = zip(tokens.starts[first].tolist(), tokens.ends[first].tolist(), strict=True)
        words = (strip_terminal_codes(encoded[start:end].decode()) for start, end in spans)
        return dict(zip(tokens.dictionary.strings.decode(), words, strict=True))

    @cached_property
    def dropped(self) -> frozenset[str]:
        """The folded words that have no term."""
        return frozenset({*self.stop_words, ""})

    def reduce(self, spellings: list[str]) -> tuple[list[str], list[str | None]]:
        """Each word folded, and its term. A stop word has none."""
        (folded, stemmed), dropped = self.fold_and_stem(spellings), self.dropped
        pairs = zip(folded, stemmed, strict=True)
        return folded, [None if word in dropped else stem for word, stem in pairs]

    def fold_and_stem(self, spellings: list[str]) -> tuple[list[str], list[str]]:
        folded = [word if word.isascii() else fold(word, self.version) for word in spellings]
        return folded, stems(folded, self.stemmer, self.version)


def find_words(
    texts: Sequence[str], version: int = VERSION, as_phrase: bool = False
) -> tuple[Longs, Longs, Longs, Ints, list[str]]:
    """The `offsets`, `starts`, `ends` and `words` of Tokens, and the spellings before folding."""
    text, starts, ends, offsets, shown, *_ = locate_words(texts, version, as_phrase)
    words, distinct = intern(text, starts, ends)
    if shown:
        starts = shown.starts_in_whole(starts)
        ends = np.maximum(shown.ends_in_whole(ends), starts)
    return offsets, starts, ends, words, distinct.strings.decode()
