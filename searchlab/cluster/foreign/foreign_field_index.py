"""Filter, sort and count another program's index, by the values that its mapping indexes."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from searchlab.arrays import Ints
from searchlab.cluster.clause import Clause
from searchlab.cluster.fields.listing import MOST_LISTED, list_terms
from searchlab.cluster.foreign import foreign_filters
from searchlab.cluster.foreign.foreign_fields import Field
from searchlab.cluster.foreign.foreign_filters import LIMITS, MILLISECOND
from searchlab.cluster.foreign.foreign_long_values import with_long_values
from searchlab.errors import UsageError
from searchlab.ingest.fields import find_field
from searchlab.store.columns import FieldValues, unknown_field
from searchlab.store.comparisons import EPOCH, Comparer, comparable
from searchlab.store.field_index import FieldIndex
from searchlab.store.field_tests import FieldTest

if TYPE_CHECKING:
    from searchlab.cluster.foreign.foreign_snapshot import ForeignSnapshot

_TYPES = {*LIMITS, "keyword", "boolean"}
_CHANGING_VALUES = "normalizer", "null_value"


class ForeignFieldIndex(FieldIndex):
    """A filter keeps no list of values, since nothing tells us when their program changes one."""

    def __init__(self, snapshot: "ForeignSnapshot") -> None:
        self._snapshot, self._mapped = snapshot, snapshot.fields

    def select(self, test: FieldTest, truth: bool) -> Clause:
        if self._is_key(test.field):
            return self._select_keys(test, truth)
        field = self._field(test.field)
        indexed = foreign_filters.select(field, test, truth, partial(self._values, field))
        return with_long_values(self._snapshot, field, test, truth, indexed)

    def names(self) -> list[str]:
        def read() -> list[str]:
            origins = sorted({field.origin for field in self._mapped.by_name.values()})
            return list(dict.fromkeys(["id", *filter(self._is_usable, ["title", *origins])]))

        return self._snapshot.once("usable fields", read)

    @property
    def most_sorted(self) -> int:
        return self._snapshot.window

    def comparer(self, name: str) -> Comparer:
        field = self._field(name)

        def texts() -> Iterator[Any]:  # They are read only for an amount such as 5 kg.
            yield from self._values(field)

        return Comparer(texts())

    def values_at(self, name: str, ordinals: Ints) -> FieldValues:
        field = self._field(name)
        held = self._held(field, ordinals.tolist())
        values = [[comparable(_value(field, term)) for term in terms] for terms in held]
        return FieldValues(values, np.arange(len(values), dtype=np.int32))

    def counts(self, name: str) -> Iterable[tuple[Any, int]] | None:
        if self._is_key(name):
            return None
        field = self._field(name)
        return self._snapshot.once(("counts", field.name), partial(self._counts, field))

    def sample_metadata(self, count: int) -> list[dict[str, Any]]:
        usable = set(self.names()) - {"id", "title"}
        documents = self._snapshot.documents_at(self._snapshot.sample(count))
        sample = (json.loads(document.metadata) for document in documents)
        return [{name: one[name] for name in one.keys() & usable} for one in sample]

    def _is_key(self, name: str) -> bool:
        """Whether it stands for the cluster's `_id`, which has no order."""
        return self._resolved(name) == "id" and self._mapped.id_field is None

    def _select_keys(self, test: FieldTest, truth: bool) -> Clause:
        are_texts = all(isinstance(literal, str) for literal in test.literals)
        if test.operator not in ("=", "!=", "in") or not are_texts:
            raise self._snapshot.refusal("A test of id other than =, != or in with quoted ids")
        listed = Clause(self._mapped.with_ids(list(map(str, test.literals))))
        return listed if truth == (test.operator != "!=") else ~listed

    def _resolved(self, name: str) -> str | None:
        built_in = ["id", "title"] if self._mapped.titles else ["id"]
        return find_field([*built_in, *self._mapped.by_name], [name])

    def _is_usable(self, name: str) -> bool:
        with suppress(UsageError):
            return bool(self._resolved(name) and self._field(name))
        return False

    def _field(self, name: str) -> Field:
        """The field, or the keyword that a dynamic mapping puts below a text."""
        mapped = self._mapped
        if (found := self._resolved(name)) is None:
            raise unknown_field(name, self.names())
        if found == "id":
            if mapped.id_field is None:
                raise self._snapshot.refusal("Sorting by id")
            return mapped.id_field
        named = mapped.titles[0] if found == "title" and mapped.titles else mapped.by_name[found]
        field, cause = named, f"has the type {named.type} and no keyword below it"
        if named.type not in _TYPES:
            below = (one for one in mapped.by_name.values() if one.origin == named.origin)
            field = next((one for one in below if one.type == "keyword"), named)
        alike = mapped.in_each_index(field.name)
        if field.nests:
            cause = "is in a nested object"
        elif setting := next((key for key in _CHANGING_VALUES if key in field.settings), None):
            cause = f"has a {setting}"
        elif any(one.settings != field.settings for one in alike):
            cause = "its indexes map in different ways"
        elif field.type in _TYPES:
            return field
        raise UsageError(
            f"Cannot filter or sort {self._snapshot.address} by {name}, which {cause}."
        )

    def _held(self, field: Field, ordinals: list[int]) -> list[list[Any]]:
        """Doc values lack the texts that a keyword leaves out."""
        if "ignore_above" in field.settings:
            hits = self._snapshot.search_among(self._mapped.values_request(field), ordinals)
            held = {at: self._mapped.values_of(hit, field) for at, hit in hits}
        else:
            unit = {"format": "epoch_millis"} if field.type == "date" else {}
            body = {"docvalue_fields": [{"field": field.name, **unit}]}
            hits = self._snapshot.search_among(body, ordinals)
            held = {at: hit.get("fields", {}).get(field.name, []) for at, hit in hits}
        return [held.get(at, []) for at in ordinals]

    def _counts(self, field: Field, pattern: str = "") -> list[tuple[Any, int]] | None:
        if (terms := list_terms(self._snapshot.connection, field.name, pattern)) is None:
            return None
        return [(comparable(_value(field, term)), count) for term, count in terms.items()]

    def _values(self, field: Field, pattern: str = "") -> list[Any]:
        if (counts := self._counts(field, pattern)) is None:
            raise self._snapshot.refusal(
                f"Comparing over {MOST_LISTED:,} different values of {field.name} in this way"
            ).with_hint("=, != and in work with quoted texts, as in '1234'.")
        return [value for value, _ in counts]


def _value(field: Field, term: Any) -> Any:
    """As a document would spell it."""
    if field.type == "date":
        return (EPOCH + int(term) * MILLISECOND).isoformat().replace("+00:00", "Z")
    if field.type == "float":
        return float(str(np.float32(term)))
    return bool(term) if field.type == "boolean" else term
