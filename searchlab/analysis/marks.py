"""Find a query's words, phrases and identifiers in texts. Many texts are marked at once."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Analyzer, compose
from searchlab.analysis.identifier_matches import identifier_matches
from searchlab.analysis.places import written_places
from searchlab.analysis.strings import ABSENT
from searchlab.analysis.word_matches import WordMatches, word_matches
from searchlab.arrays import Bools, Doubles, Ints, Longs, Matrix, Out
from searchlab.cancellation import stop_if_cancelled
from searchlab.kernels import kernel

_TOGETHER = 50_000  # characters that are marked at once, and one text more
_NO_IDENTIFIERS = np.empty((0, 3), np.int64)

Span = tuple[int, int]
Highlights = tuple[Span, ...]


class Focus(NamedTuple):
    """What a reader is looking for."""

    terms: list[str]
    weights: Doubles
    phrases: Sequence[str]
    identifiers: Mapping[str, float] | None = None  # with weights; None in a record, which has none


class Marked(NamedTuple):
    """Texts end to end, and which term of the query each word is. Places count bytes."""

    text: bytes  # This field and the next five are those of WordMatches.
    text_offsets: Longs
    offsets: Longs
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


def mark(analyzer: Analyzer, focus: Focus, texts: Sequence[str]) -> Marked:
    """Its arrays take many times the texts' size, so callers go through long ones by `groups`."""
    stop_if_cancelled()
    terms, weights, names = focus.terms, focus.weights, _NO_IDENTIFIERS
    if focus.identifiers:
        terms = [*terms, *focus.identifiers]
        weights = np.append(weights, list(focus.identifiers.values()))
    wanted = {term: place for place, term in enumerate(terms)}
    words = word_matches(analyzer, wanted, texts)
    opens_phrase = np.zeros(len(words.terms), bool)
    for phrase in focus.phrases:
        _mark_phrase(words, word_matches(analyzer, wanted, [phrase]).terms, opens_phrase)
    if focus.identifiers is not None:
        rows = map(partial(_identifiers_in, analyzer, wanted), texts, words.text_offsets.tolist())
        names = np.array([*chain(*rows)], np.int64).reshape(-1, 3)
    marked = Marked(*words, opens_phrase, names, words.terms, weights)
    return _with_joint_weights(marked) if len(names) else marked


def groups(texts: Sequence[str]) -> Iterator[slice]:
    """Runs of texts that are short enough to be marked at once."""
    ends, first = list(accumulate(map(len, texts))), 0
    while first < len(texts):
        last = bisect_left(ends, ends[first] + _TOGETHER)
        yield slice(first, last)
        first = last


def relevances(analyzer: Analyzer, focus: Focus, texts: Sequence[str]) -> tuple[Doubles, Bools]:
    """How well each text matches, and whether it has a phrase."""
    scores, has_phrase = np.empty(len(texts)), np.empty(len(texts), bool)
    terms = len(focus.terms) + len(focus.identifiers or ())
    for group in groups(texts):
        marked = mark(analyzer, focus, texts[group])
        counts = np.empty(len(marked.weights), np.int64)
        _weigh(marked, terms, counts, scores[group], has_phrase[group])
    return scores, has_phrase


def highlights(analyzer: Analyzer, focus: Focus, text: str) -> Highlights:
    """The characters of every match, in the text as it is written."""
    marked = mark(analyzer, focus, [text])
    is_matched = np.zeros(len(marked.text), bool)
    paint_matches(marked, 0, 0, len(marked.text), is_matched)
    opens_character = np.frombuffer(marked.text, np.uint8) & 0xC0 != 0x80
    edges = np.flatnonzero(np.diff(is_matched[opens_character], prepend=False)).tolist()
    if compose(text) != text:
        edges = list(written_places(text, edges))
    return tuple(zip(edges[::2], edges[1::2], strict=True))


def _mark_phrase(words: WordMatches, phrase: Ints, opens_phrase: Bools) -> None:
    """Set the words that are its first term. A stop word within it stands for any word."""
    if len(steps := np.flatnonzero(phrase != ABSENT)) < 2:
        return
    firsts = np.flatnonzero(words.terms == phrase[steps[0]])
    text_ends = words.offsets[words.offsets.searchsorted(firsts, "right")]
    firsts = firsts[firsts + (steps[-1] - steps[0]) < text_ends]
    for step in steps[1:]:
        firsts = firsts[words.terms[firsts + (step - steps[0])] == phrase[step]]
    opens_phrase[firsts] = True


def _identifiers_in(
    analyzer: Analyzer, wanted: Mapping[str, int], text: str, offset: int
) -> Iterator[tuple[int, int, int]]:
    """Rows for Marked, of a text that starts at this byte."""
    text, counted, term_of = compose(text), 0, analyzer.term_of.__getitem__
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
