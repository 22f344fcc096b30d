"""The fields by which a cluster finds a document's words. It only splits them at spaces.

Every document has its title's and its text's terms, in order, for phrases. A record is scored by
those too. A file is scored by its nested `sections`, which have the same fields, with emphasis.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.strings import Strings
from searchlab.analysis.term_cache import TermCache
from searchlab.arrays import Doubles
from searchlab.cluster.client.faults import Json
from searchlab.cluster.words.analysed_rows import (
    BODY,
    EMPHASIS,
    GAP,
    NAMES,
    TITLE,
    AnalysedRows,
    analyse,
)
from searchlab.ingest.sections import MAX_SECTIONS
from searchlab.store.stored_documents import StoredDocument

TERMS = "terms"  # of both title and text, for Lucene's own BM25
WORDS = "words"  # before stemming, for prefixes and spelling
SECTIONS, SECTION_COUNT = "sections", "section_count"  # A record has neither.
# Those of a row.
TITLE_TERMS, TEXT_TERMS = "title_terms", "text_terms"
TITLE_LENGTH, TEXT_LENGTH, VECTOR_LENGTH = "title_length", "text_length", "vector_length"

SETTINGS: Json = {
    "analysis": {
        "filter": {"gaps": {"type": "stop", "stopwords": [GAP]}},
        "analyzer": {"terms": {"tokenizer": "whitespace", "filter": ["gaps"]}},
    },
    # A term query then scores how often its term occurs, and a script does the rest.
    "similarity": {"count": {"type": "scripted", "script": {"source": "query.boost * doc.freq"}}},
    "mapping.nested_objects.limit": MAX_SECTIONS,
    "max_inner_result_window": MAX_SECTIONS,
}
_COUNTED = {"type": "text", "analyzer": "terms", "similarity": "count", "norms": False}
_LENGTHS = {
    TITLE_LENGTH: {"type": "integer", "index": False},
    TEXT_LENGTH: {"type": "integer", "index": False},
    VECTOR_LENGTH: {"type": "float", "index": False},
}
PROPERTIES: Json = {
    TERMS: {"type": "text", "analyzer": "terms", "index_options": "freqs"},
    WORDS: {"type": "keyword", "ignore_above": 32_766 // 4},  # Lucene's limit is in bytes.
    TITLE_TERMS: _COUNTED | {"copy_to": TERMS},
    TEXT_TERMS: _COUNTED | {"copy_to": TERMS},
    **_LENGTHS,
    SECTION_COUNT: {"type": "integer"},
    SECTIONS: {
        "type": "nested",
        "properties": {TITLE_TERMS: _COUNTED, TEXT_TERMS: _COUNTED, **_LENGTHS},
    },
}


class TermFields:
    """For one thread at a time."""

    def __init__(self, analyzer: Analyzer, idf: Callable[[Strings], Doubles]) -> None:
        self._cache = TermCache(analyzer)
        self._idf = idf

    def of(self, documents: Sequence[StoredDocument]) -> list[Json]:
        """Each one's fields. A batch should have a few hundred kilobytes of text or more."""
        fields: dict[int, Json] = {}
        for rows in analyse(self._cache, documents):
            found = self._of_files(rows) if rows.has_sections else self._of_rows(rows, BODY, BODY)
            for place, one, words in zip(rows.places, found, rows.words(), strict=True):
                one[WORDS] = words
                fields[place] = one
        return [fields[place] for place in range(len(documents))]

    def _of_files(self, rows: AnalysedRows) -> list[Json]:
        sections, bodies = self._of_rows(rows, NAMES, EMPHASIS), rows.spelt(BODY, BODY)
        return [
            {
                TITLE_TERMS: sections[first][TITLE_TERMS],
                TEXT_TERMS: "".join(bodies[first:end]),
                **dict.fromkeys(_LENGTHS, 0),
                SECTION_COUNT: end - first,
                SECTIONS: sections[first:end],
            }
            for first, end in pairwise(rows.first_rows)
        ]

    def _of_rows(self, rows: AnalysedRows, last_text: int, last_counted: int) -> list[Json]:
        columns = {
            TITLE_TERMS: rows.spelt(TITLE, TITLE),
            TEXT_TERMS: rows.spelt(BODY, last_text),
            TITLE_LENGTH: rows.lengths(TITLE, TITLE),
            TEXT_LENGTH: rows.lengths(BODY, last_counted),
            VECTOR_LENGTH: rows.vector_lengths(self._idf(rows.terms)).round(5).tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
