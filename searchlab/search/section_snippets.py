"""A hit's snippet: the best words of the passage that won, without its section's heading."""

import re
from collections.abc import Iterator, Sequence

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
    has_files = any(document.outline for document in documents)
    in_files = file_focus(batch, 0, focus) if has_files else focus
    parts, texts = [], []
    for ordinal, document in zip(ordinals.tolist(), documents, strict=True):
        text, sections = document.text, document.sections()
        wanted = in_files if document.outline else focus
        place, passage = winners.passage(ordinal, text, sections, wanted)
        (start, end), is_cut = _without_heading(text, sections, place, passage)
        texts.append(text[start:end] or document.title)
        parts.append((wanted, sections[place], text[passage[0] : start], start, is_cut))
    # Records are marked in one call, which is much of what a short search costs.
    records = mark(analyzer, focus, [t for t, p in zip(texts, parts, strict=True) if p[0] is focus])
    for text, (wanted, section, heading, start, is_cut) in zip(texts, parts, strict=True):
        marked, *above = (
            [next(records)] if wanted is focus else mark(analyzer, wanted, [text, heading])
        )
        shown = marked.window(0, is_cut, *above)
        first, last = shown.span or (0, 0)
        shown = shown._replace(place=start + shown.place, span=(start + first, start + last))
        if above and heading and not shown.highlights:  # The heading is what matched.
            shown = shown._replace(place=start - len(heading) + above[0].window(0).place)
        yield shown, section


def _without_heading(
    text: str, sections: Sequence[Section], place: int, passage: Span
) -> tuple[Span, tuple[bool, bool]]:
    """What is left of a passage, and whether its section goes on before and after that."""
    section, (start, end) = sections[place], passage
    body = _body_start(text, section)
    if start < body and text[body:end].strip():
        start = body
    goes_on = place + 1 < len(sections) and not _has_heading(sections[place + 1])
    went_before = place > 0 and not _has_heading(section)
    before, after = text[body:start], text[end : section.end]
    return (start, end), (went_before or bool(before.strip()), goes_on or bool(after.strip()))


def _has_heading(section: Section) -> bool:
    return bool(section.headings) and not section.is_continued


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
