"""A selection of a cluster's documents, as a clause of its query language."""

from collections.abc import Sequence
from dataclasses import dataclass

from searchlab.cluster.client.connection import Json


@dataclass(frozen=True)
class Clause:
    """Clauses combine as masks do, with &, | and ~."""

    query: Json

    def __and__(self, other: "Clause") -> "Clause":
        return self._joined("filter", other)

    def __or__(self, other: "Clause") -> "Clause":
        if NOTHING in (self, other):  # A cluster limits the number of clauses.
            return other if self == NOTHING else self
        return self._joined("should", other)

    def __invert__(self) -> "Clause":
        return Clause({"bool": {"must_not": [self.query]}})

    def _joined(self, occurrence: str, other: "Clause") -> "Clause":
        """A chain stays flat, since the cluster limits how deep clauses nest."""
        return Clause({"bool": {occurrence: self._parts(occurrence) + other._parts(occurrence)}})

    def _parts(self, occurrence: str) -> list[Json]:
        joined = self.query.get("bool", {})
        parts: list[Json] = joined[occurrence] if joined.keys() == {occurrence} else [self.query]
        return parts


EVERYTHING = Clause({"match_all": {}})
NOTHING = Clause({"match_none": {}})


def any_of(field: str, terms: Sequence[object]) -> Clause:
    return Clause({"terms": {field: terms}}) if terms else NOTHING


def filtered(query: Json, allowed: Clause | None) -> Json:
    """The query's scores, for the allowed documents only."""
    return query if allowed is None else {"bool": {"must": query, "filter": allowed.query}}
