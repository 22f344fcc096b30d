"""Choose the window of a text that best shows why it matched, and put it on one line."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Analyzer, compose
from searchlab.analysis.characters import decode_point
from searchlab.analysis.marks import Focus, Highlights, Marked, Span, groups, mark, paint_matches
from searchlab.analysis.places import written_places
from searchlab.analysis.strings import ABSENT, copy_bytes
from searchlab.arrays import Bools, Bytes, Longs, Matrix, Out
from searchlab.kernels import kernel, subroutine

_WORDS = 32
_LEAD_IN = 5
_NEAR = 6  # Terms within so many words of each other count a little more.
_MAX_CHARACTERS = 400
_CROWDING = _MAX_CHARACTERS * 3 // 4  # More before the first match would crowd it out.
_ROUNDING = 1e-9
_ELLIPSIS = tuple("…".encode())
_SPACE, _NEWLINE = b" \n"
_ASCII = 0x80
# The flags of a text. It is explained if its heading matches all that it does.
_CUT_BEFORE, _CUT_AFTER, _EXPLAINED = 1, 2, 4


class Snippet(NamedTuple):
    text: str
    highlights: Highlights  # character ranges of `text`
    place: int  # in the whole text, a character on the line that matches best
    span: Span | None = None  # the characters of the whole text that it shows


_new_snippet = partial(tuple.__new__, Snippet)  # The constructor is slower.


class Extract(NamedTuple):
    """A part of a text, to choose a snippet from."""

    text: str
    start: int = 0  # in the whole text
    is_cut_before: bool = False
    is_cut_after: bool = False
    heading: str = ""  # If it matches all that the text does, the text's opening says most.


class _Lines(NamedTuple):
    """The snippets of a group of texts."""

    text: Out[Bytes]  # a line for each
    edges: Out[Longs]  # each highlight's start and end, in the characters of its snippet
    # For each, the range of its highlights; and in its own text, the place and the span.
    rows: Out[Matrix[Longs]]


def snippets(analyzer: Analyzer, focus: Focus, texts: Sequence[str]) -> list[Snippet]:
    found = []
    for group in groups(texts):
        some = texts[group]
        found += _snippets_of(some, mark(analyzer, focus, some), flags=bytes(len(some)))
    return found


def snippet(analyzer: Analyzer, focus: Focus, text: str) -> Snippet:
    return snippets(analyzer, focus, [text])[0]


def extract_snippets(
    analyzer: Analyzer, focus: Focus, extracts: Sequence[Extract]
) -> Iterator[Snippet]:
    for group in groups([extract.text for extract in extracts]):
        texts, offsets, cut_before, cut_after, headings = zip(*extracts[group], strict=True)
        marked = mark(analyzer, focus, texts)
        above = mark(analyzer, focus, headings) if any(headings) else None
        flags = bytes(
            _CUT_BEFORE * cut_before[text]
            | _CUT_AFTER * cut_after[text]
            | _EXPLAINED * (above is not None and marked.terms_in(text) <= above.terms_in(text))
            for text in range(len(texts))
        )
        yield from map(_moved, _snippets_of(texts, marked, flags), offsets)


def _moved(shown: Snippet, offset: int) -> Snippet:
    """From the characters of an extract to those of its whole text."""
    line, highlights, place, span = shown
    return Snippet(line, highlights, place + offset, span and (span[0] + offset, span[1] + offset))


def _snippets_of(texts: Sequence[str], marked: Marked, flags: bytes) -> list[Snippet]:
    lines = _Lines(
        np.empty(len(marked.text) + 2 * len(_ELLIPSIS) * len(texts), np.uint8),
        np.empty(2 * (len(marked.terms) + len(marked.identifiers)), np.int64),
        np.empty((len(texts), 5), np.int64),
    )
    scratch = np.empty(len(marked.weights), np.int64), np.empty(len(marked.text), bool)
    size, edges = _write_snippets(marked, flags, *scratch, lines)
    shown = lines.text[: size - 1].tobytes().decode().split("\n")
    pairs = iter(lines.edges[:edges].tolist())
    spans = tuple(zip(pairs, pairs, strict=True))
    rows = lines.rows.tolist()
    if not marked.text.isascii():
        rows = list(map(_as_written, texts, rows))
    return [
        _new_snippet((line, spans[first:last], place, (start, stop)))
        for line, (first, last, place, start, stop) in zip(shown, rows, strict=True)
    ]


def _as_written(text: str, row: list[int]) -> list[int]:
    """The kernel counts the characters of the composed text."""
    if compose(text) == text:
        return row
    return [*row[:2], *written_places(text, row[2:3]), *written_places(text, row[3:])]


@kernel
def _write_snippets(
    marked: Marked, flags: bytes, counted_for: Out[Longs], is_matched: Out[Bools], lines: _Lines
) -> tuple[int, int]:
    """Returns how many bytes and edges it wrote."""
    size = edges = 0
    counted_for[:], is_matched[:] = ABSENT, False
    for text, row in enumerate(lines.rows):
        low, high = marked.text_offsets[text], marked.text_offsets[text + 1] - 1
        begin, end, anchor = _window(marked, text, flags[text] & _EXPLAINED > 0, counted_for)
        paint_matches(marked, text, begin, end, is_matched)
        row[0], length = edges // 2, 0
        if flags[text] & _CUT_BEFORE or not _is_blank(marked.text, low, begin):
            size, length = _write_ellipsis(lines.text, size), 1
        while begin < end and _is_space(decode_point(marked.text, begin)[0]):
            begin = decode_point(marked.text, begin)[1]
        size, edges, stop, is_whole = _write_line(
            marked.text[:end], begin, is_matched, lines, size, edges, length
        )
        if flags[text] & _CUT_AFTER or end < high or not is_whole:
            size = _write_ellipsis(lines.text, size)
        lines.text[size], size = _NEWLINE, size + 1
        row[1], row[2] = edges // 2, _characters(marked.text, low, anchor)
        row[3] = _characters(marked.text, low, begin)
        row[4] = row[3] + _characters(marked.text, begin, stop)
    return size, edges


@subroutine
def _window(
    marked: Marked, text: int, is_explained: bool, counted_for: Longs
) -> tuple[int, int, int]:
    """The bytes at which the snippet begins and ends, and one on the line that matches best."""
    begin, end = marked.text_offsets[text], marked.text_offsets[text + 1] - 1
    low, high = marked.offsets[text], marked.offsets[text + 1]
    if low == high:
        return begin, end, begin
    has_phrase = False
    for word in range(low, high):
        has_phrase |= marked.opens_phrase[word]
    anchor, first = _heaviest_window(marked, low, high, has_phrase, counted_for)
    opening = min(low + _WORDS, high)
    if is_explained and not has_phrase and _first_match(marked, low, opening) < opening:
        first = low
    last = min(first + _WORDS, high)
    if first > low:
        begin = marked.starts[first]
    if last < high:
        end = marked.ends[last - 1]
    matched = _first_match(marked, first, last)
    if matched < last:
        start = marked.starts[matched]
        if start - begin > _CROWDING and _length_on_line(marked.text, begin, start) > _CROWDING:
            begin = start
        if not has_phrase:
            anchor = _on_best_line(marked, matched, last)
    for name in marked.identifiers:  # `__init__` starts before its word, and ends after it.
        if name[0] < end and begin < name[1]:
            begin, end = min(begin, name[0]), max(end, name[1])
    return begin, end, marked.starts[anchor]


@subroutine
def _heaviest_window(
    marked: Marked, low: int, high: int, has_phrase: bool, counted_for: Longs
) -> tuple[int, int]:
    """Of these words, the first window with the most weight of distinct terms.

    Returns the word that it is built around, which opens a phrase if one does, and its first word.
    """
    best, best_first, most = low, low, -1.0
    for anchor in range(low, high):
        if not (marked.opens_phrase[anchor] if has_phrase else marked.counts_as[anchor] != ABSENT):
            continue
        first, weight = max(min(anchor - _LEAD_IN, high - _WORDS), low), 0.0
        size = min(_WORDS, high - first)
        for step in range(size):  # From the anchor round, so that a term is first met near it.
            word = anchor + step - size * (anchor + step >= first + size)
            term = marked.counts_as[word]
            if term != ABSENT and counted_for[term] != anchor:
                counted_for[term] = anchor
                weight += marked.weights[term] * (1.1 if anchor <= word < anchor + _NEAR else 1.0)
        if weight > most + _ROUNDING:  # The same terms in another order can round differently.
            best, best_first, most = anchor, first, weight
    return best, best_first


@subroutine
def _first_match(marked: Marked, word: int, last: int) -> int:
    while word < last and marked.counts_as[word] == ABSENT:
        word += 1
    return word


@subroutine
def _on_best_line(marked: Marked, word: int, last: int) -> int:
    """The first match on the line with the most weight of distinct terms. `word` is a match."""
    best = line = previous = word
    most = weight = 0.0
    while word < last:
        for place in range(marked.starts[previous], marked.starts[word]):
            if marked.text[place] == _NEWLINE:
                line, weight = word, 0.0
        is_new = True
        for earlier in range(line, word):
            is_new &= marked.counts_as[earlier] != marked.counts_as[word]
        weight += marked.weights[marked.counts_as[word]] * is_new
        if weight > most:
            best, most = line, weight
        previous, word = word, _first_match(marked, word + 1, last)
    return best


@subroutine
def _write_line(
    text: bytes, place: int, is_matched: Bools, lines: _Lines, size: int, edges: int, length: int
) -> tuple[int, int, int, bool]:
    """Copy from `place` on, with one space for each run of them, and note the highlights.

    The snippet has `length` characters so far. Returns the new `size` and `edges`, where the last
    word that it shows ends, and whether all had room.
    """
    stop, was_matched = place, False
    while place < len(text):
        point, after = decode_point(text, place)
        is_space, characters = _is_space(point), 1
        if is_space:
            while after < len(text) and _is_space(decode_point(text, after)[0]):
                after = decode_point(text, after)[1]
            if after == len(text):
                break
        if length == _MAX_CHARACTERS:
            return size, edges, stop, False
        if is_space:
            lines.text[size], size = _SPACE, size + 1
        else:
            if point < _ASCII:
                after = _end_of_plain(text[: place + _MAX_CHARACTERS - length], place, is_matched)
                characters = after - place
            size, stop = copy_bytes(text, place, after, lines.text, size), after
        if is_matched[place]:
            if not was_matched:
                lines.edges[edges], edges = length, edges + 2
            lines.edges[edges - 1] = length + characters
        place, length, was_matched = after, length + characters, is_matched[place]
    return size, edges, stop, True


@subroutine
def _end_of_plain(text: bytes, start: int, is_matched: Bools) -> int:
    """How far it can be copied as it is: ASCII words with single spaces, all matched or none."""
    end, one = np.uint64(start + 1), np.uint64(1)
    while end < np.uint64(len(text)):
        is_plain = (text[end] >= _SPACE + (text[end - one] == _SPACE)) & (text[end] < _ASCII)
        if not is_plain & (is_matched[end] == is_matched[start]):
            break
        end += one
    return int(np.int64(end)) - int(text[end - one] == _SPACE)


@subroutine
def _write_ellipsis(target: Bytes, size: int) -> int:
    target[size], target[size + 1], target[size + 2] = _ELLIPSIS
    return size + 3


@subroutine
def _length_on_line(text: bytes, place: int, end: int) -> int:
    """How many characters come before the word at `end`, if a snippet begins at `place`."""
    length, was_space = 0, True
    while place < end:
        point, place = decode_point(text, place)
        length += not (was_space and _is_space(point))
        was_space = _is_space(point)
    return length


@subroutine
def _characters(text: bytes, start: int, end: int) -> int:
    count = 0
    for byte in text[start:end]:
        count += byte & 0xC0 != 0x80
    return count


@subroutine
def _is_blank(text: bytes, place: int, end: int) -> bool:
    while place < end and (text[place] == _SPACE or 0x09 <= text[place] <= 0x0D):
        place += 1
    return place == end


@subroutine
def _is_space(point: int) -> bool:
    """As `str.isspace`."""
    if point < 0x80:
        return 0x09 <= point <= 0x0D or 0x1C <= point <= 0x20
    is_wide = 0x2000 <= point <= 0x200A or point == 0x3000
    return is_wide or point in (0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F)
