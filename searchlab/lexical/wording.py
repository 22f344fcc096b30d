"""What sections are scored by, besides a query's words."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.identifiers import camel_parts, heading_terms, identifiers

# They make a question, and are rare enough in a manual to outweigh what it asks about.
_QUESTION_WORDS = (
    *("how", "what", "which", "why", "when", "where", "who", "whether", "way", "from"),
    *("do", "does", "did", "can", "could", "should", "would", "i", "me", "my", "we", "you", "your"),
)
_QUESTION_WEIGHT = 0.1
_CAMEL_PART_WEIGHT = 0.5
_SENTENCE = 4  # words. In a shorter query, such as "where clause" or "for loop", each one counts.
_MAX_PAIRS = 64


class Wording(NamedTuple):
    identifiers: dict[str, float]  # whole ones and their camelCase parts, and what each counts for
    is_sentence: bool
    light_terms: frozenset[str]
    pairs: list[tuple[str, str, int]]  # neighbouring terms, and how many words apart they are

    def weighted(self, tally: Mapping[str, float]) -> dict[str, float]:
        """A query's terms as sections take them."""
        light = {term: tally[term] * _QUESTION_WEIGHT for term in self.light_terms & tally.keys()}
        return {**self.identifiers, **tally, **light}


def wordings_of(analyzer: Analyzer, texts: Sequence[str], is_ordered: bool = True) -> list[Wording]:
    capitals = (" ".join(filter(_is_in_capitals, text.split())) for text in texts)
    placed = [
        [(term, place) for place, term in enumerate(terms) if term is not None]
        for terms in analyzer.word_terms([*texts, *map(camel_parts, texts), *capitals])
    ]
    wordings = []
    for query, text in enumerate(texts):
        words, parts, stressed = placed[query :: len(texts)]
        is_sentence = len(text.split()) >= _SENTENCE
        names = {term: _CAMEL_PART_WEIGHT for term, _ in parts}
        names |= dict.fromkeys(identifiers(text, any_case=not is_sentence) + heading_terms(text), 1)
        light = _question_terms(analyzer) if is_sentence else frozenset()
        light -= {term for term, _ in stressed}
        # "How do I find" would match every heading of a FAQ.
        topic = next((at for at, (term, _) in enumerate(words) if term not in light), 0)
        pairs = dict.fromkeys(
            (first, second, end - start)
            for (first, start), (second, end) in pairwise(words[topic:])
            if is_ordered
        )
        wordings.append(Wording(names, is_sentence, light, list(pairs)[:_MAX_PAIRS]))
    return wordings


def _is_in_capitals(word: str) -> bool:
    return len(word) > 1 and word.isupper()


@lru_cache(maxsize=8)
def _question_terms(analyzer: Analyzer) -> frozenset[str]:
    """In another language, these spellings may be any words."""
    return frozenset(analyzer(" ".join(_QUESTION_WORDS)) if analyzer.is_english else ())
