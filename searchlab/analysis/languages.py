"""From what a user asks for to the analyzer that an index records."""

from dataclasses import replace

import Stemmer

from searchlab.analysis.analyzer import NO_STEMMER, Analyzer
from searchlab.errors import UsageError

# These need no setting, so their index keeps the analysis of any English among them.
_CUT_INTO_GRAMS = ("chinese", "zh", "japanese", "ja", "korean", "ko", "thai", "th")
_ENGLISH = ("english", "en", "eng")


def choose_analyzer(
    current: Analyzer, language: str | None, stemmer: str | None, stop_words: str | None
) -> Analyzer:
    """What is not given stays. `stop_words` is a text of them, spelt as in any document."""
    if language is not None:
        is_english = language.lower() in _ENGLISH + _CUT_INTO_GRAMS
        current = Analyzer() if is_english else Analyzer(_snowball(language, "language"), ())
    if stemmer is not None:
        name = NO_STEMMER if stemmer.lower() == NO_STEMMER else _snowball(stemmer, "stemmer")
        current = replace(current, stemmer=name)
    if stop_words is not None:
        words = Analyzer(NO_STEMMER, ())(stop_words)
        current = replace(current, stop_words=tuple(sorted(set(words))))
    return current


def _snowball(name: str, role: str) -> str:
    try:
        Stemmer.Stemmer(name.lower())  # It knows ISO 639 codes too.
    except (KeyError, UnicodeError):
        known = ", ".join(Stemmer.algorithms())
        raise UsageError(f"There is no {role} '{name}', only {known}.") from None
    return name.lower()
