"""Snowball's stemmers, some of which look for letters that folding has removed.

Those letters are guessed from the folded word, so that every way to type it has one stem.
"""

import re
from collections.abc import Callable
from functools import partial

import Stemmer

from searchlab.analysis.letter_folds import fold

NO_STEMMER = "none"
ENGLISH = ("english", "en", "eng")

Stem = Callable[[str], str]

_ENDS_IN_BACK_VOWELS = re.compile("a[^e]*$")
_FEMININE_ENDING = re.compile("(?<!ت)ه$")
_PAST_TENSE = re.compile("(?<=[ai])l$")


def stems(words: list[str], language: str, version: int) -> list[str]:
    if language == NO_STEMMER:
        return words
    # A stemmer is not thread-safe, and with no cache it is cheap to make.
    stemmer = Stemmer.Stemmer(language, 0)
    if version == 1 or language not in _ADAPTERS:
        stemmed: list[str] = stemmer.stemWords(words)
        return stemmed
    adapted = partial(_ADAPTERS[language], stemmer.stemWord)
    return [fold(stem, version) for stem in map(adapted, words)]


def shared_opening(stem: str, language: str) -> str:
    """What every folded word with this stem starts with. Some stemmers take prefixes off."""
    if language == NO_STEMMER:
        return stem
    if language not in ENGLISH:
        return ""
    if len(stem) > 3:  # Only these letters are put in: "happy" becomes "happi".
        return stem[:-2] + stem[-2:].rstrip("eily")
    if stem[1:] == "ie":  # "Dying" becomes "die".
        return stem[:1]
    return stem[:2] + stem[2:].rstrip("eily")


def _arabic(stem: Stem, word: str) -> str:
    return stem(_FEMININE_ENDING.sub("ة", word))


def _nepali(stem: Stem, word: str) -> str:
    return stem(word.replace("संग", "सँग"))


def _polish(stem: Stem, word: str) -> str:
    """A noun's case ending goes first, so that all its forms lose the same -al."""
    restored, is_past = _PAST_TENSE.subn("ł", stemmed := stem(word))
    return stem(restored) if is_past else stemmed


def _serbian(stem: Stem, word: str) -> str:
    """Its stems are in Latin letters with accents, which then need folding."""
    return stem(word)


def _turkish(stem: Stem, word: str) -> str:
    """A suffix is known only if its vowel agrees with the one before: a dotless i after an a."""
    return stem(word.replace("i", "ı") if _ENDS_IN_BACK_VOWELS.search(word) else word)


# A stemmer also goes by its ISO 639 codes.
_ADAPTERS = {
    name: adapter
    for names, adapter in (
        ("arabic ar ara", _arabic),
        ("nepali ne nep", _nepali),
        ("polish pl pol", _polish),
        ("serbian sr srp", _serbian),
        ("turkish tr tur", _turkish),
    )
    for name in names.split()
}
