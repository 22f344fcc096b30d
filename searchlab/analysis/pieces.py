"""Cut short texts into pieces that can be analysed apart, and remember each piece's terms."""

from collections.abc import Callable, Sequence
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
_MAX_BYTES = 1 << 18  # of pieces. With their terms, they take about 25 times as much memory.


class PieceCache:
    """Threads may share one. When it is full, it starts again."""

    def __init__(self, version: int) -> None:
        self._version = version
        self._known: dict[bytes, tuple[str | None, ...]] = {}
        self._bytes = 0

    def word_terms(self, texts: Sequence[str], reduce: Reduce) -> list[list[str | None]]:
        """For each text, the term of each word, or None for a stop word."""
        rows, known = list(map(_cut, texts)), self._known
        if new := {piece for pieces in rows for piece in pieces if piece not in known}:
            words = _split(list(new), self._version)
            terms = iter(reduce(list(chain.from_iterable(words)))[1])
            for piece, count in zip(new, map(len, words), strict=True):
                known[piece] = tuple(islice(terms, count))
            self._bytes += sum(map(len, new))
            if self._bytes > _MAX_BYTES:
                self._known, self._bytes = {}, 0  # Another thread may be reading the old one.
        return [[term for piece in pieces for term in known[piece]] for pieces in rows]


def _cut(text: str) -> list[bytes]:
    """At ASCII spaces and punctuation, unless that could cut a terminal code."""
    encoded = compose(text).encode(errors="replace")
    return [encoded] if _ESCAPE in text else encoded.translate(_TO_SPACES).split()


def _split(pieces: list[bytes], version: int) -> list[list[str]]:
    """Each piece's words. ASCII letters and digits are always one."""
    if all(map(bytes.isalnum, pieces)):
        return [[piece.lower().decode()] for piece in pieces]
    found = locate_words(list(map(bytes.decode, pieces)), version)
    text, spans = found.text.tobytes(), zip(found.starts.tolist(), found.ends.tolist(), strict=True)
    words = [text[start:end].decode() for start, end in spans]
    return [words[first:after] for first, after in pairwise(found.offsets.tolist())]
