"""Put Hebrew and Arabic lines in reading order, from the places of their glyphs.

PDFium's own order depends on how the page was drawn, and is wrong for most mixed lines.
"""

import re
import unicodedata
from functools import cache
from itertools import accumulate, groupby

from searchlab.ingest.extract.pdf.glyphs import Glyph

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")

_KINDS = {"L": "L", "R": "R", "AL": "R", "EN": "1", "AN": "1", "ES": ",", "CS": ",", "ET": "%"}
_NUMBER = re.compile(r"%*+1++(?>,1++)*+%*+")
_BRACKET = re.compile(r"[()\[\]]")
_MIRRORED = str.maketrans("()[]", ")(][")


def in_reading_order(line: list[Glyph], page_is_right_to_left: bool) -> str:
    cells = _from_the_left(line)
    kinds = "".join(
        " " if cell.isspace() else _KINDS.get(unicodedata.bidirectional(cell[0]), "-")
        for cell in cells
    )
    words = "".join(found[0][0] for found in re.finditer("L+|R+", kinds))
    lead = words.count("R") - words.count("L")
    if words[:1] == words[-1:]:
        is_right_to_left = words[:1] == "R"
    else:
        is_right_to_left = lead > 0 if lead else page_is_right_to_left
    if is_right_to_left:
        for run in re.finditer(r"(?>%*+1++,?)*+L(?:[^R]*[L1])?|" + _NUMBER.pattern, kinds):
            _reverse(cells, *run.span())
        cells.reverse()
    else:
        for run in re.finditer(r"R(?:[^L]*R)?", kinds):
            for number in _NUMBER.finditer(kinds, *run.span()):
                _reverse(cells, *number.span())
            _reverse(cells, *run.span())
    text = "".join(cells).strip()
    brackets = _BRACKET.findall(text)
    return text.translate(_MIRRORED) if brackets[:2] in ([")", "("], ["]", "["]) else text


def _reverse(cells: list[str], start: int, end: int) -> None:
    cells[start:end] = cells[start:end][::-1]


def _from_the_left(line: list[Glyph]) -> list[str]:
    """Each glyph's letters with their marks, and the blanks between words."""
    drawn = (glyph for glyph in line if glyph.left < glyph.right or not glyph.text.isspace())
    letters = sorted((glyph for glyph in drawn if not is_mark(glyph)), key=lambda glyph: glyph.x)
    cells = [list(cell) for _, cell in groupby(letters, lambda g: (g.x, g.text.isspace()))]
    if not cells:
        return [glyph.text for glyph in line]
    marks: list[str] = [""] * len(cells)
    for mark in filter(is_mark, line):
        distances = [_distance(mark, cell[0]) for cell in cells]
        marks[distances.index(min(distances))] += mark.text
    least_gap = max(glyph.height for glyph in letters) / 6
    is_plain = not any(marks)  # PDFium cuts words at their marks.
    breaks = accumulate(is_plain and bool(glyph.blank or glyph.text.isspace()) for glyph in line)
    words = {glyph.index: word for glyph, word in zip(line, breaks, strict=True)}
    texts: list[str] = []
    right, word = cells[0][0].x, words[cells[0][0].index]
    for cell, its_marks in zip(cells, marks, strict=True):
        # Slanted ink reaches over a blank, so any gap will do where PDFium sees two words.
        needed = least_gap if word == (word := words[cell[0].index]) else least_gap / 20
        if cell[0].x - right > needed and not texts[-1].isspace() and cell[0].text.strip():
            texts.append(" ")
        texts.append(_letters(cell) + its_marks)
        # The box of a letter with marks may be that of a mark alone.
        least_width = 3 * least_gap * (cell[0].left > cell[0].x + least_gap)
        right = max(right, cell[0].x + least_width, *(glyph.right for glyph in cell))
    return texts


def is_mark(glyph: Glyph) -> bool:
    return unicodedata.category(glyph.text[0]) == "Mn"


def _distance(mark: Glyph, letter: Glyph) -> float:
    if letter.text.isspace():
        return float("inf")
    if mark.x == letter.x:
        return 0
    return abs(mark.left + mark.right - letter.left - letter.right)


def _letters(cell: list[Glyph]) -> str:
    """Those of a ligature, which PDFium may have reversed as if they were several glyphs."""
    text = "".join(glyph.text for glyph in cell)
    if len(cell) > 1 and text[::-1] in _ligatures() and text not in _ligatures():
        return text[::-1]
    return text


@cache
def _ligatures() -> frozenset[str]:
    return frozenset(unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB50, 0xFEFD))
