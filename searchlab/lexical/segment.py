"""A segment: the immutable inverted index of at most 65,536 rows, in one mapped file.

Its rows are either all records, or all sections of documents. The kernels call a row a document.

The limit makes a posting three or four bytes, keeps a query's running scores in the CPU's cache,
and bounds the memory and time that building or merging takes.
"""

import zlib
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from searchlab.analysis.strings import ABSENT, Dictionary, Strings
from searchlab.arrays import Array, Bytes, Ints, Longs, Shorts
from searchlab.checked_files import CheckedFile, map_arrays, write_arrays

CAPACITY = 1 << 16


@dataclass
class SegmentArrays:
    # An `Array` has the narrowest integers that hold its values.

    least_number: Longs  # of length 1

    # For each document. Its place in these arrays is its "local" number.
    number_steps: Array  # its number in the catalogue, less `least_number`
    title_lengths: Array  # in terms
    text_lengths: Array

    # The dictionary.
    term_text: Bytes
    term_offsets: Ints
    term_slots: Ints

    # The words before stemming, for prefixes and "did you mean".
    word_text: Bytes  # each followed by NUL, and all compressed by zlib
    word_terms: Array
    word_witnesses: Shorts  # the first document that holds it

    # Term t has the postings posting_offsets[t]:posting_offsets[t + 1], by ascending document.
    posting_offsets: Ints
    documents: Shorts
    codes: Array

    # For each code. Few pairs of counts occur, so a posting names its pair, and a scorer weighs
    # each pair once instead of each posting.
    title_counts: Ints
    text_counts: Ints

    # Term t's positions start at position_offsets[t]: for each posting, the title's and then the
    # text's, as LEB128 gaps that start from 0 in each field. Stop words take up a position.
    position_offsets: Ints
    positions: Bytes

    def write(self, path: Path) -> None:
        write_arrays(path, {field.name: getattr(self, field.name) for field in fields(self)})


@dataclass
class SectionArrays(SegmentArrays):
    """A document's sections are adjacent rows, in their order and with the same number."""

    word_counts: Ints  # for each row. The positions from there on are its emphasis.
    first_identifier: Ints  # of length 1: the terms from this one on count in no row's length


_ARRAYS = {field.name for field in fields(SectionArrays)}


class Segment(SectionArrays):
    """One that is stored. Naming an array verifies all of it; `parts` can verify less."""

    def __init__(self, file: CheckedFile) -> None:
        self.parts = map_arrays(file)
        self.has_sections = "word_counts" in self.parts

    def __getattr__(self, name: str) -> Array:
        if name not in _ARRAYS:
            raise AttributeError(name)
        setattr(self, name, array := self.parts[name].whole)
        return array

    def __len__(self) -> int:
        return len(self.parts["number_steps"])

    @property
    def numbers(self) -> Longs:
        return self.least_number + self.number_steps

    @cached_property
    def first_rows(self) -> Longs:
        """Document d has the rows first_rows[d]:first_rows[d + 1]."""
        return np.flatnonzero(np.diff(self.numbers, prepend=-1, append=-1))

    def rows_from(self, first_row: int) -> slice:
        """All the rows of the document that starts there."""
        return slice(first_row, self.first_rows.item(self.first_rows.searchsorted(first_row) + 1))

    @property
    def dictionary(self) -> Dictionary:
        return Dictionary(Strings(self.term_text, self.term_offsets), self.term_slots)

    def words(self) -> Strings:
        return Strings.from_bytes(zlib.decompress(self.word_text.data))

    def positions_of(self, term: int) -> Bytes:
        return self.parts["positions"].between(*self.position_offsets[term : term + 2])

    def verify_postings(self, terms: Ints) -> None:
        """After this, the `unverified` documents and codes of these terms may be read."""
        for part in self.parts["documents"], self.parts["codes"]:
            if not part.is_verified:
                held = terms[terms != ABSENT]
                part.verify(self.posting_offsets[held], self.posting_offsets[held + 1])
