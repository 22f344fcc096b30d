"""TF-IDF and BM25, as two settings of the one formula that the kernels compute.

A query term adds this to a document that holds it:

    query weight * impact, where impact = frequency / (saturation * frequency + norm)
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from searchlab.arrays import Array, Doubles, Floats, Longs, Out
from searchlab.errors import UsageError
from searchlab.kernels import kernel, subroutine


@subroutine
def impact_of(frequency: np.float32, norm: np.float32, saturation: np.float32) -> np.float32:
    return frequency / (saturation * frequency + norm)


@subroutine
def weigh_query(is_cosine: bool, counts: Doubles, idf: Doubles, weights: Floats) -> None:
    """For a cosine: the query's unit vector, times the idf of the document's side."""
    squares = 0.0
    if is_cosine:
        for term in range(len(counts)):
            squares += (_sublinear(counts[term]) * idf[term]) ** 2
    for term in range(len(counts)):
        count = _sublinear(counts[term]) * idf[term] / np.sqrt(squares) if squares else counts[term]
        weights[term] = count * idf[term]


@subroutine
def _sublinear(counts: Any) -> Any:
    """Of a number or an array. A light title counts below 1, where 1 + log turns negative."""
    return np.minimum(counts, 1.0) + np.log(np.maximum(counts, 1.0))


@kernel
def _fill_bm25_idf(holders: Longs, documents: int, idf: Out[Doubles]) -> None:
    """On a query's few terms, NumPy's arithmetic would take half as long as the search."""
    for term, count in enumerate(holders):
        idf[term] = np.log1p((documents - count + 0.5) / (count + 0.5))


@dataclass(frozen=True)
class TfIdf:
    """Cosine of sublinear TF-IDF vectors, with pivoted length (Singhal et al., 1996)."""

    slope: float = 0.7
    title: float = 1.0

    name: ClassVar[str] = "tfidf"
    saturation: ClassVar[float] = 0.0
    is_cosine: ClassVar[bool] = True

    def __post_init__(self) -> None:
        _check_range(self, slope=1, title=1000)

    def frequency(self, counts: Doubles) -> Doubles:
        frequencies: Doubles = _sublinear(counts)
        return frequencies

    def idf(self, holders: Array, documents: int) -> Doubles:
        idf: Doubles = np.log((1 + documents) / (1 + holders)) + 1
        return idf

    def norms(self, lengths: Doubles, mean: float) -> Doubles:
        """`lengths` are the Euclidean lengths of the documents' vectors."""
        return self.slope * lengths + (1 - self.slope) * mean


@dataclass(frozen=True)
class Bm25:
    """Lucene's BM25, with exact document lengths."""

    k1: float = 1.2
    b: float = 0.75
    title: float = 1.0

    name: ClassVar[str] = "bm25"
    saturation: ClassVar[float] = 1.0
    is_cosine: ClassVar[bool] = False

    def __post_init__(self) -> None:
        _check_range(self, k1=1000, b=1, title=1000)

    def frequency(self, counts: Doubles) -> Doubles:
        return counts

    @staticmethod
    def idf(holders: Array | list[int], documents: int) -> Doubles:
        idf = np.empty(len(holders))
        _fill_bm25_idf(np.asarray(holders, np.int64), documents, idf)
        return idf

    def norms(self, lengths: Doubles, mean: float) -> Doubles:
        """`lengths` count the documents' terms."""
        return self.k1 * (1 - self.b + self.b * lengths / mean)


def _check_range(weighting: TfIdf | Bm25, **highest: float) -> None:
    for option, limit in highest.items():
        value = getattr(weighting, option)
        if not (math.isfinite(value) and 0 <= value <= limit):
            raise UsageError(
                f"The {option} of {weighting.name} must be from 0 to {limit}, not {value:g}."
            )


Weighting = TfIdf | Bm25
