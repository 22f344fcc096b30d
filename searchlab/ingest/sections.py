"""A document's sections: the pieces of its text that are scored, embedded and shown."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

# Breaks are deeper than any heading, so the text after one stays under the headings before it.
DEEPEST_HEADING = 97
PAGE_BREAK = 98
WINDOW_BREAK = 99  # deeper still, so that the windows of a long page keep its anchor

MAX_HEADING = 300  # characters
MAX_SECTIONS = 60_000  # so that a document fits in one segment
WINDOW = 2000  # characters

# A window ends at the last of these in its second half: a paragraph, sentence, line or word.
_ENDINGS = [
    re.compile(rf"(?s:.*)(?:{end})") for end in (r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")
]
_NOT_SPACE = re.compile(r"\S")
_NEXT_ENDING = re.compile(r"[\s,;、，。]")
_start = attrgetter("start")


class Heading(NamedTuple):
    """Where a section starts. It ends the scope of each earlier heading of its level or deeper.

    One with no text only does that: what follows goes on under the headings that are left.
    """

    start: int  # the character of the document's text
    level: int  # 1 is the outermost
    text: str = ""
    anchor: str = ""  # the fragment of a URL that leads there, not yet percent-encoded
    label: str = ""  # such as "Slide 3". Hits show it, but it is not searched.


class Section(NamedTuple):
    start: int
    end: int
    headings: tuple[str, ...] = ()  # from the outermost to its own
    anchor: str = ""  # its own, or else that of the nearest heading around it that has one
    is_continued: bool = False  # whether it lies under its last heading, but does not start with it
    labelled: tuple[str, ...] = ()  # the headings with their labels, if any has one

    @property
    def names(self) -> list[str]:
        """What a hit calls it, from the outermost heading."""
        return [*(self.labelled or self.headings)]


def outline_of(text: str, headings: Iterable[Heading]) -> str:
    """What an index stores of a reader's headings, as JSON. Long sections are cut into windows."""
    size = max(WINDOW, 4 * len(text) // MAX_SECTIONS)  # A window has at least half of this.
    found = sorted((each for each in headings if each.start < len(text)), key=_start)
    room = MAX_SECTIONS - 1 - 2 * len(text) // size
    outline = [
        heading._replace(text=" ".join(heading.text.split())[:MAX_HEADING])
        for heading in (found if len(found) < room else _fewer(found, room))
    ]
    for start, end in pairwise([0, *(heading.start for heading in outline), len(text)]):
        outline += (Heading(cut, WINDOW_BREAK) for cut in window_cuts(text, start, end, size))
    rows = [row if row.label else row[:-1] for row in sorted(outline, key=_start)]
    return json.dumps(rows, separators=(",", ":"))


def _fewer(headings: list[Heading], room: int) -> list[Heading]:
    """Join neighbours. Labelled ones are then called by their range, so that no hit is misnamed."""
    labelled = [heading for heading in headings if heading.label]
    if not labelled:
        return headings[:: len(headings) // room + 1]
    step = len(labelled) // room + 1
    groups = (labelled[first : first + step] for first in range(0, len(labelled), step))
    return [
        Heading(first.start, 1, label=f"{first.label} to {rest[-1].label}") if rest else first
        for first, *rest in groups
    ]


def sections_of(text: str, outline: str | None) -> list[Section]:
    """They cover the text from end to end. A record has no outline, and is one section."""
    if not outline:
        return [Section(0, len(text))]
    sections, start, is_continued = [], 0, False
    # Each open heading's level, the headings down to it, the nearest anchor, and the labelled path.
    scope: list[tuple[float, tuple[str, ...], str, tuple[str, ...]]] = [(-math.inf, (), "", ())]
    for end, level, heading, anchor, *label in json.loads(outline):
        if has_text := _NOT_SPACE.search(text, start, end):
            _, path, outer_anchor, labelled = scope[-1]
            sections.append(Section(start, end, path, outer_anchor, is_continued, labelled))
            start = end
        while scope[-1][0] >= level:
            scope.pop()
        _, path, outer_anchor, labelled = scope[-1]
        if label or (heading and labelled):
            labelled = (*(labelled or path), ": ".join(filter(None, [*label, heading])))
        if heading or anchor or label:
            own = (*path, heading) if heading else path
            scope.append((level, own, anchor or outer_anchor, labelled))
        if has_text or heading or not label:  # A label may follow a heading at once.
            is_continued = bool(path) and not heading
    _, path, anchor, labelled = scope[-1]
    return [*sections, Section(start, len(text), path, anchor, is_continued, labelled)]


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
