"""What a text holds that is no part of its words: terminal codes, and marks that nobody types."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Longs, offsets_of

ESCAPE = b"\x1b"

# Colours, the erasing that grep puts after each, a link's address, and `tput`'s character set.
_STYLE = r"\x1b(?:\[[0-9;:]*m|\[0?K|\]8;[^\x00-\x1f]*(?:\x07|\x1b\\)|\(B)"
# Any other code moves the cursor or the like. Its escape is kept, and parts the words around it.
_COMMAND = r"(?<=\x1b)(?:\[[0-?]*[ -/]*[@-~]|\][^\x00-\x1f]*(?=[\x07\x1b]))"
_MARKS = (
    "\u00ad\u200c\u200d\u2060\ufeff"  # the soft hyphen, and joiners
    "\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"  # of direction
    "\u070f\u180b\u180c\u180d\u180e"  # Syriac's abbreviation, and Mongolian's forms of letters
    "\u055b\u055c\u055e"  # Armenian puts ? and ! on a word's stressed vowel
)
# Hawaiian's okina is skipped, but after Uzbek's o and g it is typed '. Catalan's l·l is typed ll.
_IN_CONTEXT = "ʻ(?<![ogOG]ʻ)", "·(?<=[lL]·)(?=[lL])"

_TERMINAL_CODE = re.compile(rf"{_STYLE}|\x1b{_COMMAND}")
_HIDDEN_CODE = re.compile(f"{_STYLE}|{_COMMAND}".encode())
_HIDDEN_MARK = re.compile("|".join([*_MARKS, *_IN_CONTEXT]).encode())


class Visible(NamedTuple):
    """UTF-8 without what is hidden, and the way back to places in the whole."""

    text: bytes
    cuts: Longs  # where in `text` something was taken out
    lost: Longs  # the bytes that the first n cuts took

    def starts_in_whole(self, starts: Longs) -> Longs:
        return starts + self.lost[self.cuts.searchsorted(starts, "right")]

    def ends_in_whole(self, ends: Longs) -> Longs:
        return ends + self.lost[self.cuts.searchsorted(ends, "left")]


def visible(text: bytes, beyond_ascii: Iterable[tuple[int, int]]) -> Visible | None:
    """None if nothing is hidden. Marks are sought only in the spans that are `beyond_ascii`."""
    found = [mark for span in beyond_ascii for mark in _HIDDEN_MARK.finditer(text, *span)]
    if ESCAPE in text:
        found += _HIDDEN_CODE.finditer(text)
    if not found:
        return None
    starts, ends = np.array(sorted(match.span() for match in found)).T
    ends = np.maximum.accumulate(ends)  # A link's address may hold a mark.
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    kept = map(slice, [0, *ends.tolist()], [*starts.tolist(), len(text)])
    lost = offsets_of(ends - starts)
    return Visible(b"".join(map(text.__getitem__, kept)), ends - lost[1:], lost)


def without_terminal_codes(
    text: str, highlights: Sequence[tuple[int, int]]
) -> tuple[str, tuple[tuple[int, int], ...]]:
    """A text to show, and the same highlights in it."""
    if "\x1b" not in text:
        return text, tuple(highlights)
    is_shown = np.ones(len(text), np.int64)
    for code in _TERMINAL_CODE.finditer(text):
        is_shown[slice(*code.span())] = 0
    places = offsets_of(is_shown)
    moved = tuple((int(places[start]), int(places[end])) for start, end in highlights)
    return _TERMINAL_CODE.sub("", text), moved
