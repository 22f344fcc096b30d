"""Text to terms: split into words, fold, drop stop words, stem."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import Stemmer

from searchlab.analysis.characters import INVISIBLE
from searchlab.analysis.splitting import split_words
from searchlab.analysis.strings import Dictionary, Strings, intern
from searchlab.arrays import Ints, Longs, offsets_of

STOPPED = -1
NO_STEMMER = "none"
VERSION = 2

LUCENE_STOP_WORDS = (
    *("a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is"),
    *("it", "no", "not", "of", "on", "or", "such", "that", "the", "their", "then", "there"),
    *("these", "they", "this", "to", "was", "will", "with"),
)
_NARROW_KANA = re.compile("[\uff66-\uff9f]+")
_ACCENTS = re.compile(f"[\u0300-\u036f{INVISIBLE}]")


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

    def __call__(self, text: str) -> list[str]:
        """The terms of one text, in order. This is what scikit-learn takes as `analyzer`."""
        tokens = self.analyze([text])
        return tokens.dictionary.strings.take(tokens.terms[tokens.terms != STOPPED])

    def analyze(self, texts: Sequence[str]) -> Tokens:
        """Kernels handle each word; Python sees each distinct word once."""
        offsets, starts, ends, words, spellings = find_words(texts, self.version)
        folded = [word if word.isascii() else fold(word) for word in spellings]
        term_of_word, dictionary = self._reduce(folded)
        return Tokens(dictionary, term_of_word[words], offsets, starts, ends, words, folded)

    def as_written(self, text: str) -> dict[str, str]:
        """Each term of a text, and the first word there that has it."""
        tokens, encoded = self.analyze([text]), compose(text).encode(errors="replace")
        terms, first = np.unique(tokens.terms, return_index=True)
        first = first[terms != STOPPED]
        spans = zip(tokens.starts[first].tolist(), tokens.ends[first].tolist(), strict=True)
        words = (encoded[start:end].decode() for start, end in spans)
        return dict(zip(tokens.dictionary.strings.decode(), words, strict=True))

    def term(self, word: str) -> str | None:
        """Of one word that `find_words` found. A stop word has none."""
        if not (folded := fold(word)) or folded in self.stop_words:
            return None
        return self._stems([folded])[0]

    def _stems(self, words: list[str]) -> list[str]:
        # A stemmer is not thread-safe, and with no cache it is cheap to make.
        return (
            words
            if self.stemmer == NO_STEMMER
            else Stemmer.Stemmer(self.stemmer, 0).stemWords(words)
        )

    def _reduce(self, folded: list[str]) -> tuple[Ints, Dictionary]:
        dropped = {*self.stop_words, ""}
        kept = ~np.fromiter(map(dropped.__contains__, folded), bool, len(folded))
        stems = Strings.of(self._stems(list(compress(folded, kept.tolist()))))
        terms = np.full(len(folded), STOPPED, np.int32)
        terms[kept], dictionary = intern(stems.text, *stems.spans())
        return terms, dictionary


def find_words(
    texts: Sequence[str], version: int = VERSION
) -> tuple[Longs, Longs, Longs, Ints, list[str]]:
    """The `offsets`, `starts`, `ends` and `words` of Tokens, and the spellings before folding."""
    encoded = [
        text.encode() if text.isascii() else compose(text).encode(errors="replace")
        for text in texts
    ]
    text_offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)) + 1)
    joined = np.frombuffer(b"\0".join([*encoded, b""]).lower(), np.uint8)
    starts, ends = split_words(joined)
    words, distinct = intern(joined, starts, ends)
    return starts.searchsorted(text_offsets), starts, ends, words, distinct.strings.decode()


def compose(text: str) -> str:
    """Join a letter and its accent, or a syllable's parts, so that no gram separates them."""
    if text.isascii():
        return text
    text = _NARROW_KANA.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return unicodedata.normalize("NFC", text)


def fold(word: str) -> str:
    """Remove the differences of case, width, ligatures and accents."""
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
    return unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed))
