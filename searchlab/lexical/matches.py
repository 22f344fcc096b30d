"""Which rows of a segment hold some terms, or a phrase. Nothing is scored here."""

import numpy as np

from searchlab.analysis.analyzer import STOPPED, Tokens
from searchlab.analysis.strings import ABSENT, Strings
from searchlab.arrays import Bools, Ints, Longs, offsets_of, ranges
from searchlab.lexical.positions import DOCUMENT_SHIFT, FIELD_SHIFT, occurrences
from searchlab.lexical.segment import Segment


def holding_any(segment: Segment, terms: Ints, field: str | None) -> Bools:
    terms = terms[terms != ABSENT]
    starts = segment.posting_offsets[terms]
    postings = ranges(starts, segment.posting_offsets[terms + 1] - starts)
    segment.verify_postings(terms)
    documents, codes = (segment.parts[name].unverified for name in ("documents", "codes"))
    if field:
        counts = segment.title_counts if field == "title" else segment.text_counts
        postings = postings[counts[codes[postings]] > 0]
    held = np.zeros(len(segment), bool)
    held[documents[postings]] = True
    return held


def holding_phrase(segment: Segment, phrase: Tokens, field: str | None) -> Bools:
    """The index knows only that a stop word took up a place, so it stands for any one word."""
    terms = segment.dictionary.find(phrase.dictionary.strings)
    steps = np.flatnonzero(phrase.terms != STOPPED)
    candidates = np.ones(len(segment), bool)
    for term in terms:
        candidates &= whole_documents(segment, holding_any(segment, term[np.newaxis], field))
        if len(steps) == 1 or not candidates.any():
            return candidates
    found = [occurrences(segment, term, candidates) for term in terms]
    if segment.has_sections:
        found = [_in_whole_documents(segment, places) for places in found]
        if not all(map(len, found)):
            return np.zeros(len(segment), bool)
    starts = found[phrase.terms[steps[0]]]
    if field:
        starts = starts[(starts >> FIELD_SHIFT & 1) == (field == "text")]
    for step in steps[1:]:
        places, expected = found[phrase.terms[step]], starts + (step - steps[0])
        starts = starts[places.take(np.searchsorted(places, expected), mode="clip") == expected]
    held = np.zeros(len(segment), bool)
    held[starts >> DOCUMENT_SHIFT] = True
    return held


def holding_all(segment: Segment, terms: Strings) -> Bools:
    """All rows of the documents that have each term somewhere."""
    held = np.ones(len(segment), bool)
    for term in segment.dictionary.find(terms):
        held &= whole_documents(segment, holding_any(segment, term[np.newaxis], None))
    return held


def count_rows_holding(segment: Segment, terms: Strings, spans: list[slice]) -> Longs:
    """How many rows of each span have a term in their text, as (spans, terms)."""
    edges = np.array([(span.start, span.stop) for span in spans])
    counts = np.zeros((len(spans), terms.size), np.int64)
    for column, term in enumerate(segment.dictionary.find(terms).tolist()):
        if term != ABSENT:
            postings = segment.posting_offsets[term : term + 2]
            rows, codes = (
                segment.parts[name].between(*postings) for name in ("documents", "codes")
            )
            before = rows[segment.text_counts.take(codes) > 0].searchsorted(edges)
            counts[:, column] = before[:, 1] - before[:, 0]
    return counts


def whole_documents(segment: Segment, rows: Bools) -> Bools:
    """These rows, and all the others of their documents."""
    if not segment.has_sections:
        return rows
    firsts = segment.first_rows
    return np.repeat(np.logical_or.reduceat(rows, firsts[:-1]), np.diff(firsts))


def _in_whole_documents(segment: Segment, found: Longs) -> Longs:
    """Count a term's places from its document's start, so that a phrase may span two sections."""
    rows, in_text = found >> DOCUMENT_SHIFT, (found >> FIELD_SHIFT & 1).astype(bool)
    firsts = segment.first_rows[segment.first_rows.searchsorted(rows, "right") - 1]
    positions, before = found & (1 << FIELD_SHIFT) - 1, offsets_of(segment.word_counts)
    moved = found - (rows - firsts << DOCUMENT_SHIFT) + before[rows] - before[firsts]
    written: Longs = moved[np.where(in_text, positions < segment.word_counts[rows], rows == firsts)]
    return written
