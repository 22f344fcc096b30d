"""The words of the live documents, before stemming."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.lexical.matches import holding_any
from searchlab.lexical.word_list import Word
from searchlab.lexical.words import distances, starting_with

if TYPE_CHECKING:
    from searchlab.store.folder_snapshot import FolderSnapshot

_PAGE = 256


def completions(snapshot: "FolderSnapshot", prefix: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for place, segment in enumerate(snapshot.segments):
        words = segment.words()
        numbers = starting_with(words.spellings, prefix)
        terms = segment.dictionary.strings.take(words.terms[numbers])
        for word, term in zip(words.take(numbers), terms, strict=True):
            if term not in seen and _is_live(snapshot, place, word):
                seen.add(term)
                yield term, word.spelling


def nearest_word(snapshot: "FolderSnapshot", word: str, limit: int) -> str | None:
    """The fewest edits win, and then the term that the most documents hold."""
    candidates = []
    for place, segment in enumerate(snapshot.segments):
        words = segment.words()
        edits = distances(words.spellings, word, limit)
        numbers = np.flatnonzero(edits <= limit)
        holders = snapshot.summary.holders[place][words.terms[numbers]]
        for number, near, held in zip(numbers, words.take(numbers), holders, strict=True):
            candidates.append((edits[number], -held, near, place))
    for _, _, near, place in sorted(candidates):
        if _is_live(snapshot, place, near):
            return near.spelling
    return None


def _is_live(snapshot: "FolderSnapshot", place: int, word: Word) -> bool:
    """A segment records one document with each word. If that has gone, others are read."""
    segment, ordinals = snapshot.segments[place], snapshot.summary.ordinals[place]
    if ordinals[word.witness] != ABSENT:
        return True
    holding = holding_any(segment, np.array([word.term], np.int32), None)
    numbers = segment.numbers[holding & (ordinals != ABSENT)]
    for start in range(0, len(numbers), _PAGE):
        documents = snapshot.documents(numbers[start : start + _PAGE])
        fields = [field for document in documents for field in (document.title, document.text)]
        if word.spelling in snapshot.analyzer.analyze(fields).spellings:
            return True
    return False
