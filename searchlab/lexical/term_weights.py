"""TF-IDF and BM25, as two settings of the one formula that the kernels compute.

A query term adds this to a document that holds it:

    query weight * impact, where impact = frequency / (saturation * frequency + norm)
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from searchlab.arrays import Array, Doubles
from searchlab.errors import UsageError
from searchlab.kernels import subroutine


@subroutine
def impact_of(frequency: np.float32, norm: np.float32, saturation: np.float32) -> np.float32:
    return frequency / (saturation * frequency + norm)


@dataclass(frozen=True)
class TfIdf:
    """Cosine of sublinear TF-IDF vectors, with pivoted length (Singhal et al., 1996)."""

    slope: float = 0.7
    title: float = 1.0

    name: ClassVar[str] = "tfidf"
    saturation: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        _check_range(self, slope=1, title=1000)

    def frequency(self, counts: Doubles) -> Doubles:
        # A light title can count for less than 1, where 1 + log would turn negative.
        frequencies: Doubles = np.minimum(counts, 1) + np.log(np.maximum(counts, 1))
        return frequencies

    def idf(self, holders: Array, documents: int) -> Doubles:
        idf: Doubles = np.log((1 + documents) / (1 + holders)) + 1
        return idf

    def query_weights(self, counts: Doubles, idf: Doubles, queries: Array) -> Doubles:
        """The query's unit vector, times the idf of the document's side."""
        weights = self.frequency(counts) * idf
        lengths = np.sqrt(np.bincount(queries, weights**2))
        # A query of unknown terms alone has no length.
        scaled: Doubles = weights / np.maximum(lengths, 1e-300)[queries] * idf
        return scaled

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

    def __post_init__(self) -> None:
        _check_range(self, k1=1000, b=1, title=1000)

    def frequency(self, counts: Doubles) -> Doubles:
        return counts

    def idf(self, holders: Array, documents: int) -> Doubles:
        idf: Doubles = np.log1p((documents - holders + 0.5) / (holders + 0.5))
        return idf

    def query_weights(self, counts: Doubles, idf: Doubles, queries: Array) -> Doubles:
        return counts * idf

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
