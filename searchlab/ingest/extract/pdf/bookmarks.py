"""A PDF's sections: its bookmarks or its table of contents, and its pages."""

import ctypes
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import pypdfium2.raw as api  # type: ignore[import-untyped]

from searchlab.ingest.extract.pdf.strings import pdfium_string
from searchlab.ingest.sections import PAGE_BREAK, Heading

_DEEPEST = 15
_NUMBERING = re.compile(r"\s*(?:\d+|[A-Z](?=\.))(?:\.\d+)*\.?\s")
_CONTENTS_ENTRY = re.compile(r"^(.{1,200}?)(?<![ .·…])(?> ?[.·…]){4,}+ *+(\d{1,5})$", re.MULTILINE)
_NOT_WORDS = re.compile(r"[\W_]+")
_FIRST_LETTERS = 20  # of a title that is broken over lines, or that a paragraph runs on from


class Bookmark(NamedTuple):
    page: int  # from 0
    level: int
    title: str


def read_bookmarks(document: Any) -> Iterator[Bookmark]:
    """Those that lead to a page of this file."""
    # A damaged outline may loop, and one title in a wrong encoding must not hide the others.
    pending, seen = [(api.FPDFBookmark_GetFirstChild(document, None), 1)], set()
    while pending:
        mark, level = pending.pop()
        if not mark or level > _DEEPEST or (key := ctypes.addressof(mark.contents)) in seen:
            continue
        seen.add(key)
        pending.append((api.FPDFBookmark_GetNextSibling(document, mark), level))
        pending.append((api.FPDFBookmark_GetFirstChild(document, mark), level + 1))
        action = api.FPDFBookmark_GetAction(mark)
        if action and api.FPDFAction_GetType(action) != api.PDFACTION_GOTO:
            continue
        if target := api.FPDFBookmark_GetDest(document, mark):
            page = api.FPDFDest_GetDestPageIndex(document, target)
            yield Bookmark(page, level, pdfium_string(api.FPDFBookmark_GetTitle, mark))


def pdf_headings(pages: list[str], bookmarks: list[Bookmark]) -> Iterator[Heading]:
    """A bookmark starts at the line that has its title, or else where the one before it does."""
    by_page = defaultdict(list)
    for bookmark in bookmarks or _listed_in_contents(pages):
        by_page[bookmark.page].append(bookmark)
    start = 0
    for number, page in enumerate(pages):
        anchor = f"page={number + 1}"
        yield Heading(start, PAGE_BREAK, "", anchor)
        lines = page.split("\n") if number in by_page else []
        starts = [*accumulate((len(line) + 1 for line in lines), initial=start)]
        keys = "".join(f"\n{_key(line)}" for line in lines) + "\n"
        place, line = -1, 0
        for _, level, title in by_page[number]:
            if (found := _find(keys, _key(title), place + 1)) >= 0:
                place, line = found, keys.count("\n", 0, found)
            yield Heading(starts[line], level, title, anchor)
        start += len(page)


def _listed_in_contents(pages: list[str]) -> list[Bookmark]:
    """As headings, titles weigh more than their entries do, which would otherwise be the hits."""
    entries = [
        (number, title, int(printed))
        for number, page in enumerate(pages)
        for title, printed in _CONTENTS_ENTRY.findall(page)
    ]
    pages_with = defaultdict(set)
    for number, page in enumerate(pages if entries else []):
        for line in page.split("\n"):
            pages_with[_key(line)].add(number)
    # The printed numbers start after the front matter, and unique titles tell by how much.
    unique = ((pages_with[_key(title)], printed) for _, title, printed in entries)
    shifts = Counter(min(found) - printed for found, printed in unique if len(found) == 1)
    shift = max(shifts, key=shifts.__getitem__, default=0)
    return [
        Bookmark(printed + shift, _depth(title), title)
        for number, title, printed in entries
        if printed + shift > number and printed + shift in pages_with[_key(title)]
    ]


def _depth(title: str) -> int:
    numbering = _NUMBERING.match(title)
    return min(numbering[0].strip().rstrip(".").count(".") + 1, _DEEPEST) if numbering else 1


def _key(line: str) -> str:
    """Without what a page and a bookmark may differ in: numbering, spaces, signs and case."""
    numbering = _NUMBERING.match(line)
    words = unicodedata.normalize("NFKC", line[numbering.end() if numbering else 0 :])
    return _NOT_WORDS.sub("", words).casefold()


def _find(keys: str, key: str, start: int) -> int:
    """A whole line is best, since a running head or a sentence may start with the same words."""
    patterns = (f"\n{key}\n", f"\n{key[:_FIRST_LETTERS]}") if key else ()
    places = (keys.find(pattern, after) for pattern in patterns for after in (start, 0))
    return next((place for place in places if place >= 0), -1)
