"""Text to terms: split into words, fold, drop stop words, stem."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from searchlab.analysis.hidden import visible
from searchlab.analysis.korean import with_nouns
from searchlab.analysis.letter_folds import fold
from searchlab.analysis.stemmers import ENGLISH, stems
from searchlab.analysis.strings import Dictionary, Strings, intern
from searchlab.analysis.terminal_codes import strip_terminal_codes
from searchlab.analysis.word_splitter import split_words
from searchlab.arrays import Ints, Longs, offsets_of

STOPPED = -1
# An index keeps its version until it is next updated, so older ones must go on as they were.
VERSION = 2

LUCENE_STOP_WORDS = (
    *("a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is"),
    *("it", "no", "not", "of", "on", "or", "such", "that", "the", "their", "then", "there"),
    *("these", "they", "this", "to", "was", "will", "with"),
)
_NARROW_KANA = re.compile("[\uff66-\uff9f]+")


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
        folded = [word if word.isascii() else fold(word, self.version) for word in spellings]
        term_of_word, dictionary = self._reduce(folded)
        return Tokens(dictionary, term_of_word[words], offsets, starts, ends, words, folded)

    def as_written(self, text: str) -> dict[str, str]:
        """Each term of a text, and the first word there that has it."""
        tokens, encoded = self.analyze([text]), compose(text).encode(errors="replace")
        terms, first = np.unique(tokens.terms, return_index=True)
        first = first[terms != STOPPED]
        spans = zip(tokens.starts[first].tolist(), tokens.ends[first].tolist(), strict=True)
        words = (strip_terminal_codes(encoded[start:end].decode()) for start, end in spans)
        return dict(zip(tokens.dictionary.strings.decode(), words, strict=True))

    def term(self, word: str) -> str | None:
        """Of one word that `find_words` found. A stop word has none."""
        if not (folded := fold(word, self.version)) or folded in self.stop_words:
            return None
        return stems([folded], self.stemmer, self.version)[0]

    def _reduce(self, folded: list[str]) -> tuple[Ints, Dictionary]:
        dropped = {*self.stop_words, ""}
        kept = ~np.fromiter(map(dropped.__contains__, folded), bool, len(folded))
        words = list(compress(folded, kept.tolist()))
        stemmed = Strings.of(stems(words, self.stemmer, self.version))
        terms = np.full(len(folded), STOPPED, np.int32)
        terms[kept], dictionary = intern(stemmed.text, *stemmed.spans())
        return terms, dictionary


def find_words(
    texts: Sequence[str], version: int = VERSION, as_phrase: bool = False
) -> tuple[Longs, Longs, Longs, Ints, list[str]]:
    """The `offsets`, `starts`, `ends` and `words` of Tokens, and the spellings before folding."""
    encoded = [
        text.encode() if text.isascii() else compose(text).encode(errors="replace")
        for text in texts
    ]
    text_offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)) + 1)
    whole, shown, beyond_ascii = b"\0".join([*encoded, b""]), None, []
    if version > 1:
        if not whole.isascii():
            spans = zip(texts, pairwise(text_offsets.tolist()), strict=True)
            beyond_ascii = [span for text, span in spans if not text.isascii()]
        shown = visible(whole, beyond_ascii)
    joined = np.frombuffer((shown.text if shown else whole).lower(), np.uint8)
    starts, ends = split_words(joined, version)
    if beyond_ascii:
        starts, ends = with_nouns(joined, starts, ends, as_phrase)
    words, distinct = intern(joined, starts, ends)
    if shown:
        starts = shown.starts_in_whole(starts)
        ends = np.maximum(shown.ends_in_whole(ends), starts)
    return starts.searchsorted(text_offsets), starts, ends, words, distinct.strings.decode()


def compose(text: str) -> str:
    """Join a letter and its accent, or a syllable's parts, so that no gram separates them."""
    if text.isascii():
        return text
    text = _NARROW_KANA.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return unicodedata.normalize("NFC", text)
