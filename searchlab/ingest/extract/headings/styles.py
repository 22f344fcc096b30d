"""The level of a word processor's paragraph, by its style."""

import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

BODY_TEXT = 9  # the outline level of a paragraph that is no heading; that of "Heading 1" is 0

# Word stores the English name. Other programs store the one that they show.
_HEADING_NAME = re.compile(
    r"(?:heading|überschrift|titre|t[ií]tulo|titolo|encabezado|kop|rubrik|overskrift|otsikko"
    r"|nagłówek|nadpis|címsor|başlık|заголовок|見出し|标题|標題|제목) ?([1-9])"
)


class ParagraphStyle(NamedTuple):
    name: str = ""
    outline_level: int | None = None
    based_on: str = ""


def heading_level(own_level: int | None, key: str, styles: Mapping[str, ParagraphStyle]) -> int:
    """From 1, or 0 for body text. The paragraph's own outline level outweighs its style's."""
    level, seen = own_level, set()
    while level is None and key not in seen:
        seen.add(key)
        name, level, key = styles.get(key, ParagraphStyle(name=key))
        named = _HEADING_NAME.match(unicodedata.normalize("NFC", name).strip().lower())
        if level is None and named:
            level = int(named[1]) - 1
    return level + 1 if level is not None and 0 <= level < BODY_TEXT else 0
