"""The texts that a model is given of a document: its sections, each under its headings."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from searchlab.ingest.parts import TextPart
from searchlab.ingest.sections import Section, sections_of

# Every passage repeats its title and headings, which would be most of the work for a long list of
# one-line definitions. So in a document of many sections, the tiny ones share passages.
_MANY_SECTIONS = 50
_TINY = 120  # characters
_INNERMOST = 3  # headings
_TITLE, _HEADING = 80, 60  # characters


class Chunk(NamedTuple):
    """A splitter cuts it into passages. None of them reaches into the next chunk."""

    title: str  # the document's, and the headings above it
    start: int  # characters of the document's text
    end: int
    first_section: int = 0

    def part(self, text: str) -> TextPart:
        return TextPart(self.title, text[self.start : self.end])


def chunks_of(whole: TextPart) -> list[Chunk]:
    """They cover the text from end to end. A record is one chunk, under its title."""
    if whole.outline is None:
        return [Chunk(whole.title, 0, len(whole.text))]
    sections, chunks = sections_of(whole.text, whole.outline), []
    for places, headings in _groups(whole.text, sections):
        start, end = sections[places.start].start, sections[places.stop - 1].end
        chunks.append(Chunk(_heading_path(whole.title, headings), start, end, places.start))
    return chunks


def _groups(text: str, sections: list[Section]) -> Iterator[tuple[slice, tuple[str, ...]]]:
    """Runs of sections, each with the headings that stand over all of its text."""
    tiny = _TINY if len(sections) > _MANY_SECTIONS else 0
    first, headings = 0, sections[0].headings
    for place, section in enumerate(sections[1:], 1):
        start, shared = sections[first].start, _shared(headings, section.headings)
        if headings == shared and _has_only(headings, text[start : section.start]):
            headings = section.headings
        elif max(section.start - start, section.end - section.start) < tiny:
            headings = shared
        else:
            yield slice(first, place), headings
            first, headings = place, section.headings
    yield slice(first, len(sections)), headings


def _shared(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))
    return tuple(heading for heading, _ in pairs)


def _has_only(headings: tuple[str, ...], text: str) -> bool:
    """Whether the text says nothing but these headings, whatever marks them up."""
    if len(text) > 2 * sum(map(len, headings)) + _TINY:
        return False
    for heading in reversed(headings):
        text = text.replace(heading, "", 1)
    return not any(map(str.isalnum, text))


def _heading_path(title: str, headings: tuple[str, ...]) -> str:
    if headings and title.startswith(headings[0]):  # A page's title tends to repeat it.
        title, headings = headings[0], headings[1:]
    if not headings:
        return title
    names = [title[:_TITLE], *(heading[:_HEADING] for heading in headings[-_INNERMOST:])]
    return " > ".join(filter(None, names))
