"""Posting lists under one weighting, derived for each term when a query first has it.

A posting's impact is what it adds to its row's score for a query weight of 1. It depends on the
whole commit, so no segment can store it. With the impacts at hand, scoring a posting takes one
multiplication and one addition, and a term's lists in all segments lie together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Doubles, Floats, Ints, Longs, Matrix, Out, Shorts
from searchlab.forks import ForkSafeLock
from searchlab.kernels import kernel, subroutine, visit
from searchlab.lexical.lexicon import Entries, Lexicon, PostingRows
from searchlab.lexical.segment import Codes, Segment
from searchlab.lexical.summary import Summary
from searchlab.lexical.term_weights import Weighting, impact_of

# A cache that would pass a limit starts again, empty. Only the part in use takes up memory.
MAX_POSTINGS = 1 << 26  # of 6 bytes
MAX_LISTS = 1 << 21  # of 12 bytes, one for each term in each segment
MAX_TERMS = 1 << 17
MAX_CHARACTERS = 1 << 22  # of terms, one of which may be as long as a query


class ImpactLists(NamedTuple):
    """Each term has a slot. Its list in segment s is starts[slot, s]:starts[slot, s + 1]."""

    idf: Out[Doubles]  # for each slot; 0 if no live row holds the term
    starts: Out[Matrix[Longs]]
    bounds: Out[Matrix[Floats]]  # (slots, segments): the list's highest impact
    rows: Out[Shorts]  # the live ones only, ascending in each list
    impacts: Out[Floats]


class _Postings(NamedTuple):
    """One segment under one weighting. `Segment` and `Scales` describe the arrays."""

    rows: PostingRows
    codes: Codes
    frequencies: Floats
    norms: Floats


class Generation:
    """What a cache holds until it starts again. It only grows, so reading it takes no lock."""

    def __init__(self, segments: int, terms: int, postings: int) -> None:
        self.slots: dict[str, int] = {}
        self.lists = ImpactLists(
            np.empty(terms),
            np.empty((terms, segments + 1), np.int64),
            np.empty((terms, segments), np.float32),
            np.empty(postings, np.uint16),
            np.empty(postings, np.float32),
        )
        self.postings = self.characters = 0  # how many are in use

    def has_room(self, entries: Entries) -> bool:
        return (
            len(self.slots) + len(entries.holders) <= len(self.lists.idf)
            and self.postings + entries.postings <= len(self.lists.rows)
            and self.characters <= MAX_CHARACTERS
        )


class ImpactCache:
    def __init__(
        self, segments: Sequence[Segment], summary: Summary, lexicon: Lexicon, weighting: Weighting
    ) -> None:
        self.weighting = weighting
        self.scales = summary.scales(weighting)
        self._lexicon = lexicon
        self._live_rows = summary.rows
        self._postings = tuple(
            _Postings(rows, segment.parts["codes"].unverified, *scales)  # The lexicon verifies.
            for rows, segment, scales in zip(
                lexicon.posting_rows, segments, self.scales, strict=True
            )
        )
        self._lock = ForkSafeLock()
        self._generation = self._new_generation(0, 0)

    def load(self, terms: Sequence[str]) -> tuple[Generation, list[int]]:
        """A generation that has all these terms, and the slot of each."""
        generation = self._generation
        try:
            return generation, [generation.slots[term] for term in terms]
        except KeyError:
            with self._lock:
                generation = self._generation = self._with(list(dict.fromkeys(terms)))
            return generation, [generation.slots[term] for term in terms]

    def _with(self, terms: list[str]) -> Generation:
        generation = self._generation
        new = [term for term in terms if term not in generation.slots]
        entries = self._lexicon.look_up(new)
        if not generation.has_room(entries):
            new, entries = terms, self._lexicon.look_up(terms)
            generation = self._new_generation(len(terms), entries.postings)
        first, after = len(generation.slots), len(generation.slots) + len(new)
        generation.postings = _derive_lists(
            self._postings,
            self.weighting.saturation,
            entries.numbers,
            self.weighting.idf(entries.holders, self._live_rows),
            generation.lists,
            first,
            generation.postings,
        )
        generation.characters += sum(map(len, new))
        # Last, so that no other thread finds a slot before it is filled.
        generation.slots.update(zip(new, range(first, after), strict=True))
        return generation

    def _new_generation(self, terms: int, postings: int) -> Generation:
        """Its size is within the limits, unless one batch of queries needs more."""
        segments = len(self._postings)
        usual_terms = min(MAX_LISTS // (segments + 1), MAX_TERMS)
        usual_postings = min(sum(len(part.codes) for part in self._postings), MAX_POSTINGS)
        return Generation(segments, max(terms, usual_terms), max(postings, usual_postings))


@kernel
def _derive_lists(
    segments: tuple[_Postings, ...],
    saturation: float,
    numbers: Matrix[Ints],
    idf: Doubles,
    lists: ImpactLists,
    first_slot: int,
    end: int,
) -> int:
    """Append the lists of these terms after the `end` of those in use. Returns the new end."""
    for term in range(numbers.shape[1]):
        slot = first_slot + term
        lists.starts[slot, 0] = end
        for place in range(len(segments)):
            number, bound = numbers[place, term], np.float32(0)
            if number != ABSENT:
                end, bound = visit(segments, place, _derive_list, number, saturation, lists, end)
            lists.starts[slot, place + 1], lists.bounds[slot, place] = end, bound
        lists.idf[slot] = idf[term] if end > lists.starts[slot, 0] else 0.0
    return end


@subroutine
def _derive_list(
    postings: _Postings, term: int, saturation: float, lists: ImpactLists, start: int
) -> tuple[int, np.float32]:
    (offsets, documents, ordinals, has_deletions), codes, frequencies, norms = postings
    end, bound = np.uint64(start), np.float32(0)
    for posting in range(np.uint64(offsets[term]), np.uint64(offsets[term + 1])):
        row = documents[posting]
        if not has_deletions or ordinals[row] != ABSENT:
            impact = impact_of(frequencies[codes[posting]], norms[row], np.float32(saturation))
            lists.rows[end], lists.impacts[end] = row, impact
            bound = max(bound, impact)
            end += np.uint64(1)
    return int(np.int64(end)), bound
