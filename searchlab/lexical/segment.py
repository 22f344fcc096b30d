"""A segment: the immutable inverted index of at most 65,536 rows, in one mapped file.

Its rows are either all records, or all sections of documents. The kernels call a row a document.

The limit makes a posting three or four bytes, keeps a query's running scores in the CPU's cache,
and bounds the memory and time that building or merging takes.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from searchlab.analysis.strings import ABSENT, Dictionary, Strings
from searchlab.arrays import Array, Bytes, Ints, Longs, Shorts, offsets_of
from searchlab.checked_files import CheckedFile, map_arrays, write_arrays
from searchlab.lexical.varints import unpack
from searchlab.lexical.word_list import WordList, unpack_words

CAPACITY = 1 << 16
Codes = Bytes | Shorts | NDArray[np.uint32]
_IN_ORDER = np.arange(CAPACITY, dtype=np.uint16)


@dataclass
class SegmentArrays:
    # An `Array` has the narrowest integers that hold its values.

    least_number: Longs  # of length 1

    # For each document. Its place in these arrays is its "local" number.
    number_steps: (
        Array  # its number in the catalogue, less `least_number`; not stored if 0, 1, 2...
    )
    title_lengths: Array  # in terms
    text_lengths: Array

    # The dictionary.
    term_text: Bytes
    term_offsets: Ints
    term_slots: Ints

    # The words before stemming, as `pack_words` gives them.
    word_endings: Bytes
    word_numbers: Bytes

    # Term t has the postings posting_offsets[t]:posting_offsets[t + 1], by ascending document.
    posting_offsets: Ints
    documents: Shorts
    codes: Array

    # For each code. Few pairs of counts occur, so a posting names its pair, and a scorer weighs
    # each pair once instead of each posting.
    title_counts: Ints
    text_counts: Ints

    # For each term and each of its postings, the title's positions and then the text's, as varint
    # gaps that start from 0 in each field. Stop words take up a position.
    positions: Bytes
    position_sizes: Bytes  # how many of those bytes each term has, packed

    def write(self, path: Path) -> None:
        arrays = dict(vars(self))
        if np.array_equal(self.number_steps, _IN_ORDER[: len(self.number_steps)]):
            del arrays["number_steps"]
        write_arrays(path, arrays)


@dataclass
class SectionArrays(SegmentArrays):
    """A document's sections are adjacent rows, in their order and with the same number."""

    word_counts: Ints  # for each row. The positions from there on are its emphasis.
    first_identifier: Ints  # of length 1: the terms from this one on count in no row's length


class Segment(SectionArrays):
    """One that is stored. Naming an array verifies all of it; `parts` can verify less."""

    def __init__(self, file: CheckedFile) -> None:
        self.file = file
        self.parts = map_arrays(file)
        self.has_sections = "word_counts" in self.parts
        if "number_steps" not in self.parts:
            self.number_steps = _IN_ORDER[: len(self)]

    def __getattr__(self, name: str) -> Array:
        if name not in self.parts:
            raise AttributeError(name)
        setattr(self, name, array := self.parts[name].whole)
        return array

    def __len__(self) -> int:
        return len(self.parts["text_lengths"])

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

    @cached_property
    def dictionary(self) -> Dictionary:
        return Dictionary(Strings(self.term_text, self.term_offsets), self.term_slots)

    def words(self) -> WordList:
        """Few queries need them, so they are not kept."""
        if "word_text" in self.parts:  # Formats 1 and 2 spell them out.
            spellings = Strings.from_bytes(zlib.decompress(self.word_text.data))
            return WordList(spellings, self.word_terms, self.word_witnesses)
        return unpack_words(self.word_endings, self.word_numbers, self.dictionary.strings)

    @cached_property
    def position_offsets(self) -> Array:
        """Where each term's positions start."""
        if stored := self.parts.get("position_offsets"):  # Formats 1 and 2.
            return stored.whole
        return offsets_of(unpack(self.position_sizes)).astype(np.int32)

    def verify_postings(self, terms: Ints) -> bool:
        """After this, the `unverified` documents and codes of these terms may be read.

        Returns whether those of all terms may.
        """
        parts = self.parts["documents"], self.parts["codes"]
        for part in parts:
            if not part.is_verified:
                held = terms[terms != ABSENT]
                part.verify(self.posting_offsets[held], self.posting_offsets[held + 1])
        return all(part.is_verified for part in parts)
