"""Join to its letter each accent that is drawn as a glyph of its own, as TeX draws them."""

import unicodedata
from itertools import pairwise

from searchlab.ingest.extract.pdf.glyphs import Glyph, PageText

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
_WITHIN = 150  # glyphs. PDFium may move a raised accent to the end of its line.


def attach_accents(page: PageText, glyphs: list[Glyph]) -> list[Glyph]:
    used = set()
    for place, glyph in enumerate(glyphs):
        if glyph.text not in _ACCENTS:
            continue
        # Only a stop or a comma that is off the line may be an accent.
        is_stop = glyph.text in ".," and place and glyphs[place - 1].y == glyph.y
        if not is_stop and _attach(page, glyph, glyphs[max(place - _WITHIN, 0) : place + _WITHIN]):
            used.add(glyph.index)
    for stroke, letter in pairwise(glyphs):  # The stroke of "ł" has the code of a space.
        is_over = stroke.text == " " and letter.text in _STROKED and letter.x < stroke.right
        if is_over and not page.has_name(stroke):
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
        if not (
            letter.left < middle < letter.right and is_letter and letter.rotation == accent.rotation
        ):
            continue
        rise = (level - letter.y) / (letter.height or 1)
        marks = _ABOVE if 0.3 < rise < 1.1 else _BELOW if -0.35 < rise < 0 else {}
        if accent.text in marks and (accent.text not in ".," or accent.y < letter.y):
            base = _DOTLESS.get(letter.text, letter.text)
            letter.text = unicodedata.normalize("NFC", base + marks[accent.text])
            return True
    return False
