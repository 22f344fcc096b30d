"""The words of the live documents, before stemming."""

from collections.abc import Iterator

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints
from searchlab.lexical.matches import holding_any
from searchlab.lexical.words import distances, starting_with
from searchlab.store.snapshot import Snapshot

_PAGE = 256


def completions(snapshot: Snapshot, prefix: str) -> Iterator[tuple[str, str]]:
    """The terms of the words that start with this prefix, each with one such word."""
    seen = set()
    for place, segment in enumerate(snapshot.segments):
        words = segment.words()
        numbers = starting_with(words, prefix).astype(np.int32)
        terms = segment.dictionary.strings.take(segment.word_terms[numbers].astype(np.int32))
        for number, word, term in zip(numbers.tolist(), words.take(numbers), terms, strict=True):
            if term not in seen and _is_live(snapshot, place, number, word):
                seen.add(term)
                yield term, word


def nearest_word(snapshot: Snapshot, word: str, limit: int) -> str | None:
    """The fewest edits win, and then the term that the most documents hold."""
    candidates = []
    for place, segment in enumerate(snapshot.segments):
        words = segment.words()
        edits = distances(words, word, limit)
        numbers: Ints = np.flatnonzero(edits <= limit).astype(np.int32)
        holders = snapshot.summary.holders[place][segment.word_terms[numbers]]
        for number, near, held in zip(numbers, words.take(numbers), holders, strict=True):
            candidates.append((edits[number], -held, near, place, number))
    for _, _, near, place, number in sorted(candidates):
        if _is_live(snapshot, place, number, near):
            return near
    return None


def _is_live(snapshot: Snapshot, place: int, number: int, word: str) -> bool:
    """A segment records one document with each word. If that has gone, others are read."""
    segment, ordinals = snapshot.segments[place], snapshot.summary.ordinals[place]
    if ordinals[segment.word_witnesses[number]] != ABSENT:
        return True
    holding = holding_any(segment, np.array([segment.word_terms[number]], np.int32), None)
    numbers = segment.numbers[holding & (ordinals != ABSENT)]
    for start in range(0, len(numbers), _PAGE):
        documents = snapshot.documents(numbers[start : start + _PAGE])
        fields = [field for document in documents for field in (document.title, document.text)]
        if word in snapshot.analyzer.analyze(fields).spellings:
            return True
    return False
