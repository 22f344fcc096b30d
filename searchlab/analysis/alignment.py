"""Compare a passage with its counterpart in another format of the same text."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import compress, islice, pairwise
from statistics import median_low
from typing import NamedTuple

from searchlab.analysis.analyzer import compose
from searchlab.analysis.marks import Span

_PROBE = 16  # characters
_MARGIN = 200
_RUN = 3  # So many equal words bring two texts into step again.
_LONGEST_TITLE = 12  # words
# Another format may break or indent lines otherwise, and has other punctuation.
_PLAIN_PIECE = re.compile(rf"(?:\w| (?! )){{{_PROBE}}}")
_WORD = re.compile(
    r"""
      [^\W\d_\u2e80-\ud7af][^\W_\u2e80-\ud7af]*+  # Most words start with a letter.
    | (?=[\w<>≤≥-])(?:
        (?:(?<![^\s(])-)?\d+(?:[.,]\d+)+ | (?<![^\s(])-\d+  # a number keeps its sign and point
      | (?<![<>=-])[<>≤≥]=?(?=[ ]?\d)  # and what it is compared by
      | [^\W_\u2e80-\ud7af]+ | [^\W_]  # in a script without spaces, each character is a word
    )
    """,
    re.VERBOSE,
)
# What Markdown, reStructuredText and AsciiDoc may drop, or render as other words.
_MARKUP = re.compile(
    r"""(?=^|[:<\]{|&\[]|(?<![\w-])[a-z]{1,20}+:)(  # Most places start none of these.
      ^[ \t]*\.\.[ ](?:note|warning|seealso)::  # a directive whose text is shown as it is
    | ^[ \t]*\.\.[ ].*(?:\n[ \t]+\S.*)*  # any other, a label or a comment
    | :[\w:-]{1,40}:`[^`]{0,200}` | <[^<>\s]{1,300}>`_ | \]\([^()\s]{0,300}\)  # a role or a link
    | ^[\w-]{1,40}::\S.* | (?<![\w-])[a-z]{1,20}:[^\s\[]{0,300}\[  # a macro
    | ^\[.{0,200}\]$ | ^[ \t]*(?:```|~~~).* | ^[ \t]*:[\w -]{1,40}:  # a block's style, a field
    | \{[\w\#-]{1,60}\} | \|[\w-]{1,40}\| | <<[^<>]{1,200}>> | &\w{1,10};  # a substitution
    | \[(?:\#[\w-]{0,40}|\d{1,2})\] | <\d{1,2}>  # a footnote's mark
    | ^[ \t]*\d{1,3}(?:\.\d{1,3})*[.)][ ]  # the number of an item or a heading
    )""",
    re.MULTILINE | re.VERBOSE,
)

_Runs = dict[tuple[str, ...], list[int]]  # where each run of words starts


class Agreement(NamedTuple):
    shared: float = 0  # the share of the passage's words that its counterpart has, or are markup
    replaced: int = 0  # the places where each has plain words that the other has not
    inserted: int = 0  # and those, away from markup and the ends, where only one has
    in_title: int = 0  # the insertions in the first line of a text, which are not in `inserted`


class _Words(NamedTuple):
    words: list[str]
    is_plain: list[bool]
    title: int  # how many of the words are a short first line of the whole text

    @classmethod
    def of(cls, text: str, start: int, end: int) -> "_Words":
        words, is_plain = [], []
        part = compose(text[start:end]).casefold()
        for place, piece in enumerate(_MARKUP.split(part)):
            words += (found := _WORD.findall(piece))
            is_plain += [place % 2 == 0] * len(found)
        title = 0 if start else len(_WORD.findall(part.lstrip().partition("\n")[0]))
        return cls(words, is_plain, title * (title <= _LONGEST_TITLE))

    def beyond(self, gap: slice, others: list[str]) -> list[str]:
        """The plain words of a gap that its counterpart lacks, or has in another order."""
        if "".join(self.words[gap]) == "".join(others):  # Only the breaks between words differ.
            return []
        lacking, place = [], 0
        for word in compress(self.words[gap], self.is_plain[gap]):
            if word in others[place:]:
                place = others.index(word, place) + 1
            else:
                lacking.append(word)
        return lacking

    def has_markup(self, gap: slice, margin: int = 0) -> bool:
        return not all(self.is_plain[max(gap.start - margin, 0) : gap.stop + margin])


def share_found(text: str, other: str, count: int) -> float:
    """How many of some evenly spaced pieces of a text the other has. No text is split."""
    probes = [probe for _, probe in _probes(text, (0, len(text)), count)]
    return sum(probe in other for probe in probes) / max(len(probes), 1)


def agreement(text: str, span: Span, other: str, at: int | None = None) -> Agreement:
    """Between some characters of a text, and the other from `at`, or where it is most like them."""
    start, end = span
    size, first = end - start, 0 if at is None and start == 0 else at
    is_in_step = first is not None
    if first is None:
        if (shift := _shift(text, span, other)) is None:
            return Agreement()
        first, size = max(start + shift - size // 2 - _MARGIN, 0), size * 3 // 2 + _MARGIN
        first = max(other.rfind("\n", 0, first) + 1, first - _MARGIN)
    last = first + size * 3 // 2 + 2 * _MARGIN
    ours = _Words.of(text, start, end)
    theirs = _Words.of(other, first, max(other.find("\n", last, last + _MARGIN), last))
    missing = replaced = inserted = in_title = 0
    for one, another, is_inner in _gaps(ours.words, theirs.words, is_in_step):
        only_ours = ours.beyond(one, theirs.words[another])
        only_theirs = theirs.beyond(another, ours.words[one])
        if only_ours and not is_inner and 0 < one.start < one.stop == ours.title:
            in_title += 1  # The passage is the title alone, and what follows it is no counterpart.
            continue
        missing += len(only_ours)
        if only_ours and only_theirs:
            # Markup may have become the other's words, but does not explain one's own.
            is_bounded = is_inner or (is_in_step and not one.start)
            replaced += not theirs.has_markup(another) or (is_bounded and not ours.has_markup(one))
        elif is_inner and (only_ours or only_theirs):
            if one.stop <= ours.title if only_ours else another.stop <= theirs.title:
                in_title += 1
            else:
                lacking, gap = (theirs, another) if only_ours else (ours, one)
                inserted += not lacking.has_markup(gap, 1)
    return Agreement(1 - missing / max(len(ours.words), 1), replaced, inserted, in_title)


def _probes(text: str, span: Span, count: int) -> Iterator[tuple[int, str]]:
    start, end = span
    for place in range(start, end, max((end - start) // count, _PROBE)):
        if found := _PLAIN_PIECE.search(text, place, min(place + 200, end)):
            yield found.start(), found[0]


def _shift(text: str, span: Span, other: str) -> int | None:
    """How much further on the other text has this passage. Its rarest pieces tell best."""
    unique: list[int] = []
    repeated: list[int] = []
    for place, probe in _probes(text, span, 12):
        if (found := other.find(probe)) >= 0:
            (unique if other.find(probe, found + 1) < 0 else repeated).append(found - place)
        if len(unique) == 3:
            break
    return median_low(shifts) if (shifts := unique or repeated) else None


def _gaps(
    ours: list[str], theirs: list[str], is_in_step: bool
) -> Iterator[tuple[slice, slice, bool]]:
    """The words between runs that agree, and whether there are such runs on both sides.

    `theirs` may go on at both ends, so it is compared there only for as many words as `ours` has.
    """
    runs: _Runs = {}
    for place, run in enumerate(zip(*(theirs[step:] for step in range(_RUN)), strict=False)):
        runs.setdefault(run, []).append(place)
    one = other = 0
    step = _next_run(ours, runs, 0, 0) if is_in_step else _first_run(ours, theirs, runs)
    while step:
        first = other if one else max(step[1] - step[0] - _RUN, 0)
        yield slice(one, step[0]), slice(first, step[1]), one > 0
        one, other = step
        while one < len(ours) and other < len(theirs) and ours[one] == theirs[other]:
            one, other = one + 1, other + 1
        step = _next_run(ours, runs, one, other)
    yield slice(one, len(ours)), slice(other, other + len(ours) - one + _RUN), False


def _first_run(ours: list[str], theirs: list[str], runs: _Runs) -> tuple[int, int] | None:
    """Of the first places that agree, the earliest of those after which the texts agree best."""

    def merit(step: tuple[int, int]) -> int:
        one, other = step
        pairs = set(pairwise(ours[one : one + 40])).intersection(
            pairwise(theirs[other : other + 40])
        )
        return len(pairs)

    steps = (
        (place, other)
        for place in range(len(ours))
        for other in runs.get(tuple(ours[place : place + _RUN]), ())
    )
    merits = {step: merit(step) for step in islice(steps, 12)}
    best = max(merits.values(), default=0)
    return next((step for step, found in merits.items() if found >= 0.75 * best), None)


def _next_run(ours: list[str], runs: _Runs, one: int, other: int) -> tuple[int, int] | None:
    """Where the texts agree again after the fewest words."""
    best, least = None, math.inf
    for place in range(one, len(ours)):
        if place - one >= least:
            break
        found = runs.get(tuple(ours[place : place + _RUN]), [])
        first = bisect_left(found, other)
        if first < len(found) and (skipped := place - one + found[first] - other) < least:
            best, least = (place, found[first]), skipped
    return best
