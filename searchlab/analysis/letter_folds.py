"""Spell a word as its readers would type it: with no case, and no mark or letter that they skip."""

import re
import unicodedata

from searchlab.analysis.characters import INVISIBLE

_FIRST_ACCENTS = re.compile(f"[\u0300-\u036f{INVISIBLE}]")

# Marks that most writing leaves out, by their Unicode names. Those of Indic scripts, Thai and
# Thaana are vowels, and those of kana voice a syllable, so they stay.
_OPTIONAL_MARK = re.compile(
    "(COMBINING(?! KATAKANA)|HEBREW|ARABIC|SYRIAC|SAMARITAN|MANDAIC|VEDIC|DEVANAGARI STRESS) "
)
_NUKTA = 7  # its combining class, in every script that has one
# As in LATIN SMALL LETTER L WITH STROKE, LATIN SMALL LETTER DOTLESS I and LATIN SMALL LIGATURE OE.
_LATIN_BASE = re.compile(r"LATIN (?:(?!WITH )\S+ )+?([A-Z]{1,2})(?: |$)")

# What the names and decompositions of Unicode do not tell.
_LETTERS = {
    **dict(zip("ðŋəĸʒɑɣɩʊ", "dneqzagiu", strict=True)),
    "þ": "th",
    "ʃ": "sh",
    **dict.fromkeys("ʹʺʼʾʿ", ""),  # transliterated signs, such as the hamza
    **{letter: letter for letter in "йїўѓќ"},  # Each has its key, unlike ё.
    "ґ": "г",
    "װ": "וו",
    "ױ": "וי",
    "ײ": "יי",
    **dict.fromkeys("ـۥۦ", ""),  # the tatweel, and the Quran's small vowels
    **dict.fromkeys("ٱٲٳ", "ا"),
    **dict.fromkeys("ىی", "ي"),
    **dict.fromkeys("ةۃہە", "ه"),
    "ک": "ك",
    "ँ": "ं",  # Hindi's two signs of a nasal vowel
    # Each was a consonant, a virama and a joiner before it had a code of its own.
    **{chillu: base + "്" for chillu, base in zip("ൺൻർൽൾൿ", "ണനരലളക", strict=True)},
    "ৎ": "ত্",
}


def fold(word: str, version: int) -> str:
    if version == 1:
        decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
        return unicodedata.normalize("NFC", _FIRST_ACCENTS.sub("", decomposed))
    lower = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", word).casefold())
    return unicodedata.normalize("NFC", lower.translate(_TYPED))


class _Typed(dict[int, str]):
    """Going through all of Unicode takes a second, so a character is folded when first met."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        parts = character if character in _LETTERS else unicodedata.normalize("NFD", character)
        typed = self[code_point] = "".join(map(_typed, parts))
        return typed


_TYPED = _Typed()


def _typed(character: str) -> str:
    if character in _LETTERS:
        return _LETTERS[character]
    name, category = unicodedata.name(character, ""), unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category[0] == "M":
        is_optional = _OPTIONAL_MARK.match(name) or unicodedata.combining(character) == _NUKTA
        return "" if is_optional else character
    if category == "Zs" or character == "·":  # from a mark that stood alone, or Catalan's ŀ
        return ""
    return base[1].lower() if (base := _LATIN_BASE.match(name)) else character
