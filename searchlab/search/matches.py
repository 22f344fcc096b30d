"""A ranking, and its documents once they are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from searchlab.analysis.marks import Focus, Span
from searchlab.arrays import Ints
from searchlab.ingest.sections import Section
from searchlab.ranking.contract import Trace
from searchlab.ranking.excerpts import file_focus
from searchlab.store.stored_documents import StoredDocument


class Retrieved(NamedTuple):
    """The best documents, before any is read."""

    trace: Trace
    focus: Focus
    ordinals: Ints
    scores: list[float]


@dataclass(eq=False)
class Match:
    """A document as a query found it."""

    ordinal: int
    score: float
    document: StoredDocument
    sections: list[Section]
    place: int  # of the section that won
    passage: Span  # the characters of it that did
    # If a video won by what it shows: the frames that match, best first. Each is its second, and
    # its share of the best one's cosine.
    frames: Sequence[tuple[float, float]] = field(default=(), kw_only=True)
    cue: Span | None = field(default=None, kw_only=True)  # if it won by what a subtitle means

    @property
    def section(self) -> Section:
        return self.sections[self.place]

    @property
    def frame(self) -> float | None:
        return self.frames[0][0] if self.frames else None


def by_focus(found: Retrieved, matches: Sequence[Match]) -> Iterator[tuple[Focus, list[Match]]]:
    """The records and the files, each with what to mark in them."""
    if records := [match for match in matches if not match.document.outline]:
        yield found.focus, records
    if len(records) < len(matches):
        files = [match for match in matches if match.document.outline]
        yield file_focus(found.trace.batch, 0, found.focus), files
