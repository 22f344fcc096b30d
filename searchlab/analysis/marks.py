"""Find a query's words, phrases and identifiers in texts. Many texts are marked at once."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Analyzer, compose
from searchlab.analysis.identifier_matches import identifier_matches
from searchlab.analysis.places import written_places
from searchlab.analysis.strings import ABSENT
from searchlab.analysis.word_matches import KnownTerms, word_matches
from searchlab.arrays import Bools, Doubles, Ints, Longs, Matrix, Out
from searchlab.cancellation import stop_if_cancelled
from searchlab.kernels import kernel

_TOGETHER = 50_000  # characters that are marked at once, and one text more

Span = tuple[int, int]
Highlights = tuple[Span, ...]


class Focus(NamedTuple):
    """What a reader is looking for."""

    terms: list[str]
    weights: Doubles
    phrases: list[str]
    identifiers: Mapping[str, float] | None = None  # with weights; None in a record, which has none


class Marked(NamedTuple):
    """Texts end to end, and which term of the query each word is. Places count bytes."""

    text: bytes  # composed, and with a NUL after each text
    text_offsets: Longs
    offsets: Longs  # text i has the words offsets[i]:offsets[i + 1]
    starts: Longs
    ends: Longs
    terms: Ints  # each word's place among the weights, or ABSENT
    opens_phrase: Bools
    identifiers: Matrix[Longs]  # the start, end and term of each, in order
    counts_as: Ints  # `terms`, except that a word where identifiers start has a joint weight
    weights: Doubles  # of the terms, then of the identifiers, and then the joint ones

    def terms_in(self, text: int) -> set[int]:
        first, last = self.identifiers[:, 0].searchsorted(self.text_offsets[text : text + 2])
        of_words = self.terms[self.offsets[text] : self.offsets[text + 1]]
        return {*of_words.tolist(), *self.identifiers[first:last, 2].tolist()} - {ABSENT}


def mark(
    analyzer: Analyzer, focus: Focus, texts: Sequence[str]
) -> Iterator[tuple[slice, list[str], Marked]]:
    """In groups, to bound the memory. Each has its place, its composed texts and their marks."""
    wanted = {term: place for place, term in enumerate([*focus.terms, *(focus.identifiers or ())])}
    weights = focus.weights
    if focus.identifiers:
        weights = np.append(weights, list(focus.identifiers.values()))
    phrases = [word_matches(analyzer, wanted, [phrase]).terms for phrase in focus.phrases]
    for group in _groups(texts):
        stop_if_cancelled()
        composed = list(map(compose, texts[group]))  # As the analyzer does, for the same places.
        encoded = [f"{text}\0".encode() for text in composed]
        text_offsets = [0, *accumulate(map(len, encoded))]
        offsets, starts, ends, terms = word_matches(analyzer, wanted, composed)
        names: list[tuple[int, int, int]] = []
        if focus.identifiers is not None:
            for text, offset in zip(composed, text_offsets, strict=False):
                names += _identifiers_in(analyzer, wanted, text, offset)
        marked = Marked(
            *(b"".join(encoded), np.array(text_offsets), offsets, starts, ends, terms),
            _phrase_openings(terms, offsets, phrases),
            np.array(names, np.int64).reshape(-1, 3),
            terms,
            weights,
        )
        yield group, composed, _with_joint_weights(marked) if names else marked


def relevances(analyzer: Analyzer, focus: Focus, texts: Sequence[str]) -> tuple[Doubles, Bools]:
    """How well each text matches, and whether it has a phrase."""
    scores, has_phrase = np.empty(len(texts)), np.empty(len(texts), bool)
    terms = len(focus.terms) + len(focus.identifiers or ())
    for group, _, marked in mark(analyzer, focus, texts):
        counts = np.empty(len(marked.weights), np.int64)
        _weigh(marked, terms, counts, scores[group], has_phrase[group])
    return scores, has_phrase


def highlights(analyzer: Analyzer, focus: Focus, text: str) -> Highlights:
    """The characters of every match, in the text as it is written."""
    [(_, [composed], marked)] = mark(analyzer, focus, [text])
    is_matched = np.zeros(len(marked.text), bool)
    paint_matches(marked, 0, 0, len(marked.text), is_matched)
    opens_character = np.frombuffer(marked.text, np.uint8) & 0xC0 != 0x80
    edges = np.flatnonzero(np.diff(is_matched[opens_character], prepend=False)).tolist()
    if composed != text:
        edges = list(written_places(text, edges))
    return tuple(zip(edges[::2], edges[1::2], strict=True))


def _groups(texts: Sequence[str]) -> Iterator[slice]:
    first = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if size >= _TOGETHER or end == len(texts):
            yield slice(first, end)
            first, size = end, 0


def _phrase_openings(terms: Ints, offsets: Longs, phrases: list[Ints]) -> Bools:
    """Which words are a phrase's first term. A stop word within it stands for any word."""
    opens = np.zeros(len(terms), bool)
    for phrase in phrases:
        if len(steps := np.flatnonzero(phrase != ABSENT)) > 1:
            firsts = np.flatnonzero(terms == phrase[steps[0]])
            text_ends = offsets[offsets.searchsorted(firsts, "right")]
            firsts = firsts[firsts + (steps[-1] - steps[0]) < text_ends]
            for step in steps[1:]:
                firsts = firsts[terms[firsts + (step - steps[0])] == phrase[step]]
            opens[firsts] = True
    return opens


