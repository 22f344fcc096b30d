"""A segment: the immutable inverted index of at most 65,536 documents, in one mapped file.

The limit makes a posting three or four bytes, keeps a query's running scores in the CPU's cache,
and bounds the memory and time that building or merging takes.
"""

import zlib
from dataclasses import dataclass, fields
from pathlib import Path

from searchlab.analysis.strings import Dictionary, Strings
from searchlab.arrays import Array, Bytes, Ints, Longs, Shorts
from searchlab.errors import SearchlabError
from searchlab.files import map_arrays, write_arrays

CAPACITY = 1 << 16


@dataclass(frozen=True)
class Segment:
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

    def __len__(self) -> int:
        return len(self.number_steps)

    @property
    def numbers(self) -> Longs:
        return self.least_number + self.number_steps

    @property
    def dictionary(self) -> Dictionary:
        return Dictionary(Strings(self.term_text, self.term_offsets), self.term_slots)

    def words(self) -> Strings:
        try:
            return Strings.from_bytes(zlib.decompress(self.word_text.data))
        except zlib.error:
            raise SearchlabError("A segment's words are damaged; run `check --repair`.") from None

    def write(self, path: Path) -> None:
        write_arrays(path, {field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def open(cls, path: Path) -> "Segment":
        return cls(**map_arrays(path))
