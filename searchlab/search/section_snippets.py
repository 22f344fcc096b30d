"""A hit's snippet: the best words of the passage that won, without its section's heading."""

import re
from collections.abc import Sequence

from searchlab.analysis.snippets import Extract, Snippet, extract_snippets, snippet
from searchlab.ingest.sections import MAX_HEADING, Section
from searchlab.search.matches import Match, Retrieved, by_focus

_LINE = re.compile(r".*\n?")
_NOT_LETTERS = re.compile(r"[\W_]+")
# Blank lines, and a heading's underline.
_RULES = re.compile(r"(?>[ \t]*+(?:([^\w\s])\1++)?[ \t\r]*+\n)*+")


def winning_snippets(found: Retrieved, matches: Sequence[Match]) -> list[Snippet]:
    analyzer, shown = found.trace.batch.snapshot.analyzer, {}
    for focus, some in by_focus(found, matches):
        extracts = list(map(_without_heading, some))
        for match, extract, best in zip(
            some, extracts, extract_snippets(analyzer, focus, extracts), strict=True
        ):
            if extract.heading and not best.highlights:  # The heading is what matched.
                place = match.passage[0] + snippet(analyzer, focus, extract.heading).place
                best = best._replace(place=place)
            shown[match] = best
    return [shown[match] for match in matches]


def _without_heading(match: Match) -> Extract:
    """What is left of the passage, and whether its section goes on before and after that."""
    text, sections, place = match.document.text, match.sections, match.place
    section, (first, end) = sections[place], match.passage
    following = sections[place + 1] if place + 1 < len(sections) else None
    start, body = first, section.start
    went_before = place > 0 and sections[place - 1].labelled == section.labelled
    if _has_heading(section):
        body, went_before = _body_start(text, section), False
        is_parent = following and following.headings[:-1] == section.headings
        if following and is_parent and not text[body : section.end].strip():
            return Extract(text[start : following.end], start)  # A heading alone shows nothing.
    if start < body and text[body:end].strip():
        start = body
    goes_on = following and not _has_heading(following) and following.labelled == section.labelled
    return Extract(
        text[start:end] or match.document.title,
        start,
        went_before or text[body:start].strip() != "",
        bool(goes_on) or text[end : section.end].strip() != "",
        text[first:start],
    )


def _has_heading(section: Section) -> bool:
    return bool(section.headings) and not section.is_continued


def _body_start(text: str, section: Section) -> int:
    """After the opening lines, if they say what the heading does and no more."""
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
