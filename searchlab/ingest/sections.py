"""A document's sections: the pieces of its text that are scored, embedded and shown."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

CONTINUES = 99  # the level of a break that ends no heading's scope, such as a new page
MAX_HEADING = 300  # characters
MAX_SECTIONS = 60_000  # so that a document fits in one segment
WINDOW = int(__import__("os").environ.get("K_WINDOW", 2000))  # characters

# A window ends at the last of these in its second half: a paragraph, sentence, line or word.
_ENDINGS = [
    re.compile(rf"(?s:.*)(?:{end})") for end in (r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")
]
_NEXT_ENDING = re.compile(r"[\s,;、，。]")


class Heading(NamedTuple):
    """Where a section starts. It ends the scope of each earlier heading of its level or deeper.

    One with no text only does that: what follows goes on under the headings that are left.
    """

    start: int  # the character of the document's text
    level: int  # 1 is the outermost
    text: str = ""
    anchor: str = ""  # the fragment of a URL that leads there, not yet percent-encoded


class Section(NamedTuple):
    start: int
    end: int
    headings: tuple[str, ...] = ()  # from the outermost to its own
    anchor: str = ""  # its own, or else that of the nearest heading around it that has one
    is_continued: bool = False  # whether it lies under its last heading, but does not start with it


def outline_of(text: str, headings: Iterable[Heading]) -> str:
    """What an index stores of a reader's headings, as JSON. Long sections are cut into windows."""
    found = [heading for heading in headings if heading.start < len(text)]
    found.sort(key=lambda heading: heading.start)
    room = MAX_SECTIONS - 1 - 2 * len(text) // max(WINDOW, 4 * len(text) // MAX_SECTIONS)
    found = found[:: len(found) // room + 1]
    outline = [
        heading._replace(text=" ".join(heading.text.split())[:MAX_HEADING]) for heading in found
    ]
    size = max(WINDOW, 4 * len(text) // MAX_SECTIONS)
    for start, end in pairwise([0, *(heading.start for heading in found), len(text)]):
        outline += (Heading(cut, CONTINUES) for cut in window_cuts(text, start, end, size))
    outline.sort(key=lambda heading: heading.start)
    return json.dumps(outline, separators=(",", ":"))


def sections_of(text: str, outline: str | None) -> list[Section]:
    """They cover the text from end to end. A record has no outline, and is one section."""
    sections = [Section(0, len(text))]
    scope: list[Heading] = []
    for heading in map(Heading._make, json.loads(outline or "[]")):
        scope = [outer for outer in scope if outer.level < heading.level]
        scope += [heading] * bool(heading.text or heading.anchor)
        last, start = sections.pop(), heading.start
        if text[last.start : start].strip():
            sections.append(last._replace(end=start))
        else:
            start = last.start
        path = tuple(outer.text for outer in scope if outer.text)
        anchor = next((outer.anchor for outer in reversed(scope) if outer.anchor), "")
        sections.append(Section(start, len(text), path, anchor, bool(path) and not heading.text))
    return sections


def window_cuts(text: str, start: int, end: int, size: int) -> Iterator[int]:
    """Where to cut `text[start:end]` into windows of about equal length. No word is cut."""
    while (rest := end - start) > size:
        share = rest // -(-rest // size)
        limits = start + max(share * 3 // 4, size // 2), start + min(share * 5 // 4, size)
        if (cut := last_ending(text, *limits)) is None:
            if (later := _NEXT_ENDING.search(text, limits[1], end - 1)) is None:
                return
            cut = later.end()
        yield (start := cut)


def last_ending(text: str, start: int, end: int) -> int | None:
    """Where the last paragraph of `text[start:end]` ends, or else sentence, line or word."""
    matches = (ending.match(text, start, end) for ending in _ENDINGS)
    return next((match.end() for match in matches if match), None)
