"""What filters, sorting and facets ask of an index's fields."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

from searchlab.arrays import Ints
from searchlab.lexical.bags import Bags
from searchlab.lexical.word_searcher import Selection
from searchlab.store.columns import FieldValues
from searchlab.store.comparisons import Comparer
from searchlab.store.field_tests import FieldTest
from searchlab.store.filters import Filter, Joined, Not, parse_filter


class FieldIndex(ABC):
    """A `name` is as a user spells it. If no document has that field, a method raises an error."""

    def passing(self, where: str) -> Selection:
        return self._where_it_is(True, parse_filter(where))

    def _where_it_is(self, truth: bool, node: Filter) -> Selection:
        """What is not true may be unknown, so "not" asks where its operand is false."""
        match node:
            case Not(inner):
                return self._where_it_is(not truth, inner)
            case Joined(needs_all, parts):
                selections = (self._where_it_is(truth, part) for part in parts)
                return reduce(and_ if needs_all == truth else or_, selections)
        return self.select(node, truth)

    @abstractmethod
    def select(self, test: FieldTest, truth: bool) -> Selection:
        """The documents for which the test is true, or those for which it is false."""

    @abstractmethod
    def names(self) -> list[str]:
        """Of every field that a filter can test."""

    # Sorting

    @property
    @abstractmethod
    def most_sorted(self) -> int:
        """How many documents may be fetched to be sorted."""

    @abstractmethod
    def comparer(self, name: str) -> Comparer: ...

    @abstractmethod
    def values_at(self, name: str, ordinals: Ints) -> FieldValues:
        """Its `choices` are in the order of the ordinals."""

    def shortlists(
        self, name: str, is_descending: bool, query: Bags, allowed: Selection | None, k: int
    ) -> list[tuple[Selection, int]] | None:
        """Parts of the allowed documents, each with how many of its best scores to fetch.

        Those include the query's first k matches in the field's order. None if the index cannot
        tell, and all the matches must be fetched.
        """
        return None

    # Facets

    @abstractmethod
    def counts(self, name: str) -> Iterable[tuple[Any, int]] | None:
        """The values, each with its number of documents. None if there are too many to list."""

    @abstractmethod
    def sample_metadata(self, count: int) -> list[dict[str, Any]]: ...

    def label_fields(self) -> Sequence[str]:
        """Those that `annotate` filled."""
        return ()

    def file_groups(self, field: str) -> dict[str, int] | None:
        """How many whole files are in each `file_fields.group_of`. None if there are too many."""
        return {}
