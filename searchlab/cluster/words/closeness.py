"""Proximity, for a few candidates of a cluster. Their texts are fetched and analysed here."""

from collections.abc import Sequence

import numpy as np

from searchlab.analysis.analyzer import STOPPED, Analyzer
from searchlab.analysis.strings import ABSENT, Strings
from searchlab.arrays import Doubles
from searchlab.cluster.words.term_statistics import TermStatistics
from searchlab.lexical.positions import FIELD_SHIFT
from searchlab.lexical.proximity import closeness
from searchlab.lexical.statistics import row_norms
from searchlab.lexical.term_weights import Weighting
from searchlab.store.stored_documents import StoredDocument


def closeness_of_records(
    analyzer: Analyzer,
    statistics: TermStatistics,
    weighting: Weighting,
    terms: Sequence[str],
    documents: Sequence[StoredDocument],
) -> Doubles:
    """For each document. One with sections gets 0."""
    pairs = (("", "") if one.outline else (one.title, one.text) for one in documents)
    tokens = analyzer.analyze([text for pair in pairs for text in pair])
    texts = np.arange(2 * len(documents)).repeat(np.diff(tokens.offsets))  # of each word
    occurrences = texts << FIELD_SHIFT | np.arange(len(texts)) - tokens.offsets[texts]
    numbers = zip(terms, tokens.dictionary.find(Strings.of(terms)).tolist(), strict=True)
    found = {term: occurrences[tokens.terms == at] for term, at in numbers if at != ABSENT}
    counts = np.bincount(texts[tokens.terms != STOPPED], minlength=2 * len(documents))
    lengths = weighting.title * counts[0::2] + counts[1::2]
    norms = row_norms(weighting, lengths, statistics.mean_length(weighting), of_sections=False)
    idf = weighting.idf(statistics.holders(terms), statistics.rows)
    return closeness(terms, idf, found, np.arange(len(documents)), norms)
