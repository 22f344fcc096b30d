"""Build a segment whose rows are sections.

A row has its document's title, and a text: the section's words, and after them its *emphasis*.
That is its headings again, the parts of its camelCase words, and its whole identifiers.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.identifiers import camel_parts, identifiers
from searchlab.analysis.strings import Strings, intern
from searchlab.arrays import offsets_of, ranges
from searchlab.ingest.sections import MAX_HEADING, Section, sections_of
from searchlab.lexical.inversion import invert
from searchlab.lexical.knobs import K
from searchlab.lexical.segment import SectionArrays, SegmentArrays


def build_section_segment(
    analyzer: Analyzer, numbers: Sequence[int], fields: Sequence[str], outlines: Sequence[str]
) -> SegmentArrays:
    """`fields` has the title and then the text of each numbered document."""
    row_numbers, repeated, names = [], [], []
    written: list[str] = []
    for number, title, text, outline in zip(
        numbers, fields[::2], fields[1::2], outlines, strict=True
    ):
        for section in sections_of(text, outline):
            body = text[section.start : section.end]
            shown_title = title if section.start == 0 else _opening(title)
            headings = _weighted_headings(shown_title, section)
            row_numbers.append(number)
            written += shown_title, body
            repeated.append(f"{headings} {camel_parts(f'{headings} {body}')}")
            names.append([*identifiers(headings, any_case=True), *identifiers(body)])
            if section.start == 0 or K("tid", 0):
                names[-1] += identifiers(shown_title) * int(K("tidw", 1))
            if K("anchor", 0) and not section.is_continued:
                names[-1] += identifiers(section.anchor) * int(K("anchor", 0))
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


def _weighted_headings(title: str, section: Section) -> str:
    """Each as often as it is to count, besides its place in the text."""
    *outer, heading = section.headings or [""]
    repeats = int(K("cont", 1) if section.is_continued else K("head", 2))
    return "\n; ".join([*outer * int(K("outer", 1)), *[heading] * repeats])


def _opening(title: str) -> str:
    """Every section repeats the title, so only the first has all of a long one."""
    return title if len(title) <= MAX_HEADING else title[:MAX_HEADING].rpartition(" ")[0]
