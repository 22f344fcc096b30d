"""Where a text has a query's whole identifiers, and its words as parts of camelCase ones."""

import re
from collections.abc import Callable, Collection, Iterator

from searchlab.analysis.identifiers import camel_parts, identifier_spans

_MIXED_CASE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9][a-z0-9]*+[A-Z][A-Za-z0-9]*+")


def identifier_matches(
    text: str, wanted: Collection[str], term_of: Callable[[str], str | None]
) -> Iterator[tuple[int, int, str]]:
    """The characters of a composed text that give each wanted term. They may overlap."""
    for start, end, term in identifier_spans(text, wanted):
        spelt = re.escape(term).replace(r"\ ", r"\s+").replace(r"\.", r"(?:\.|::)")
        pattern = re.compile(rf"(?i)(?<![^\W_]){spelt}(?![^\W_])")
        spans = [found.span() for found in pattern.finditer(text, start, end)]
        # Folding has taken the accents off a term that is not found.
        yield from ((*span, term) for span in spans or [(start, end)])
    for word in _MIXED_CASE.finditer(text):
        start = word.start()
        for part in camel_parts(word[0]).split():
            if (stem := term_of(part.lower())) and stem in wanted:
                yield start, start + len(part), stem
            start += len(part)
