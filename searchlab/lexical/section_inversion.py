"""Build a segment whose rows are sections.

A row has its document's title, and a text: the section's words, and after them its *emphasis*.
That is its headings again, the parts of its camelCase words, and its whole identifiers,
with those of its title and its anchor.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.identifiers import camel_parts, heading_terms, identifiers
from searchlab.analysis.strings import Strings, intern
from searchlab.arrays import offsets_of, ranges
from searchlab.ingest.sections import MAX_HEADING, Section, sections_of
from searchlab.lexical.inversion import invert
from searchlab.lexical.segment import SectionArrays, SegmentArrays

_HEADING_REPEATS = 2  # besides its place in the text
# An anchor is often the only place that spells a member's full name, as in #Path.glob.
_ANCHOR_REPEATS = 6


def build_section_segment(
    analyzer: Analyzer, numbers: Sequence[int], fields: Sequence[str], outlines: Sequence[str]
) -> SegmentArrays:
    """`fields` has the title and then the text of each numbered document."""
    row_numbers, repeated, names = [], [], []
    written: list[str] = []
    for number, title, text, outline in zip(
        numbers, fields[::2], fields[1::2], outlines, strict=True
    ):
        anchors: set[str] = set()
        for section in sections_of(text, outline):
            body = text[section.start : section.end]
            shown_title = title if section.start == 0 else _opening(title)
            headings = _weighted_headings(section)
            row_numbers.append(number)
            written += shown_title, body
            repeated.append(f"{headings} {camel_parts(f'{headings} {body}')}")
            names.append([*identifiers(headings, any_case=True), *identifiers(body)])
            names[-1] += identifiers(shown_title)
            if section.headings and not section.is_continued:
                names[-1] += heading_terms(section.headings[-1])
            if section.anchor not in anchors:  # A later section only inherits it.
                anchors.add(section.anchor)
                names[-1] += identifiers(section.anchor) * _ANCHOR_REPEATS
    tokens, rows = analyzer.analyze([*written, *repeated]), len(row_numbers)
    words = tokens.dictionary.strings
    spelt = Strings.of([*words.decode(), *chain.from_iterable(names)])
    numbered, dictionary = intern(spelt.text, *spelt.spans())  # The words keep their numbers.
    terms = np.concatenate([tokens.terms, numbered[words.size :]])
    edges = np.concatenate([tokens.offsets, tokens.offsets[-1] + np.cumsum(list(map(len, names)))])
    row = np.arange(rows)
    pieces = np.column_stack([2 * row, 2 * row + 1, 2 * rows + row, 3 * rows + row])
    sizes = np.diff(edges)[pieces]
    field_sizes = np.column_stack([sizes[:, 0], sizes[:, 1:].sum(axis=1)])
    arrays = invert(
        row_numbers,
        tokens._replace(offsets=tokens.offsets[: 2 * rows + 1]),
        dictionary,
        terms[ranges(edges[pieces].ravel(), sizes.ravel())],
        offsets_of(field_sizes.ravel()),
    )
    arrays = replace(
        arrays, text_lengths=arrays.text_lengths - sizes[:, 3].astype(arrays.text_lengths.dtype)
    )
    return SectionArrays(
        **vars(arrays),
        word_counts=sizes[:, 1].astype(np.int32),
        first_identifier=np.array([words.size], np.int32),
    )


def _weighted_headings(section: Section) -> str:
    """Each as often as it is to count, besides its place in the text."""
    *outer, heading = section.headings or [""]
    repeats = 1 if section.is_continued else _HEADING_REPEATS
    return "\n; ".join([*outer, *[heading] * repeats])


def _opening(title: str) -> str:
    """Every section repeats the title, so only the first has all of a long one."""
    return title if len(title) <= MAX_HEADING else title[:MAX_HEADING].rpartition(" ")[0]
