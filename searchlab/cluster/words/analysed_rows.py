"""A batch of documents as rows of terms, by the code that fills a local segment."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise

import numpy as np

from searchlab.analysis.analyzer import STOPPED
from searchlab.analysis.encoded_texts import EncodedTexts
from searchlab.analysis.strings import Strings
from searchlab.analysis.term_cache import TermCache
from searchlab.arrays import Doubles, Ints, Longs, distinct, offsets_of
from searchlab.lexical.section_draft import SectionDraft, add_sections
from searchlab.lexical.segment_draft import Rows, SegmentDraft
from searchlab.lexical.statistics import title_weight
from searchlab.lexical.term_weights import TfIdf
from searchlab.store.stored_documents import StoredDocument

GAP = "."  # keeps the place of a stop word
# A row's texts. Only a section has the last two.
TITLE, BODY, EMPHASIS, NAMES = range(4)

_LONGEST_TERM = 127  # characters. The cluster cuts a token at 255 units of UTF-16.
_SPACE = re.compile(r"\s")
_LOW_BITS = (1 << 32) - 1


def indexed(term: str) -> str:
    """The cluster's token for a term: a hash, if splitting at spaces would not keep it whole."""
    if 0 < len(term) <= _LONGEST_TERM and not _SPACE.search(term):
        return term
    return "#" + blake2b(term.encode(), digest_size=12).hexdigest()


def analyse(cache: TermCache, documents: Sequence[StoredDocument]) -> Iterator["AnalysedRows"]:
    """The records among them, and then the documents that have sections."""
    for has_sections in (False, True):
        places = [at for at, one in enumerate(documents) if bool(one.outline) == has_sections]
        if places:
            yield AnalysedRows(cache, [documents[at] for at in places], places)


class AnalysedRows:
    """A row is a record or a section."""

    def __init__(
        self, cache: TermCache, documents: Sequence[StoredDocument], places: list[int]
    ) -> None:
        self.places = places  # of its documents, in their batch
        self.has_sections = bool(documents[0].outline)
        rows = Rows()
        if self.has_sections:
            for number, one in enumerate(documents):
                add_sections(rows, number, one.title, one.text, one.outline)
        else:
            rows.numbers += range(len(documents))
            titles, texts = [one.title for one in documents], [one.text for one in documents]
            rows.texts.append(EncodedTexts.of_records(titles, texts))
        draft = (SectionDraft if self.has_sections else SegmentDraft)(cache)
        draft.add(rows)
        self._tokens, sizes, self._spellings, terms, term_of_token = draft.take_tokens()
        self.size, self._width = sizes.shape
        self.terms = _all_indexed(terms)
        self._terms: Ints = term_of_token[self._tokens]
        self._offsets = offsets_of(sizes.ravel())
        self._documents = np.array(rows.numbers)  # of each row
        # Document d has the rows first_rows[d]:first_rows[d + 1].
        self.first_rows: list[int] = offsets_of(np.bincount(self._documents)).tolist()
        # The row and the text of each token that has a term.
        self._kept = np.flatnonzero(self._terms != STOPPED)
        self._rows = np.arange(self.size).repeat(sizes.sum(axis=1))[self._kept]
        kinds = np.tile(np.arange(self._width, dtype=np.int8), self.size)
        self._texts = kinds.repeat(sizes.ravel())[self._kept]

    def spelt(self, first: int, last: int) -> list[str]:
        """For each row, the tokens of its texts from `first` to `last`, with spaces between."""
        text, edges = self._spelling
        starts, ends = edges[first : -1 : self._width], edges[last + 1 :: self._width]
        return [str(text[start:end], "utf-8") for start, end in zip(starts, ends, strict=True)]

    def lengths(self, first: int, last: int) -> list[int]:
        """For each row, how many terms its texts from `first` to `last` have."""
        counts = np.diff(self._kept.searchsorted(self._offsets)).reshape(self.size, -1)
        lengths: list[int] = counts[:, first : last + 1].sum(axis=1).tolist()
        return lengths

    def words(self) -> list[list[str]]:
        """For each document, the distinct words that are written in it, but for stop words."""
        written = self._texts <= BODY
        pairs = distinct(
            self._documents[self._rows[written]] << 32 | self._tokens[self._kept[written]]
        )
        words = np.array(self._spellings.decode(), object)[pairs & _LOW_BITS].tolist()
        edges = (pairs >> 32).searchsorted(np.arange(len(self.first_rows))).tolist()
        return [words[start:end] for start, end in pairwise(edges)]

    def holders(self) -> Longs:
        """For each term, how many rows hold it. Identifiers are left out."""
        return np.bincount(self._postings[1], minlength=self.terms.size)

    def vector_lengths(self, idf: Doubles) -> Doubles:
        """For each row, given each term's idf."""
        rows, terms, counts = self._postings
        weights = TfIdf().frequency(counts.astype(float)) * idf[terms]
        lengths: Doubles = np.sqrt(np.bincount(rows, weights**2, self.size))
        return lengths

    @cached_property
    def _postings(self) -> tuple[Longs, Longs, Longs]:
        """Each row with each term of its words, and how often that counts there."""
        pairs = self._rows << 32 | self._terms[self._kept]
        if self.has_sections:
            of_titles = [pairs[self._texts == TITLE]] * int(title_weight(TfIdf(), True) - 1)
            pairs = np.concatenate([pairs[self._texts != NAMES], *of_titles])
        pairs, counts = np.unique(pairs, return_counts=True)
        return pairs >> 32, pairs & _LOW_BITS, counts

    @cached_property
    def _spelling(self) -> tuple[memoryview, list[int]]:
        """All tokens, each followed by a space, and the byte at which each text starts."""
        known = Strings.from_bytes(f"{GAP}\0".encode() + self.terms.text.tobytes())
        text, offsets = known.select(self._terms - STOPPED)
        return memoryview(text.tobytes().replace(b"\0", b" ")), offsets[self._offsets].tolist()


def _all_indexed(terms: Strings) -> Strings:
    """Few batches have a term that needs a hash, so the others are spared the loop."""
    sizes = np.diff(terms.offsets) - 1
    is_plain = ((sizes > 0) & (sizes <= _LONGEST_TERM)).all()
    if is_plain and not _SPACE.search(str(terms.text.data, "utf-8")):
        return terms
    return Strings.of(list(map(indexed, terms.decode())))
