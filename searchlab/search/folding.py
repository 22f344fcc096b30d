"""Read a ranking until it has given enough hits, and gather each one's near-copies."""

from collections.abc import Iterator, Sequence

import numpy as np

from searchlab.analysis.strings import Strings
from searchlab.cancellation import stop_if_cancelled
from searchlab.search.matches import Match, Retrieved
from searchlab.search.near_copies import Candidate, is_copy, is_same_section, stem_of
from searchlab.search.winning_passages import Winners

_RECENT = 20  # A match is compared with so many hits just above it, and as many of its name.
_ABOUT_EQUAL = 0.1  # of a score
_RAREST = 32  # So many of a query's terms can tell two files apart.


# The matches that make one hit, in the ranking's order, and the one of them to show.
Group = tuple[Sequence[Match], Match]


def unfolded(found: Retrieved, k: int) -> list[Group]:
    places = range(len(found.scores))[:k]
    return [((match,), match) for match in Winners(found).read(places)]


def folded(found: Retrieved, k: int) -> list[Group]:
    """The first k hits."""
    winners, hits, done = Winners(found), _Hits(), 0
    while places := range(len(found.scores))[done : done + k - len(hits.groups)]:
        done = places.stop
        for match in _read(found, winners, places):
            if not hits.join(match):
                hits.add(match)
    for match in _read(found, winners, _likely_copies(found, done, hits.groups)):
        hits.join(match)
    return [(matches, _leader_of(matches)) for matches in hits.groups]


def _leader_of(matches: list[Candidate]) -> Candidate:
    """The first, unless only another links to the same section, or to one about as good."""
    first = matches[0]
    least = first.score - _ABOUT_EQUAL * abs(first.score)
    linked = (match for match in matches if match.anchor)
    return next((m for m in linked if m.score >= least or is_same_section(m, first)), first)


class _Hits:
    def __init__(self) -> None:
        self.groups: list[list[Candidate]] = []
        self._by_stem: dict[str, list[list[Candidate]]] = {}

    def add(self, match: Candidate) -> None:
        self.groups.append([match])
        if match.can_fold:
            self._by_stem.setdefault(match.stem, []).append(self.groups[-1])

    def join(self, match: Candidate) -> bool:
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


def _likely_copies(found: Retrieved, start: int, groups: list[list[Candidate]]) -> list[int]:
    """Reading all that lie below the last hit would be slow, so their names and scores choose."""
    firsts = [group[0] for group in groups if group[0].can_fold]
    if not firsts:
        return []
    stems, scores = {match.stem for match in firsts}, {match.score for match in firsts}
    keys = found.trace.batch.snapshot.ids_at(found.ordinals[start:])
    places = enumerate(keys, start)
    likely = [at for at, key in places if stem_of(key) in stems or found.scores[at] in scores]
    return likely[: len(groups) + _RECENT]


def _read(found: Retrieved, winners: Winners, places: Sequence[int]) -> Iterator[Candidate]:
    if not places:
        return
    snapshot, focus = found.trace.batch.snapshot, found.focus
    rarest = np.argsort(-focus.weights, kind="stable")[:_RAREST].tolist()
    terms = Strings.of([focus.terms[term] for term in rarest])
    counts = snapshot.searcher.sections_holding(terms, found.ordinals[list(places)]).tolist()
    for match, held in zip(winners.read(places), counts, strict=True):
        _, file = snapshot.file(match.document.file)
        yield Candidate(**vars(match), format=file.format, held=held)
