"""A page's glyphs in PDFium's order, each with its place and the blanks that PDFium sees."""

import ctypes
import re
from dataclasses import dataclass
from math import hypot
from typing import Any

import pypdfium2.raw as api  # type: ignore[import-untyped]

LINE_END_HYPHEN = "\x02"  # PDFium's mark. No line end follows it.

# TeX's bitmap fonts name no characters, so PDFium gives their codes. These are its two encodings.
_OT1 = dict(enumerate(["ff", "fi", "fl", "ffi", "ffl", *"ıȷ`´ˇ˘¯˚¸ßæœøÆŒØ"], 0x0B))
_T1 = {
    **dict(enumerate("`´ˆ˜¨˝˚ˇ˘¯˙¸˛‚‹›“”„«»–—")),
    **dict(enumerate(["ı", "ȷ", "ff", "fi", "fl", "ffi", "ffl"], 0x19)),
}
_T1_LETTERS = {
    **dict(enumerate("ĂĄĆČĎĚĘĞĹĽŁŃŇŊŐŔŘŚŠŞŤŢŰŮŸŹŽŻĲİđ§ăąćčďěęğĺľłńňŋőŕřśšşťţűůÿźžżĳ¡¿£", 0x80)),
    0xD7: "Œ",
    0xF7: "œ",
    0xFF: "ß",
}
_MAY_BE_A_CODE = re.compile(r"[\0-\x1f\x80-\xff]")
_LIGATURES = str.maketrans(dict(enumerate(["ff", "fi", "fl", "ffi", "ffl", "st", "st"], 0xFB00)))


@dataclass(slots=True)
class Glyph:
    """Its place is given as if its line ran from left to right."""

    text: str
    index: int  # PDFium's
    blank: str | None  # what stands before it; None if its neighbour has changed
    x: float
    y: float  # of the baseline
    left: float
    right: float
    height: float
    rotation: int | None  # of its line, in quarters; None for other angles


class PageText:
    def __init__(self, textpage: Any, is_tex: bool) -> None:
        self._textpage = textpage
        count = textpage.count_chars()
        text = textpage.get_text_range().replace("\ufffe", LINE_END_HYPHEN)
        if len(text) != count:
            codes = (api.FPDFText_GetUnicode(textpage, index) for index in range(count))
            text = "".join(chr(code) if code < 0x110000 else "\ufffd" for code in codes)
        self._characters = list(text.replace("\ufffe", LINE_END_HYPHEN))
        unnamed = {
            found.start(): ord(found[0])
            for found in _MAY_BE_A_CODE.finditer(text)
            if self.is_unnamed(found.start())
        }
        # A font with no map gives numbers of glyphs, and its blanks and digits come out as codes.
        self.is_legible = 10 * sum(code < 0x20 for code in unnamed.values()) <= max(count, 100)
        is_t1 = any(code > 0x1B for code in unnamed.values())
        table = (_T1 | _T1_LETTERS if is_tex else _T1) if is_t1 else _OT1
        for index, code in unnamed.items():
            named = table.get(code, text[index])
            # The same codes are large brackets in TeX's fonts for mathematics.
            if (
                self.is_legible
                and text[index] != LINE_END_HYPHEN
                and (not named.isalpha() or named in "ˆˇ" or self._is_in_word(text, index))
            ):
                self._characters[index] = named

    def glyphs(self) -> list[Glyph]:
        """Blanks that the page has are glyphs; those that PDFium infers are not."""
        page = self._textpage.raw
        get_origin, get_box = api.FPDFText_GetCharOrigin, api.FPDFText_GetLooseCharBox
        x, y, box = ctypes.c_double(), ctypes.c_double(), api.FS_RECTF()
        glyphs: list[Glyph] = []
        blank, setting, rotation, size = "", None, None, 0.0
        for index, text in enumerate(self._characters):
            if text.isspace() and api.FPDFText_IsGenerated(page, index):
                blank = " " if text == " " and blank != "\n" else "\n"
                continue
            get_origin(page, index, x, y)
            get_box(page, index, box)
            place = x.value, y.value, box.left, box.right, box.top - box.bottom
            if setting != (setting := (place[1], place[4])):
                rotation, size = self._rotation_and_size(index)
            if rotation:
                place = _rotated(rotation, *place[:2], box.left, box.bottom, box.right, box.top)
            if not text.isascii():
                text = text.translate(_LIGATURES)
            glyphs.append(glyph := Glyph(text, index, blank, *place, rotation))
            if glyph.height < size:  # Some fonts state no height, and the box is that of the ink.
                glyph.height = min(size, 2 * glyph.height)
            blank = ""
        return glyphs

    def ink_level(self, glyph: Glyph) -> float:
        """Half way up the ink, which is what tells an accent above a line from one below it."""
        left, bottom, right, top = self._textpage.get_charbox(glyph.index)
        x, y = (left + right) / 2, (bottom + top) / 2
        return _rotated(glyph.rotation or 0, x, y, x, y, x, y)[1]

    def is_unnamed(self, index: int) -> bool:
        """Whether its font names no character for this glyph."""
        return bool(api.FPDFText_HasUnicodeMapError(self._textpage, index))

    def _is_in_word(self, text: str, index: int) -> bool:
        neighbours = index - 1, index + 1
        return any(text[near : near + 1].isalpha() and self.is_unnamed(near) for near in neighbours)

    def _rotation_and_size(self, index: int) -> tuple[int | None, float]:
        matrix = api.FS_MATRIX()
        api.FPDFText_GetMatrix(self._textpage, index, matrix)
        size = api.FPDFText_GetFontSize(self._textpage, index) * hypot(matrix.a, matrix.b)
        if abs(matrix.b) <= abs(matrix.a) / 50:
            return 0 if matrix.a > 0 else 2, size
        if abs(matrix.a) <= abs(matrix.b) / 50:
            return 1 if matrix.b > 0 else 3, size
        return None, size


def _rotated(
    rotation: int, x: float, y: float, left: float, bottom: float, right: float, top: float
) -> tuple[float, float, float, float, float]:
    for _ in range(rotation):
        x, y, left, bottom, right, top = y, -x, bottom, -right, top, -left
    return x, y, left, right, top - bottom
