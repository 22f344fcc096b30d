"""Turn one test of a filter into a clause that selects exactly what it does in a folder.

Most kinds of value compare with a literal in the order of their tokens, so that a test is a few
ranges, however many values there are. The other values are listed, and tested one by one.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from searchlab.cluster.clause import Clause
from searchlab.cluster.fields.filter_fields import (
    ORDER,
    SPELLING,
    VALUES,
    Kind,
    Mark,
    long_value_digest,
    order_token,
)
from searchlab.cluster.fields.patterns import like_clause
from searchlab.cluster.fields.stored_field import VALUE_REQUEST, StoredField
from searchlab.store.comparisons import (
    CLOCKS,
    MOMENTS,
    NUMBERS,
    Literal,
    SortKey,
    as_number,
    is_period,
    moment,
    seconds,
    starts_with_date,
)
from searchlab.store.field_tests import EQUALITIES, ORDERS, FieldTest

_JSON_NUMBERS = {Kind.INTEGER: int, Kind.FLOAT: float}
_NEXT = "\0"  # A text followed by this is the next one in order.


class _NeedsListingError(Exception):
    """No range of tokens gives the test's result for a kind."""


class _Span(NamedTuple):
    """The tokens that equal a literal. Those before are below it, and those after are above."""

    prefix: str  # of all the tokens that are in this order
    start: str
    end: str  # the first that is above

    def bounds(self, order: int) -> tuple[str, str]:
        """Of the tokens that are below (-1), at (0) or above (1) the literal."""
        edges = self.prefix, self.prefix + self.start, self.prefix + self.end, _after(self.prefix)
        return edges[order + 1], edges[order + 2]


def select(field: StoredField, test: FieldTest, truth: bool) -> Clause:
    if test.operator == "is null":
        return ~field.has_value if truth else field.has_value
    items = _ItemTest(field, test)
    false = field.has_value & ~(items.true | items.unknown)
    fits = not items.has_unknown or _any_hit(field, items.true | false)
    if not fits and (hit := _any_hit(field, field.has_value)):
        test.fail_to_fit(field.value_in(hit))
    return items.true if truth else false


def _any_hit(field: StoredField, clause: Clause) -> Any:
    body = {**VALUE_REQUEST, "query": {"constant_score": {"filter": clause.query}}, "size": 1}
    hits = field.snapshot.connection.search(body | {"track_total_hits": False})["hits"]["hits"]
    return hits[0] if hits else None


class _ItemTest:
    """The documents with an item for which a test is `true`, and those with an `unknown` one."""

    def __init__(self, field: StoredField, test: FieldTest) -> None:
        self._field, self._test, self._comparer = field, test, field.comparer()
        self._ranges: list[Clause] = []
        # By the truth that they have.
        self._marks: dict[bool | None, list[str]] = {True: [], False: [], None: []}
        self._tokens: dict[bool | None, list[str]] = {True: [], False: [], None: []}
        listed = [(Mark.LONG + long_value_digest(item), item) for item in field.long_items()]
        for kind in field.kinds:
            try:
                self._add(kind)
            except _NeedsListingError:
                listed += [(f"{kind}{SPELLING}{value}", value) for value in field.values(kind)]
        self._test_each(listed, self._tokens)
        self._test_each(field.constants().items(), self._marks)
        self.true = reduce(or_, self._ranges, self._having(True))
        self.unknown = self._having(None)
        self.has_unknown = bool(self._marks[None] or self._tokens[None])

    def _test_each(
        self, items: Iterable[tuple[str, Any]], by_truth: dict[bool | None, list[str]]
    ) -> None:
        predicate = self._test.predicate(self._comparer)
        for token, item in items:
            by_truth[predicate([item])].append(token)

    def _having(self, truth: bool | None) -> Clause:
        return self._field.marked(self._marks[truth]) | self._field.holding(self._tokens[truth])

    def _add(self, kind: Kind) -> None:
        operator, literals = self._test.operator, self._test.literals
        if operator == "like":
            prefix = self._field.key + kind + SPELLING
            if (clause := like_clause(VALUES, str(literals[0]), prefix)) is None:
                raise _NeedsListingError
            self._ranges.append(clause)
            return
        spans = [self._span(kind, literal, operator in EQUALITIES) for literal in literals]
        if spans[0] is None:
            self._marks[None].append(kind)
        if operator != "between":
            for span in filter(None, spans):
                for order in ORDERS.get(operator, [0]):
                    self._add_range(*span.bounds(order))
        elif spans[0] is not None:
            self._add_between(spans[0], spans[1])

    def _add_range(self, start: str, end: str) -> None:
        if end == start + _NEXT:
            self._tokens[True].append(start)
        elif start < end:
            self._ranges.append(self._field.between(start, end))

    def _add_between(self, low: _Span, high: _Span | None) -> None:
        if high and high.prefix == low.prefix:
            self._add_range(low.bounds(0)[0], high.bounds(0)[1])
        elif high and Mark.LIST not in self._field.marks:  # So both tokens are of one item.
            from_low = self._field.between(low.bounds(0)[0], _after(low.prefix))
            self._ranges.append(from_low & self._field.between(high.prefix, high.bounds(0)[1]))
        else:
            raise _NeedsListingError

    def _span(self, kind: Kind, literal: Literal, is_equality: bool) -> _Span | None:
        """It follows `Comparer.order`, step by step. None if the two cannot be compared."""
        text = str(literal)
        if kind in (Kind.MOMENT, Kind.DATED) and is_period(text):
            return _Span(kind + SPELLING, text, _after(text))
        if kind == Kind.MOMENT:
            with suppress(ValueError):
                return _at(kind, (MOMENTS, moment(text)))
        if not isinstance(literal, str):
            return _at_number(kind, literal)
        if kind in _JSON_NUMBERS:
            span = None if (number := as_number(text)) is None else _at_number(kind, number)
            is_respelt = span and is_equality and not self._spells(kind, text, number)
            return span._replace(end=span.start) if span and is_respelt else span
        if kind == Kind.CLOCK and (clock := seconds(text)) is not None:
            return _at(kind, (CLOCKS, clock))
        if not is_equality and (bound := self._comparer.bound(text)) is not None:
            return _at_number(kind, bound)
        is_word = is_equality or not starts_with_date(text)
        return _Span(kind + SPELLING, text, text + _NEXT) if is_word else None

    def _spells(self, kind: Kind, text: str, number: Any) -> bool:
        """Whether the text is how this kind writes its number."""
        with suppress(OverflowError):
            return self._comparer.order(_JSON_NUMBERS[kind](number) + 0, text, True) == 0
        return False


def _at_number(kind: Kind, number: Any) -> _Span | None:
    if kind == Kind.AMOUNT:
        raise _NeedsListingError
    return _at(kind, (NUMBERS, number)) if kind in (*_JSON_NUMBERS, Kind.NUMERAL) else None


def _at(kind: Kind, sort_key: SortKey) -> _Span:
    token = order_token(sort_key)
    return _Span(kind + ORDER, token, token + _NEXT)


def _after(prefix: str) -> str:
    """The first text that comes after all those with this prefix."""
    return prefix[:-1] + chr(ord(prefix[-1]) + 1)
