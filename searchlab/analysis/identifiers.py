"""Names from code, which splitting into words would dissolve.

`os.path.join`, `__init__`, `--dry-run` and `NOT IN` each give terms that keep their punctuation, so
none equals a word's term. `getElementById` is one word already, and gives its parts as words.
"""

import re
from collections.abc import Collection, Iterator
from itertools import chain, pairwise

from searchlab.analysis.analyzer import VERSION, compose
from searchlab.analysis.letter_folds import fold
from searchlab.analysis.sieve import Sieve
from searchlab.analysis.word_cache import WordCache

# English stop words that programming languages have given a meaning.
KEYWORDS = frozenset(
    (
        *("and", "as", "at", "by", "for", "if", "in", "into", "is", "no", "not", "of", "on", "or"),
        *("then", "to", "with"),
    )
)
_LONGEST = 200
# Latin, Greek and Cyrillic: in a script without spaces, a name ends where that script goes on.
_LETTER = "[0-9A-Z_a-zÀ-ÖØ-öø-ԯ]"
_COMPOUND = re.compile(
    rf"(?<!{_LETTER})(?:(?<![\w-])--?(?=[A-Za-z]))?{_LETTER}++(?>(?:::|[.-]){_LETTER}++)*+"
)
_NUMBERING = re.compile(
    r"\A(?:(?:\w+\s)?\d+[.:]|\w{1,3}(?:\.\d+)+\.?)\s+(?=\S)"
)  # Chapter 8. or A.2
_QUALIFIER = re.compile(r"::|\.")
_HUMP = re.compile(
    r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})"
)
_CAPITALS = re.compile(r"[A-Z](?<!\w.)[A-Z]++\b(?>\s++[A-Z]{2,}+\b)*+")
_WORDS = re.compile(r"(?<![\w.-])[A-Za-z]++(?![\w-])(?>\s++[A-Za-z]++(?![\w-]))*+")
# Most of a text is plain words, in which those patterns would find nothing.
_MAY_HOLD_NAMES = Sieve.of(rb"[\w.:\x80-\xff-]", (rb"[_.:\x80-\xff-]", rb"[^ ]"), (rb"[^ ]", rb"_"))
_MAY_HOLD_HUMPS = Sieve.of(rb"\S", (rb"[a-zA-Z0-9]", rb"[A-Z]"))


def identifiers(text: str, any_case: bool = False) -> list[str]:
    """A term for each occurrence. In running text, only capitals mark a keyword."""
    text = compose(text)
    runs = (_WORDS if any_case else _CAPITALS).findall(text)
    names = chain.from_iterable(map(_NAMES_IN.__getitem__, _MAY_HOLD_NAMES.chunks(text)))
    return [*names, *chain.from_iterable(map(_KEYWORDS_IN.__getitem__, runs))]


def exact_terms(phrase: str) -> list[str]:
    """What a phrase asks for that its words cannot say: `__init__`, `--force`, `NOT IN`."""
    names = [
        link for term in identifiers(phrase) for link in term.split(".") if link != link.strip("_-")
    ]
    words = phrase.split()
    if phrase.isupper() and KEYWORDS.issuperset(map(str.lower, words)):
        names += _keywords(phrase)
    return list(dict.fromkeys(names))


def heading_terms(text: str) -> list[str]:
    """A heading of several words is its section's name, so it is kept whole, without numbering."""
    name = _NUMBERING.sub("", compose(text))
    words = re.findall(r"\w+", name) if len(name.split()) > 1 else []
    return ["heading: " + " ".join(map(_folded, words))] if words else []


def camel_parts(text: str) -> str:
    """The parts of the text's camelCase words, as a text."""
    return " ".join(filter(None, map(_PARTS_IN.__getitem__, _MAY_HOLD_HUMPS.chunks(text))))


def identifier_spans(text: str, wanted: Collection[str]) -> Iterator[tuple[int, int, str]]:
    """The names and the runs of capitals in a composed text that give each wanted term."""
    kinds = (_COMPOUND, _terms, _may_be_name), (_CAPITALS, _keywords, _may_be_keyword)
    for pattern, terms_of, may_give in kinds:
        for found in pattern.finditer(text) if any(map(may_give, wanted)) else ():
            yield from ((*found.span(), term) for term in terms_of(found[0]) if term in wanted)


def _may_be_name(term: str) -> bool:
    return not term.isalnum() and " " not in term


def _may_be_keyword(term: str) -> bool:
    return term.isupper() or term.count(" ") == 1


def _names_in(chunk: str) -> tuple[str, ...]:
    if chunk.isalnum():
        return ()
    return tuple(chain.from_iterable(map(_terms, _COMPOUND.findall(chunk))))


def _terms(name: str) -> tuple[str, ...]:
    """The whole, each link of a dotted name, and each two: `Path.glob` finds its full name."""
    if name.isalnum() or len(name) > _LONGEST:
        return ()
    links = _QUALIFIER.split(_folded(name))
    forms = [".".join(links), *map(".".join, pairwise(links)), *links]
    forms += [link.strip("_-") for link in links]
    return tuple(form for form in dict.fromkeys(forms) if form.strip("_") and not form.isalnum())


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else fold(name, VERSION)


def _parts_in(chunk: str) -> str:
    if chunk.islower() or chunk.istitle() or len(chunk) > _LONGEST:
        return ""
    words = (_HUMP.split(word) for word in re.findall("[A-Za-z0-9]+", chunk))
    return " ".join(part for parts in words if len(parts) > 1 for part in parts)


def _keywords(run: str) -> tuple[str, ...]:
    """Each keyword with each neighbour, and alone if it is in capitals."""
    words = run.lower().split()
    if KEYWORDS.isdisjoint(words):
        return ()
    alone = (word for word in run.split() if word.isupper() and word.lower() in KEYWORDS)
    pairs = (pair for pair in pairwise(words) if not KEYWORDS.isdisjoint(pair))
    return (*alone, *map(" ".join, pairs))


_NAMES_IN = WordCache.of_each(_names_in)
_PARTS_IN = WordCache.of_each(_parts_in)
_KEYWORDS_IN = WordCache.of_each(_keywords)
