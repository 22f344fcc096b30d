"""From what a user asks for to the analyzer that an index records."""

import re
from dataclasses import replace

import Stemmer

from searchlab.analysis.analyzer import VERSION, Analyzer
from searchlab.analysis.stemmers import ENGLISH, NO_STEMMER
from searchlab.errors import UsageError

# These need no setting, so their index keeps the analysis of any English among them.
_CUT_INTO_GRAMS = ("chinese", "zh", "japanese", "ja", "korean", "ko", "thai", "th")
_SHORT_I = re.compile("(?<=[аеиоуыэюяі])и")


def choose_analyzer(
    current: Analyzer, language: str | None, stemmer: str | None, stop_words: str | None
) -> Analyzer:
    """What is not given stays, under the newest rules. `stop_words` is a text of them."""
    if current.version != VERSION:
        stored = " ".join(current.stop_words)
        # Version 1 stored й as и, so a stop word with и after a vowel may have had either.
        current = Analyzer(current.stemmer, _folded(f"{stored} {_SHORT_I.sub('й', stored)}"))
    if language is not None:
        is_english = language.lower() in ENGLISH + _CUT_INTO_GRAMS
        current = Analyzer() if is_english else Analyzer(_snowball(language, "language"), ())
    if stemmer is not None:
        name = NO_STEMMER if stemmer.lower() == NO_STEMMER else _snowball(stemmer, "stemmer")
        current = replace(current, stemmer=name)
    if stop_words is not None:
        current = replace(current, stop_words=_folded(stop_words))
    return current


def _folded(text: str) -> tuple[str, ...]:
    words = Analyzer(NO_STEMMER, ()).analyze([text], as_phrase=True).dictionary
    return tuple(sorted(words.strings.decode()))


def _snowball(name: str, role: str) -> str:
    try:
        Stemmer.Stemmer(name.lower())  # It knows ISO 639 codes too.
    except (KeyError, UnicodeError):
        known = ", ".join(Stemmer.algorithms())
        raise UsageError(f"There is no {role} '{name}', only {known}.") from None
    return name.lower()
