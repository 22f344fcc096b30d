"""What rankers ask of one model's vectors, whether they lie in shards or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Bools, Floats, Ints, Longs
from searchlab.errors import SearchlabError
from searchlab.lexical.word_searcher import Selection
from searchlab.store.vector_sets import VectorSet


class ScoredPassages(NamedTuple):
    """Those of some documents, end to end."""

    counts: Longs  # for each document
    cosines: Floats
    places: Longs  # a pair for each passage, from which `Snapshot.passage_spans` finds its span


class StoredVectors(ABC):
    """A document is *pending* until `embed` has seen it, and *covered* if it then got vectors.

    Ordinals may be ABSENT, which is neither.
    """

    folder: Path  # the snapshot's
    vector_set: VectorSet
    is_approximate: bool = False
    known: dict[Hashable, Any]  # what callers work out once for each commit, such as the model

    @property
    @abstractmethod
    def passage_count(self) -> int: ...

    @property
    @abstractmethod
    def is_complete(self) -> bool:
        """Whether every document is covered."""

    @abstractmethod
    def count_pending(self) -> int: ...

    def count_pending_texts(self) -> int:
        return self.count_pending()

    @abstractmethod
    def list_pending(self, allowed: Selection | None, most: int) -> Ints:
        """Some of the allowed pending documents that have a text, and all if there are no more."""

    @abstractmethod
    def are_pending(self, ordinals: Ints) -> Bools:
        """Of any shape. On a cluster, it fetches in one request what later calls need of them."""

    @abstractmethod
    def covers(self, ordinals: Ints) -> Bools: ...

    @abstractmethod
    def score(self, query: Floats, ordinals: Ints) -> Floats:
        """The cosine of each document's best passage, or NaN."""

    @abstractmethod
    def passages(self, query: Floats, ordinals: Ints) -> ScoredPassages: ...

    @abstractmethod
    def best_vectors(self, query: Floats, ordinals: Ints) -> Floats:
        """The direction of each document's best few passages. They must all be covered."""

    @abstractmethod
    def centre(self, ordinal: int) -> Floats | None:
        """The direction of the mean of a document's passages."""

    @abstractmethod
    def mean(self) -> Floats:
        """Of the first passages of documents from all over the index. There must be some."""

    @abstractmethod
    def sample(self, count: int) -> Ints:
        """At most so many covered documents that have a text, from all over the index."""

    def search_refusal(self) -> SearchlabError | None:
        """Why `search` cannot run, if it cannot."""
        return None

    @abstractmethod
    def search(
        self, queries: Floats, k: int, allowed: Selection | None, exact: bool
    ) -> list[tuple[Ints, Floats]]:
        """For each query, some scored documents in no order, among which are its best k."""

    @property
    @abstractmethod
    def last_number(self) -> int:
        """A mark, from which `count_newer` can later tell which documents have come since."""

    @abstractmethod
    def count_newer(self, last_number: int) -> int: ...


def evenly_spread(ordinals: Ints, count: int) -> Ints:
    return ordinals[np.linspace(0, len(ordinals) - 1, min(len(ordinals), count), dtype=int)]
