"""Test the values that a keyword of another program's index leaves out by `ignore_above`."""

from typing import TYPE_CHECKING

import numpy as np

from searchlab.cluster.clause import NOTHING, Clause
from searchlab.cluster.foreign.foreign_fields import Field
from searchlab.cluster.foreign.foreign_filters import is_plain_equality
from searchlab.errors import UsageError
from searchlab.store.comparisons import NO_CONTEXT, comparable
from searchlab.store.field_tests import FieldTest

if TYPE_CHECKING:
    from searchlab.cluster.foreign.foreign_snapshot import ForeignSnapshot

_MOST_READ = 1000  # documents


def with_long_values(
    snapshot: "ForeignSnapshot", field: Field, test: FieldTest, truth: bool, indexed: Clause
) -> Clause:
    """`indexed` selects by the keyword alone. Only a text field above it shows whom it lacks."""
    if (longest := field.settings.get("ignore_above")) is None:
        return indexed
    known = _truth_for_all(test, longest)
    if known is False and truth and test.operator != "is null":
        return indexed
    cure = "only = and in with shorter texts"
    if field.origin != field.name:
        above, own = (Clause({"exists": {"field": one}}) for one in (field.origin, field.name))
        long = above & ~own
        if known is not None:
            return indexed | long if known == truth else indexed & ~long
        if (passing := _passing(snapshot, field, long, test, truth)) is not None:
            return indexed | passing
        cure = "only `is null`, and =, != and in with shorter texts,"
    raise UsageError(
        f"{snapshot.address} leaves values of over {longest} characters out of {field.name}, "
        f"so {cure} can test it."
    )


def _truth_for_all(test: FieldTest, longest: int) -> bool | None:
    """None if it depends on the long value."""
    if test.operator == "is null":
        return False
    are_short = all(len(str(literal).encode()) <= longest for literal in test.literals)
    return test.operator == "!=" if are_short and is_plain_equality(test) else None


def _passing(
    snapshot: "ForeignSnapshot", field: Field, long: Clause, test: FieldTest, truth: bool
) -> Clause | None:
    """None if there are too many to read."""
    most = min(_MOST_READ, snapshot.window)
    [found] = snapshot.search_each([{"query": long.query, "size": 0, "track_total_hits": most + 1}])
    if (count := found["total"]["value"]) > most:
        return None
    if not count:
        return NOTHING
    body = snapshot.fields.values_request(field) | {"query": long.query, "size": most}
    [found] = snapshot.search_each([body])
    predicate = test.predicate(NO_CONTEXT)
    hits = [
        hit
        for hit in found["hits"]
        if predicate(list(map(comparable, snapshot.fields.values_of(hit, field)))) is truth
    ]
    return long & snapshot.among(np.array(snapshot.meet(hits), np.int32))
