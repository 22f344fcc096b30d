"""Which passages of a batch are about the same thing, going by their words.

Documents that are alike tend to answer the same queries (Jardine and van Rijsbergen, 1971). A model
that only had to find a piece's own passage would learn to push them apart.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
import scipy.special

from searchlab.arrays import Bools, Floats, Longs

_TEMPERATURE = 0.015  # So low that the nearest two or three get nearly everything.


def term_counts(texts: Sequence[Longs], terms: int) -> scipy.sparse.csr_matrix:
    rows = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    counts = np.ones(len(rows), np.float32), (rows, np.concatenate(texts))
    return scipy.sparse.csr_matrix(counts, (len(texts), terms))


def idf(counts: scipy.sparse.csr_matrix) -> Floats:
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    weights: Floats = np.log((counts.shape[0] + 1) / (holders + 0.5), dtype=np.float32)
    return weights


def unit_rows(counts: scipy.sparse.csr_matrix, weights: Floats) -> scipy.sparse.csr_matrix:
    """TF-IDF vectors, if the `weights` are the terms' IDF."""
    vectors = counts.copy()
    vectors.data = (1 + np.log(counts.data)) * weights[counts.indices]
    norms = np.sqrt(vectors.power(2).sum(1).A1)
    vectors.data /= np.repeat(norms, np.diff(vectors.indptr))
    return vectors


def neighbour_shares(texts: Sequence[Longs], stems: Longs, excluded: Bools) -> Floats:
    """(texts, texts): a row adds up to 1, unless all its neighbours are `excluded`."""
    counts = term_counts([stems[text] for text in texts], stems.max() + 1)
    vectors = unit_rows(counts, idf(counts))
    cosines = np.where(excluded, -1, (vectors @ vectors.T).toarray())
    shares: Floats = scipy.special.softmax(cosines / _TEMPERATURE, axis=1) * ~excluded
    return shares
