"""What rankers ask of an inverted index, whether it is made of segments or lies on a cluster."""

from collections.abc import Sequence
from typing import Any, Protocol

from searchlab.analysis.analyzer import Tokens
from searchlab.analysis.strings import Strings
from searchlab.arrays import Doubles, Floats, Ints, Longs
from searchlab.lexical.bags import Bags
from searchlab.lexical.term_weights import Weighting

# Some documents, in a form that only their own index reads: a mask by ordinal, or a cluster's
# query clause. Others only combine selections, with &, | and ~.
Selection = Any


class WordSearcher(Protocol):
    """Threads may share one."""

    @property
    def has_sections(self) -> bool: ...

    @property
    def rows(self) -> int:
        """How many records and sections there are."""

    def search(
        self, weighting: Weighting, queries: Bags, k: int, allowed: Selection | None = None
    ) -> tuple[Ints, Floats]:
        """Each query's best k ordinals and their scores, as rows that end in ABSENT and 0."""

    def score(self, weighting: Weighting, queries: Bags, ordinals: Ints) -> Floats:
        """The score of each document in each query's row; 0 for ABSENT."""

    def section_scores(
        self, weighting: Weighting, queries: Bags, query: int, ordinals: Ints
    ) -> list[Floats]:
        """For one query, the score of each section of each document. A record's one is 0."""

    def sections_holding(self, terms: Strings, ordinals: Ints) -> Longs:
        """How many sections of a document have a term in their text, as (documents, terms)."""

    def closeness(
        self, weighting: Weighting, queries: Sequence[Sequence[str]], ordinals: Ints
    ) -> Floats:
        """Like `score`, for each pair of a query's neighbouring terms as if it were a term.

        A pair weighs as much as its commoner half. Sections get 0: their score has the order in it.
        """

    def shares(self, weighting: Weighting, query: Bags, ordinal: int) -> dict[str, float]:
        """What each term of one query adds to a document."""

    def holders(self, terms: list[str]) -> Longs:
        """How many records and sections hold each term."""

    def idf(self, terms: list[str]) -> Doubles:
        """BM25's, whatever the ranker."""

    def holding_any(self, terms: list[str], field: str | None) -> Selection:
        """The documents with one of these terms in their `title`, their `text`, or either."""

    def holding_phrase(self, phrase: Tokens, names: list[str], field: str | None) -> Selection:
        """Those with the phrase. One that has sections must also have all these identifiers."""

    def holding_names(self, names: list[str], with_records: bool) -> Selection:
        """Those with sections and all these identifiers, and besides them all records or none."""
