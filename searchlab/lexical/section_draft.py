"""A draft of a segment whose rows are sections.

A row has its document's title, and a text: the section's words, and after them its *emphasis*.
That is its headings again, the parts of its camelCase words, and its whole identifiers,
with those of its title and its anchor.
"""

from itertools import chain

import numpy as np

from searchlab.analysis.encoded_texts import EncodedTexts
from searchlab.analysis.identifiers import camel_parts, heading_terms, identifiers
from searchlab.analysis.strings import Interner, Strings
from searchlab.analysis.term_cache import TermCache
from searchlab.arrays import Ints
from searchlab.ingest.sections import MAX_HEADING, Section, sections_of
from searchlab.lexical.segment import SectionArrays
from searchlab.lexical.segment_draft import Rows, SegmentDraft

_HEADING_REPEATS = 2  # besides its place in the text
# An anchor is often the only place that spells a member's full name, as in #Path.glob.
_ANCHOR_REPEATS = 6


def add_sections(rows: Rows, number: int, title: str, text: str, outline: str | None) -> None:
    """Those of one document."""
    anchors: set[str] = set()
    fields: list[str] = []
    titles = {shown: identifiers(shown) for shown in {title, _opening(title)}}
    for section in sections_of(text, outline):
        body = text[section.start : section.end]
        shown_title = title if section.start == 0 else _opening(title)
        headings = _weighted_headings(section)
        names = [*identifiers(headings, any_case=True), *identifiers(body), *titles[shown_title]]
        if section.headings and not section.is_continued:
            names += heading_terms(section.headings[-1])
        if section.anchor not in anchors:  # A later section only inherits it.
            anchors.add(section.anchor)
            names += identifiers(section.anchor) * _ANCHOR_REPEATS
        rows.numbers.append(number)
        fields += shown_title, body, f"{headings} {camel_parts(f'{headings} {body}')}"
        rows.names.append(names)
    rows.texts.append(EncodedTexts.of(fields))


class SectionDraft(SegmentDraft):
    """An identifier is a term as it stands. Among the tokens, the nth distinct one is -1 - n."""

    def __init__(self, cache: TermCache) -> None:
        super().__init__(cache)
        self._names = Interner()
        self._first_identifier = 0

    def add(self, rows: Rows) -> None:
        start = len(self._tokens)
        super().add(rows)
        names = self._names.add_all(Strings.of(list(chain.from_iterable(rows.names))))
        counts = np.array(list(map(len, rows.names)))
        places = self._sizes[-1].sum(axis=1).cumsum().repeat(counts)
        words = np.concatenate(self._tokens[start:])
        self._tokens[start:] = [np.insert(words, places, -1 - names)]
        self._sizes[-1] = np.column_stack([self._sizes[-1], counts])

    def finish(self) -> SectionArrays:
        arrays = super().finish()
        _, word_counts, _, name_counts = np.concatenate(self._sizes).T
        arrays.text_lengths -= name_counts.astype(arrays.text_lengths.dtype)
        return SectionArrays(
            **vars(arrays),
            word_counts=word_counts.astype(np.int32),
            first_identifier=np.array([self._first_identifier], np.int32),
        )

    def _number_terms(self, terms: Interner) -> tuple[Strings, Ints]:
        spellings, of_words = super()._number_terms(terms)
        self._first_identifier = terms.size
        return spellings, np.concatenate([of_words, terms.add_all(self._names.strings)[::-1]])


def _weighted_headings(section: Section) -> str:
    """Each as often as it is to count, besides its place in the text."""
    *outer, heading = section.headings or [""]
    repeats = 1 if section.is_continued else _HEADING_REPEATS
    return "\n; ".join([*outer, *[heading] * repeats])


def _opening(title: str) -> str:
    """Every section repeats the title, so only the first has all of a long one."""
    return title if len(title) <= MAX_HEADING else title[:MAX_HEADING].rpartition(" ")[0]
