"""A page's glyphs as lines of words. PDFium's blanks are kept unless the places deny them."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from searchlab.ingest.extract.pdf.accents import attach_accents
from searchlab.ingest.extract.pdf.direction import RIGHT_TO_LEFT, in_reading_order, is_mark
from searchlab.ingest.extract.pdf.glyphs import LINE_END_HYPHEN, Glyph, PageText

# Later scripts run leftwards or downwards, or draw their letters out of order.
_FIRST_COMPLEX = "\u0590"
_CONTROLS = re.compile(r"[\0\1\3-\x08\x0b-\x1f]")
_LEAST_SPACED_LETTERS = 4


def page_text(page: PageText) -> str:
    glyphs = attach_accents(page, page.glyphs())
    if not glyphs:
        return ""
    glyphs[0].blank = "\n"
    for place, (before, glyph) in enumerate(pairwise(glyphs)):
        if glyph.blank is None:
            glyph.blank = _blank_between(before, glyph)
        elif glyph.blank:
            if _is_drop_cap(before, glyph) and before.blank:
                glyph.blank = ""
        elif glyph.y != before.y or not -before.height < glyph.x - before.right < before.height:
            glyph.blank = " " * _is_another_word(glyphs[max(place - 2, 0) : place + 1], glyph)
    _join_spaced_capitals(glyphs)
    text = _joined(glyphs)
    if right_to_left := len(RIGHT_TO_LEFT.findall(text)):
        is_mostly = 2 * right_to_left > sum(map(str.isalpha, text))
        lines = ((line, _joined(line)) for line in _lines(glyphs))
        text = "\n".join(
            in_reading_order(line, is_mostly)
            if RIGHT_TO_LEFT.search(plain) and line[0].rotation is not None
            else plain
            for line, plain in lines
        ).replace(LINE_END_HYPHEN + "\n", LINE_END_HYPHEN)
    return _CONTROLS.sub("", text)


def _joined(glyphs: list[Glyph]) -> str:
    return "".join([f"{glyph.blank}{glyph.text}" for glyph in glyphs]).strip()


def _blank_between(before: Glyph, glyph: Glyph) -> str:
    height = max(before.height, glyph.height)
    if before.text == LINE_END_HYPHEN or before.text.isspace() or glyph.text.isspace():
        return ""
    if abs(glyph.y - before.y) > height / 2:
        return "\n"
    return "" if -height / 2 < glyph.x - before.right < height / 7 else " "


def _is_another_word(word: list[Glyph], glyph: Glyph) -> bool:
    """Whether a glyph that PDFium joins to `word` lies in another box, or is a note's number."""
    before = word[-1]
    last, first = before.text[-1], glyph.text[0]
    if (
        not (last.isalnum() and first.isalnum())
        or before.rotation is None
        or glyph.rotation is None
    ):
        return False
    height = max(before.height, glyph.height)
    if glyph.rotation != before.rotation or glyph.x - before.right > height:
        return True
    if max(last, first) >= _FIRST_COMPLEX or _is_drop_cap(before, glyph):
        return False
    rise = glyph.y - before.y
    if abs(rise) < height / 5:
        return glyph.x < before.x - height / 2
    if glyph.height < 0.9 * before.height:  # H₂O, m² and 1ˢᵗ are words.
        return rise > 0 and all(letter.text.isalpha() for letter in word) and len(word) > 2
    return rise < 0 or before.height >= 0.9 * glyph.height


def _is_drop_cap(capital: Glyph, glyph: Glyph) -> bool:
    return (
        capital.height > 1.8 * glyph.height
        and capital.text.isupper()
        and glyph.text.isalpha()
        and abs(glyph.x - capital.right) < glyph.height / 2
        and 0 <= glyph.y - capital.y < capital.height
    )


def _join_spaced_capitals(glyphs: list[Glyph]) -> None:
    """PDFium takes each letter of a widely set heading for a word."""

    def is_spaced(pair: tuple[Glyph, Glyph]) -> bool:
        before, glyph = pair
        return (
            glyph.blank == " "
            and before.text.isupper()
            and glyph.text.isupper()
            and 0 < glyph.left - before.right < 0.3 * glyph.height
        )

    for are_spaced, pairs in groupby(pairwise(glyphs), is_spaced):
        if are_spaced and len(run := list(pairs)) + 1 >= _LEAST_SPACED_LETTERS:
            for _, glyph in run:
                glyph.blank = ""


def _lines(glyphs: list[Glyph]) -> Iterator[list[Glyph]]:
    line, last = [glyphs[0]], glyphs[0]
    height = last.height
    for glyph in glyphs[1:]:
        if not is_mark(glyph):
            height = max(height, glyph.height)
            has_left = glyph.rotation is not None and abs(glyph.y - last.y) > 0.6 * height
            if has_left or glyph.rotation != last.rotation:
                yield line
                line, height = [], glyph.height
            last = glyph
        line.append(glyph)
    yield line
