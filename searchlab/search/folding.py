"""Read a ranking until it has given enough hits, and gather each one's near-copies."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.snippets import Focus
from searchlab.analysis.strings import Strings
from searchlab.arrays import Ints
from searchlab.cancellation import stop_if_cancelled
from searchlab.ranking.contract import Trace
from searchlab.search.near_copies import Match, is_copy, is_same_section, stem_of
from searchlab.search.section_snippets import winning_snippets
from searchlab.search.winning_passages import Winners

_RECENT = 20  # A match is compared with so many hits just above it, and as many of its name.
_ABOUT_EQUAL = 0.1  # of a score
_RAREST = 32  # So many of a query's terms can tell two files apart.


class Retrieved(NamedTuple):
    """The best documents, before any is read."""

    trace: Trace
    focus: Focus
    ordinals: Ints
    scores: list[float]


def unfolded(found: Retrieved, k: int) -> list[list[Match]]:
    winners = Winners(found.trace, found.ordinals[:k])
    return [[match] for match in _read(found, winners, range(len(found.scores))[:k])]


def folded(found: Retrieved, k: int) -> list[list[Match]]:
    """The first k hits, each as its matches in the ranking's order."""
    winners, hits, done = Winners(found.trace, found.ordinals), _Hits(), 0
    while places := range(len(found.scores))[done : done + k - len(hits.groups)]:
        done = places.stop
        for match in _read(found, winners, places):
            if not hits.join(match):
                hits.add(match)
    for match in _read(found, winners, _likely_copies(found, done, hits.groups)):
        hits.join(match)
    return hits.groups


def leader_of(matches: list[Match]) -> Match:
    """The first, unless only another links to the same section, or to one about as good."""
    first = matches[0]
    least = first.score - _ABOUT_EQUAL * abs(first.score)
    linked = (match for match in matches if match.anchor)
    return next((m for m in linked if m.score >= least or is_same_section(m, first)), first)


class _Hits:
    def __init__(self) -> None:
        self.groups: list[list[Match]] = []
        self._by_stem: dict[str, list[list[Match]]] = {}

    def add(self, match: Match) -> None:
        self.groups.append([match])
        if match.can_fold:
            self._by_stem.setdefault(match.stem, []).append(self.groups[-1])

    def join(self, match: Match) -> bool:
        """Add it to a hit of which it is a copy, if there is one."""
        if not match.can_fold:
            return False
        stop_if_cancelled()
        others = (group for group in self.groups[-_RECENT:] if group[0].stem != match.stem)
        for group in *self._by_stem.get(match.stem, [])[-_RECENT:], *others:
            # Two documents that were filled in are each like their template, but not each other.
            kin = [other for other in group[1:] if other.format == match.format][-1:]
            if group[0].can_fold and all(is_copy(match, other) for other in [group[0], *kin]):
                group.append(match)
                return True
        return False


def _likely_copies(found: Retrieved, start: int, groups: list[list[Match]]) -> list[int]:
    """Reading all that lie below the last hit would be slow, so their names and scores choose."""
    firsts = [group[0] for group in groups if group[0].can_fold]
    if not firsts:
        return []
    stems, scores = {match.stem for match in firsts}, {match.score for match in firsts}
    keys = found.trace.batch.snapshot.summary.ids.take(found.ordinals[start:])
    places = enumerate(keys, start)
    likely = [at for at, key in places if stem_of(key) in stems or found.scores[at] in scores]
    return likely[: len(groups) + _RECENT]


def _read(found: Retrieved, winners: Winners, places: Sequence[int]) -> Iterator[Match]:
    snapshot, ordinals = found.trace.batch.snapshot, found.ordinals[list(places)]
    documents = snapshot.documents_at(ordinals)
    snippets = winning_snippets(winners, found.focus, ordinals, documents)
    rarest = np.argsort(-found.focus.weights, kind="stable")[:_RAREST].astype(np.int32)
    terms = Strings.of(found.focus.terms.strings.take(rarest))
    counts = snapshot.searcher.sections_holding(terms, ordinals).tolist()
    for place, document, held, shown in zip(places, documents, counts, snippets, strict=True):
        kind = snapshot.file(document.file)[1].format
        yield Match(found.ordinals.item(place), found.scores[place], document, kind, held, *shown)
