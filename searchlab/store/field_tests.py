"""One test of a filter, and its truth for a value. Every kind of index must agree with this."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple, NoReturn

from searchlab.scanner import Scanner
from searchlab.store.comparisons import NO_CONTEXT, Comparer, Literal, like, moment, seconds

# For each operator, the results of `Comparer.order` that pass.
ORDERS = {"<=": (-1, 0), ">=": (0, 1), "!=": (-1, 1), "=": (0,), "<": (-1,), ">": (1,)}
EQUALITIES = ("=", "!=", "in")

# As in SQL, None means unknown: neither the test nor its negation passes.
Predicate = Callable[[Any], bool | None]


class FieldTest(NamedTuple):
    field: str  # as the filter spells it
    operator: str  # a key of ORDERS, "in", "like", "between" or "is null"
    literals: tuple[Literal, ...]
    text: str  # the whole filter
    place: int

    def predicate(self, comparer: Comparer) -> Predicate:
        """For a field's whole value. A list passes if any of its items does."""
        if self.operator == "is null":
            return lambda value: value is None
        return partial(_of_any_item, self._for_item(comparer))

    def fail_to_fit(self, example: Any) -> NoReturn:
        """For a test that is unknown for every document."""
        cause = f"{self.field} has values like {example!r:.40}, which do not compare so"
        Scanner(self.text, "filter").fail(cause, self.place)

    def _for_item(self, comparer: Comparer) -> Predicate:
        first = self.literals[0]
        if self.operator == "in":
            return _one_of(comparer, self.literals)
        if self.operator == "like":
            return like(str(first))
        if self.operator == "between":
            low, high = _compare(comparer, ">=", first), _compare(comparer, "<=", self.literals[1])
            return lambda item: low(item) and high(item)
        return _compare(comparer, self.operator, first)


def _compare(comparer: Comparer, operator: str, literal: Literal) -> Predicate:
    accepted, is_equality = ORDERS[operator], operator in EQUALITIES

    def test(item: Any) -> bool | None:
        found = comparer.order(item, literal, is_equality)
        return None if found is None else found in accepted

    return test


def _one_of(comparer: Comparer, literals: tuple[Literal, ...]) -> Predicate:
    """Equal values share a key, so a long list costs no more than a short one."""
    first = _compare(comparer, "=", literals[0])
    by_key: dict[object, list[Predicate]] = {}
    for literal in literals:
        for key in _key(literal), *_moments(literal):
            by_key.setdefault(key, []).append(_compare(comparer, "=", literal))
    has_moments = any(_moments(literal) for literal in literals)
    texts = sum(isinstance(literal, str) for literal in literals)
    has_texts, has_numbers = texts > 0, texts < len(literals)

    def test(item: Any) -> bool | None:
        keys = [_key(item)] if has_texts else []
        if has_numbers:
            keys.append(comparer.number(item))
        if isinstance(item, str) and item[4:5] == "-":
            # A date also equals its year, its month and its day.
            keys += map(_period_key, (item[:4], item[:7], item[:10]))
            keys += _moments(item) if has_moments else ()
        return any(test(item) for key in keys for test in by_key.get(key, ())) or first(item)

    return test


def _key(value: Any) -> object:
    number = NO_CONTEXT.number(value)
    if number is None and isinstance(value, str):
        number = seconds(value)
    return str(value) if number is None else number


_period_key = lru_cache(maxsize=4096)(_key)  # Many dates share one.


def _moments(value: Literal) -> list[object]:
    with suppress(ValueError):
        return [moment(str(value))]
    return []


def _of_any_item(test: Predicate, value: Any) -> bool | None:
    if not isinstance(value, list):
        return None if value is None else test(value)
    truths = {None if item is None else test(item) for item in value}
    return True in truths or (None if None in truths else False)
