"""A page's glyphs as lines of words. PDFium's blanks are kept unless the places deny them."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, pairwise

from searchlab.ingest.extract.pdf.direction import RIGHT_TO_LEFT, in_reading_order, is_mark
from searchlab.ingest.extract.pdf.glyphs import LINE_END_HYPHEN, Glyph, PageText

# Later scripts run leftwards or downwards, or draw their letters out of order.
_FIRST_COMPLEX = "\u0590"
_CONTROLS = re.compile(r"[\0\1\3-\x08\x0b-\x1f]")
_LEAST_SPACED_LETTERS = 4
_ABOVE = {
    **dict.fromkeys("`ˋ", "\u0300"),
    **dict.fromkeys("´ˊ", "\u0301"),
    **dict.fromkeys("ˆ^", "\u0302"),
    **dict.fromkeys("˜~", "\u0303"),
    **dict.fromkeys("¯ˉ", "\u0304"),
    **dict.fromkeys("˚°", "\u030a"),
    "˘": "\u0306",
    "˙": "\u0307",
    "¨": "\u0308",
    "˝": "\u030b",
    "ˇ": "\u030c",
}
_BELOW = {"¸": "\u0327", "˛": "\u0328", "¯": "\u0331", "ˉ": "\u0331", ".": "\u0323", ",": "\u0326"}
_ACCENTS = {*_ABOVE, *_BELOW}
_DOTLESS = {"ı": "i", "ȷ": "j"}
_STROKED = {"l": "ł", "L": "Ł"}
_ACCENT_REACH = 150  # glyphs. PDFium may move a raised accent to the end of its line.


def page_text(page: PageText) -> str:
    glyphs = _attach_accents(page, page.glyphs())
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
    if not (last.isalnum() and first.isalnum()) or None in (before.rotation, glyph.rotation):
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


def _attach_accents(page: PageText, glyphs: list[Glyph]) -> list[Glyph]:
    """Join to its letter each accent that is drawn as a glyph of its own, as TeX draws them."""
    used = set()
    for place, glyph in enumerate(glyphs):
        if glyph.text not in _ACCENTS:
            continue
        # Only a stop or a comma that is off the line may be an accent.
        is_stop = glyph.text in ".," and place and glyphs[place - 1].y == glyph.y
        near = slice(max(place - _ACCENT_REACH, 0), place + _ACCENT_REACH)
        if not is_stop and _attach(page, glyph, glyphs[near]):
            used.add(glyph.index)
    for stroke, letter in pairwise(glyphs):  # The stroke of "ł" has the code of a space.
        is_over = stroke.text == " " and letter.text in _STROKED and letter.x < stroke.right
        if is_over and page.is_unnamed(stroke.index):
            letter.text = _STROKED[letter.text]
            used.add(stroke.index)
    if not used:
        return glyphs
    for glyph, following in pairwise(glyphs):
        if glyph.index in used:
            following.blank = None
    return [glyph for glyph in glyphs if glyph.index not in used]


def _attach(page: PageText, accent: Glyph, near: list[Glyph]) -> bool:
    middle, level = (accent.left + accent.right) / 2, page.ink_level(accent)
    for letter in near:
        is_letter = letter.text[0].isalpha() and letter.text not in _ACCENTS
        is_under = letter.left < middle < letter.right and letter.rotation == accent.rotation
        if not (is_letter and is_under):
            continue
        rise = (level - letter.y) / (letter.height or 1)
        marks = _ABOVE if 0.3 < rise < 1.1 else _BELOW if -0.35 < rise < 0 else {}
        if accent.text in marks and (accent.text not in ".," or accent.y < letter.y):
            base = _DOTLESS.get(letter.text, letter.text)
            letter.text = unicodedata.normalize("NFC", base + marks[accent.text])
            return True
    return False
