"""Turn one test of a filter into a clause on a mapped field of another program's index."""

import math
import unicodedata
from calendar import monthrange
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any

import numpy as np

from searchlab.cluster.clause import NOTHING, Clause, any_of
from searchlab.cluster.fields.patterns import escaped, like_clause
from searchlab.cluster.foreign.foreign_fields import Field
from searchlab.errors import UsageError
from searchlab.store.comparisons import (
    EPOCH,
    NO_CONTEXT,
    Comparer,
    Literal,
    as_number,
    is_period,
    moment,
    seconds,
)
from searchlab.store.field_tests import EQUALITIES, ORDERS, FieldTest

_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64, "date": 64}
_FLOATS: dict[str, Any] = {"float": np.float32, "double": np.float64}
# The least and the greatest value of each type that has an order. A date is in milliseconds.
LIMITS: dict[str, tuple[float, float]] = {
    **{name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name, bits in _BITS.items()},
    **{name: (float(np.finfo(of).min), float(np.finfo(of).max)) for name, of in _FLOATS.items()},
    "unsigned_long": (0, 2**64 - 1),
}
MILLISECOND = timedelta(milliseconds=1)
_FEW = 40  # texts, which fit one regular expression or a clause each

Span = tuple[float, float]  # the first value that equals a literal, and the first above it
Listing = Callable[[str], list[Any]]  # a field's distinct values that match any given pattern


def select(field: Field, test: FieldTest, truth: bool, listed: Listing) -> Clause:
    """Values are `listed` only for a test that no query can make."""
    present = Clause({"exists": {"field": field.name}})
    if test.operator == "is null":
        return ~present if truth else present
    true = _by_order(field, test) if field.type in LIMITS else _by_spelling(field, test, listed)
    if true is not None:
        return true if truth else present & ~true
    values = listed("")
    by_truth: dict[bool | None, list[Any]] = {True: [], False: [], None: []}
    predicate = test.predicate(Comparer(values))
    for value in values:
        by_truth[predicate(value)].append(value)
    if values and len(by_truth[None]) == len(values):
        test.fail_to_fit(values[0])
    true, unknown = (_spelt(field, by_truth[found]) for found in (True, None))
    return true if truth else present & ~(true | unknown)


def is_plain_equality(test: FieldTest) -> bool:
    """Whether a text passes or fails by its spelling alone."""
    return test.operator in EQUALITIES and all(
        isinstance(literal, str) and seconds(literal) is None and _milliseconds(literal) is None
        for literal in test.literals
    )


def _periods(test: FieldTest) -> list[str]:
    """Of an equality with only plain texts and periods, such as the product code '1234'."""
    periods = [one for one in test.literals if isinstance(one, str) and is_period(one)]
    others = tuple(one for one in test.literals if one not in periods)
    return periods if is_plain_equality(test._replace(literals=others)) else []


def _by_spelling(field: Field, test: FieldTest, listed: Listing) -> Clause | None:
    if field.type != "keyword":
        return None
    if test.operator == "like":
        return like_clause(field.name, str(test.literals[0]))
    equal = list(test.literals)
    if 0 < len(periods := _periods(test)) <= _FEW:  # Its dates begin as a period does.
        near = listed("|".join(f"{escaped(period)}[^0-9].*" for period in periods))
        equal += filter(test._replace(operator="in").predicate(NO_CONTEXT), near)
    elif not is_plain_equality(test):
        return None
    if test.operator != "!=":
        return _spelt(field, equal)
    if len(equal) > _FEW:
        return None
    edges = [None, *_spellings(equal), None]  # One item of a list may differ.
    gaps = ({"gt": low, "lt": high} for low, high in pairwise(edges))
    return reduce(or_, (Clause({"range": {field.name: gap}}) for gap in gaps))


def _spelt(field: Field, values: list[Any]) -> Clause:
    return any_of(field.name, _spellings(values) if field.type == "keyword" else values)


def _spellings(texts: list[Any]) -> list[str]:
    """An accent may be a character of its own."""
    return sorted({*texts, *(unicodedata.normalize("NFD", text) for text in texts)})


def _by_order(field: Field, test: FieldTest) -> Clause:
    if test.operator == "like":
        raise UsageError(f"{field.name} has the type {field.type}, and `like` needs a keyword.")
    spans = [_span(field, literal, test.operator in EQUALITIES) for literal in test.literals]
    if test.operator == "between":
        return _range(field, spans[0][0], spans[1][1])
    least, most = LIMITS[field.type]
    clauses, single = [], []
    for start, end in spans:
        edges = -math.inf, start, end, math.inf
        for low, high in (edges[at + 1 : at + 3] for at in ORDERS.get(test.operator, [0])):
            if "date" != field.type not in _FLOATS and least <= low == high - 1 <= most:
                single.append(low)  # A cluster takes many more terms than clauses.
            else:
                clauses.append(_range(field, low, high))
    return reduce(or_, clauses, any_of(field.name, single))


def _range(field: Field, start: float, end: float) -> Clause:
    """A cluster refuses a bound that the field's type cannot hold."""
    least, most = LIMITS[field.type]
    if start >= end or start > most or end <= least:
        return NOTHING
    bounds = {"gte": start if start > least else None, "lt": end if end <= most else None}
    unit = {"format": "epoch_millis"} if field.type == "date" else {}
    return Clause({"range": {field.name: bounds | unit}})


def _span(field: Field, literal: Literal, is_equality: bool) -> Span:
    if field.type == "date":
        span = _milliseconds(str(literal))
    else:
        number = as_number(literal) if isinstance(literal, str) else literal
        span = None if number is None else _around(field, number)
    if span is None:
        raise UsageError(
            f"{field.name} has the type {field.type}, which does not compare with {literal!r:.40}."
        )
    if is_equality and isinstance(literal, str) and field.type != "date":
        held = number if field.type in _FLOATS else span[0]
        if NO_CONTEXT.order(held, literal, True):  # '007' is not how 7 is spelt.
            return span[0], span[0]
    return span


def _around(field: Field, number: Any) -> Span:
    if field.type not in _FLOATS:
        number = max(-(2**65), min(number, 2**65))
        return math.ceil(number), math.floor(number) + 1
    with np.errstate(over="ignore"):
        held = _FLOATS[field.type](number)  # It is rounded as the field's values were.
        return float(held) or -0.0, float(np.nextafter(held, held.dtype.type(math.inf)))


def _milliseconds(text: str) -> Span | None:
    with suppress(ValueError):
        if not is_period(text):
            since = Fraction(moment(text)) / 1000
            return math.ceil(since), math.floor(since) + 1
        month, day = [*map(int, text.split("-")[1:]), None, None][:2]
        first = datetime(int(text[:4]), 1 if month is None else month, 1 if day is None else day)
        start = (first.replace(tzinfo=UTC) - EPOCH) // MILLISECOND
        months = [month] if month else range(1, 13)
        days = 1 if day else sum(monthrange(first.year, one)[1] for one in months)
        return start, start + timedelta(days) // MILLISECOND
    return None
