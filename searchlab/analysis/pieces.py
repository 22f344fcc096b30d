"""Cut short texts into pieces that can be analysed apart, so that their terms can be remembered."""

from collections.abc import Callable
from itertools import chain, islice, pairwise

from searchlab.analysis.characters import KINDS, SEPARATOR
from searchlab.analysis.word_splitter import compose, locate_words

Reduce = Callable[[list[str]], tuple[list[str], list[str | None]]]  # as `Analyzer.reduce`

_ESCAPE = "\x1b"
_IN_NAMES = b"+#"  # as in C++ and C#
_CUTS = bytes(
    byte
    for byte in range(128)
    if all(kinds[byte] == SEPARATOR for kinds in KINDS.values()) and byte not in _IN_NAMES
)
_TO_SPACES = bytes.maketrans(_CUTS, b" " * len(_CUTS))


def cut(text: str) -> list[bytes]:
    """At ASCII spaces and punctuation, unless that could cut a terminal code."""
    encoded = compose(text).encode(errors="replace")
    return [encoded] if _ESCAPE in text else encoded.translate(_TO_SPACES).split()


def terms_of(version: int, reduce: Reduce, pieces: list[bytes]) -> list[tuple[str | None, ...]]:
    """For each piece, the term of each word, or None for a stop word."""
    words = _split(pieces, version)
    terms = iter(reduce(list(chain.from_iterable(words)))[1])
    return [tuple(islice(terms, count)) for count in map(len, words)]


def _split(pieces: list[bytes], version: int) -> list[list[str]]:
    """Each piece's words. ASCII letters and digits are always one."""
    if all(map(bytes.isalnum, pieces)):
        return [[piece.lower().decode()] for piece in pieces]
    found = locate_words(list(map(bytes.decode, pieces)), version)
    text, spans = found.text.tobytes(), zip(found.starts.tolist(), found.ends.tolist(), strict=True)
    words = [text[start:end].decode() for start, end in spans]
    return [words[first:after] for first, after in pairwise(found.offsets.tolist())]
