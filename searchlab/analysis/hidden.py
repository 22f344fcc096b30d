"""What a text holds that is no part of its words: terminal codes, and marks that nobody types."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from searchlab.analysis.terminal_codes import TERMINAL_CODE
from searchlab.arrays import Longs, offsets_of

_MARKS = (
    "\u00ad\u200c\u200d\u2060\ufeff"  # the soft hyphen, and joiners
    "\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"  # of direction
    "\u070f\u180b\u180c\u180d\u180e"  # Syriac's abbreviation, and Mongolian's forms of letters
    "\u055b\u055c\u055e"  # Armenian puts ? and ! on a word's stressed vowel
)
# Hawaiian's okina is skipped, but after Uzbek's o and g it is typed '. Catalan's l·l is typed ll.
_IN_CONTEXT = "ʻ(?<![ogOG]ʻ)", "·(?<=[lL]·)(?=[lL])"

_TERMINAL_CODE = re.compile(TERMINAL_CODE.pattern.encode())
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
    found = [mark.span() for span in beyond_ascii for mark in _HIDDEN_MARK.finditer(text, *span)]
    if b"\x1b" in text:  # A move's escape is kept, and parts the words around it.
        codes = _TERMINAL_CODE.finditer(text)
        found += (code.span("move" if code["move"] else 0) for code in codes)
    if not found:
        return None
    starts, ends = np.array(sorted(found)).T
    ends = np.maximum.accumulate(ends)  # A link's address may hold a mark.
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    kept = map(slice, [0, *ends.tolist()], [*starts.tolist(), len(text)])
    lost = offsets_of(ends - starts)
    return Visible(b"".join(map(text.__getitem__, kept)), ends - lost[1:], lost)
