"""A hit's snippet: the best words of the passage that won, without its section's heading."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from searchlab.analysis.snippets import Focus, Snippet, Span, mark
from searchlab.arrays import Ints
from searchlab.ingest.sections import MAX_HEADING, Section
from searchlab.ranking.excerpts import file_focus
from searchlab.search.winning_passages import Winners
from searchlab.store.stored_documents import StoredDocument

_LINE = re.compile(r".*\n?")
_NOT_LETTERS = re.compile(r"[\W_]+")
# Blank lines, and a heading's underline.
_RULES = re.compile(r"(?:[ \t]*+(?:([^\w\s])\1++)?[ \t\r]*+\n)*+")


def winning_snippets(
    winners: Winners, focus: Focus, ordinals: Ints, documents: Sequence[StoredDocument]
) -> Iterator[tuple[Snippet, Section]]:
    batch, analyzer = winners.batch, winners.batch.snapshot.analyzer
    foci = {False: focus}  # by whether the document is a file
    if any(document.outline for document in documents):
        foci[True] = file_focus(batch, 0, focus)
    parts, texts = [], {is_file: list[str]() for is_file in foci}
    for ordinal, document in zip(ordinals.tolist(), documents, strict=True):
        text, sections = document.text, document.sections()
        is_file = bool(document.outline)
        place, passage = winners.passage(ordinal, text, sections, foci[is_file])
        (start, end), is_cut = _without_heading(text, sections, place, passage)
        texts[is_file] += text[start:end] or document.title, text[passage[0] : start]
        parts.append((is_file, sections[place], passage[0], start, is_cut))
    # Marking is much of what a short search costs, and less if the texts go together.
    marked = {is_file: mark(analyzer, foci[is_file], texts[is_file]) for is_file in foci}
    for is_file, section, heading_start, start, is_cut in parts:
        body, heading = islice(marked[is_file], 2)
        shown = body.window(0, is_cut, heading)
        first, last = shown.span or (0, 0)
        line = start + shown.place
        if heading.text and not shown.highlights:  # The heading is what matched.
            line = heading_start + heading.window(0).place
        yield shown._replace(place=line, span=(start + first, start + last)), section


def _without_heading(
    text: str, sections: Sequence[Section], place: int, passage: Span
) -> tuple[Span, tuple[bool, bool]]:
    """What is left of a passage, and whether its section goes on before and after that."""
    section, (start, end) = sections[place], passage
    body, following = _body_start(text, section), sections[place + 1 : place + 2]
    if not text[body : section.end].strip() and following and _is_under(following[0], section):
        return (start, following[0].end), (False, False)  # A heading alone would show nothing.
    if start < body and text[body:end].strip():
        start = body
    goes_on = any(not _has_heading(later) for later in following)
    went_before = place > 0 and not _has_heading(section)
    before, after = text[body:start], text[end : section.end]
    return (start, end), (went_before or bool(before.strip()), goes_on or bool(after.strip()))


def _has_heading(section: Section) -> bool:
    return bool(section.headings) and not section.is_continued


def _is_under(inner: Section, outer: Section) -> bool:
    return _has_heading(outer) and inner.headings[:-1] == outer.headings


def _body_start(text: str, section: Section) -> int:
    """After the opening lines, if they say what the heading does and no more."""
    if not _has_heading(section):
        return section.start
    heading, opening = _NOT_LETTERS.sub("", section.headings[-1]), ""
    for line in _LINE.finditer(text, section.start, section.end):
        opening += _NOT_LETTERS.sub("", line[0])
        if len(opening) >= len(heading):
            is_cut_short = len(section.headings[-1]) == MAX_HEADING and opening.startswith(heading)
            if opening and (opening == heading or is_cut_short):
                rules = _RULES.match(text, line.end(), section.end)
                return rules.end() if rules else line.end()
            break
    return section.start