def _identifiers_in(
    analyzer: Analyzer, wanted: Mapping[str, int], text: str, offset: int
) -> Iterator[tuple[int, int, int]]:
    """Rows for Marked, of a text that starts at this byte."""
    counted, term_of = 0, KnownTerms(analyzer).__getitem__
    for start, end, term in sorted(identifier_matches(text, wanted, term_of)):
        counted, offset = start, offset + len(text[counted:start].encode())
        yield offset, offset + len(text[start:end].encode()), wanted[term]


def _with_joint_weights(marked: Marked) -> Marked:
    """An identifier's weight joins that of its first word, so that windows are drawn to it."""
    starts, _, terms = marked.identifiers.T
    texts = marked.text_offsets.searchsorted(starts, "right") - 1
    words = np.minimum(marked.ends.searchsorted(starts, "right"), marked.offsets[texts + 1] - 1)
    has_word = words >= marked.offsets[texts]
    held: dict[int, set[int]] = {}
    for word, term in zip(words[has_word].tolist(), terms[has_word].tolist(), strict=True):
        held.setdefault(word, {marked.terms.item(word)} - {ABSENT}).add(term)
    joints: dict[frozenset[int], int] = {}
    counts_as = marked.terms.copy()
    for word, joint in held.items():
        counts_as[word] = len(marked.weights) + joints.setdefault(frozenset(joint), len(joints))
    sums = [marked.weights[list(joint)].sum() for joint in joints]
    return marked._replace(counts_as=counts_as, weights=np.append(marked.weights, sums))


@kernel
def _weigh(
    marked: Marked, terms: int, counts: Out[Longs], scores: Out[Doubles], has_phrase: Out[Bools]
) -> None:
    """Each term's weight, which saturates with repeats; and all weights again for a phrase."""
    for text in range(len(scores)):
        counts[:], has_phrase[text], scores[text] = 0, False, 0
        for word in range(marked.offsets[text], marked.offsets[text + 1]):
            has_phrase[text] |= marked.opens_phrase[word]
            if marked.counts_as[word] != ABSENT:
                counts[marked.counts_as[word]] += 1
        for term, count in enumerate(counts):
            if count or term < terms:  # The other joint weights are other texts'.
                scores[text] += marked.weights[term] * (count / (count + 0.5) + has_phrase[text])


@kernel
def paint_matches(marked: Marked, text: int, begin: int, end: int, is_matched: Out[Bools]) -> None:
    """Set the bytes of a text's matches that lie within these. Neighbouring grams become one."""
    for word in range(marked.offsets[text], marked.offsets[text + 1]):
        start, stop = marked.starts[word], marked.ends[word]
        if marked.terms[word] != ABSENT and begin <= start and stop <= end:
            is_matched[start:stop] = True
    for name in marked.identifiers:
        if begin <= name[0] and name[1] <= end:
            is_matched[name[0] : name[1]] = True
