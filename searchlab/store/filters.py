"""Parse a filter, and test it on each distinct value of its fields.

either = both {"or" both}
both   = unary {"and" unary}
unary  = "not" unary | "(" either ")" | field test
test   = operator value | "is" ["not"] "null"
       | ["not"] ("in" "(" value {"," value} ")" | "like" value | "between" value "and" value)

SQLite sees only a field's name, as a bound parameter.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from searchlab.analysis.analyzer import compose
from searchlab.arrays import Array, Bools
from searchlab.errors import UsageError
from searchlab.scanner import NUMBER, Scanner
from searchlab.store.comparisons import Comparer, Literal, as_number, like, seconds
from searchlab.store.snapshot import Snapshot

MAX_FILTER_CHARACTERS = 100_000
MAX_TESTS = 1024

# SQL's three truths, as numbers: "and" is their minimum, "or" their maximum and "not" a minus.
_TRUTHS = {False: -1, None: 0, True: 1}
_ORDERS = {
    "<=": (-1, 0),
    ">=": (0, 1),
    "!=": (-1, 1),
    "<>": (-1, 1),
    "==": (0,),
    "=": (0,),
    "<": (-1,),
    ">": (1,),
}
_QUOTED = r"""'(?>[^']|'')*+'|"(?>[^"]|"")*+"|‘[^’]*’|“[^”]*”"""
_NOT_A_KEYWORD = r"(?!(?i:and|or|not|null)(?![\w.-]))"
_FIELD = rf"{_QUOTED}|`[^`]+`|{_NOT_A_KEYWORD}(?!\d)[\w@][\w.-]*"
_DATE = r"[0-9]{4}-[0-9]{2}[-0-9T:.+Z]*"

Test = Callable[[Comparer, Any], bool | None]


def passing(snapshot: Snapshot, where: str) -> Bools:
    """For each ordinal, whether the document passes."""
    if not isinstance(where, str) or len(where) > MAX_FILTER_CHARACTERS:
        raise UsageError(f"A filter is a string of at most {MAX_FILTER_CHARACTERS:,} characters.")
    parser = _FilterParser(snapshot, where)
    truths = parser.either()
    parser.expect(r"\Z", "and, or, or the end")
    passes: Bools = truths > 0
    return passes


def filter_fields(snapshot: Snapshot, where: str) -> list[str]:
    """The fields that a filter tests, as it spells them."""
    parser = _FilterParser(snapshot, where)
    parser.either()
    return list(dict.fromkeys(parser.fields))


class _FilterParser(Scanner):
    def __init__(self, snapshot: Snapshot, text: str) -> None:
        super().__init__(text, "filter")
        self._snapshot = snapshot
        self.fields: list[str] = []  # of each test

    def either(self) -> Array:
        truths = self._both()
        while self._keyword("or"):
            truths = np.maximum(truths, self._both())
        return truths

    def _both(self) -> Array:
        truths = self._unary()
        while self._keyword("and"):
            truths = np.minimum(truths, self._unary())
        return truths

    def _unary(self) -> Array:
        with self.nested():
            if self._keyword("not"):
                return -self._unary()
            if self.accept(r"\("):
                truths = self.either()
                self.expect(r"\)", "a closing bracket")
                return truths
        if len(self.fields) == MAX_TESTS:
            self.fail(f"it has more than {MAX_TESTS:,} tests; `in (...)` takes many values")
        return self._field_test()

    def _field_test(self) -> Array:
        start = self.place
        name = _unquoted(self.expect(_FIELD, "a field"))
        self.fields.append(name)
        asks_for_null = self._keyword("is")
        sign = -1 if self._keyword("not") else 1
        if asks_for_null:
            self.expect(r"(?i:null)\b", "null")
        test = None if asks_for_null else self._test()
        if not self._snapshot.size:
            return np.zeros(0, np.int8)
        values, choices = self._snapshot.column(name)
        if test is None:
            truths = [_TRUTHS[value is None] for value in values]
        else:
            bound = partial(test, Comparer(values))
            truths = [_truth(bound, value) for value in values]
        example = next((value for value in values if value is not None), None)
        if example is not None and not any(truths):
            self.fail(f"{name} has values like {example!r:.40}, which do not compare so", start)
        by_ordinal: Array = sign * np.array(truths, np.int8)[choices]
        return by_ordinal

    def _test(self) -> Test:
        if self._keyword("in"):
            self.expect(r"[(\[]", "a bracket")
            literals = [self._value()]
            while self.accept(","):
                literals.append(self._value())
            self.expect(r"[)\]]", "a comma or a closing bracket")
            return _one_of(literals)
        if self._keyword("like"):
            matches = like(self.accept(rf"(?>{NUMBER})(?![\w.-])") or str(self._value()))
            return lambda _, value: matches(value)
        if self._keyword("between"):
            low = _compare(">=", self._value())
            self.expect(r"(?i:and)\b", "and")
            high = _compare("<=", self._value())
            return lambda comparer, value: low(comparer, value) and high(comparer, value)
        operator = self.expect("|".join(_ORDERS), "a comparison such as =, >= or in")
        return _compare(operator, self._value())

    def _value(self) -> Literal:
        if self.sees(r"(?i:null)\b"):
            self.fail("test for a missing value with `is null`")
        if text := self.accept(f"{_QUOTED}|{_DATE}"):
            return _unquoted(text)
        if number := self.accept(rf"(?>{NUMBER})(?![\w.-])|(?i:true|false)\b"):
            return as_number(number) or 0
        if self.sees("['\"]"):
            self.fail("this quote is never closed")
        return self.expect(rf"{_NOT_A_KEYWORD}\w[\w.-]*", "a value")

    def _keyword(self, word: str) -> bool:
        return self.accept(rf"(?i:{word})(?![\w.-])") is not None


def _unquoted(text: str) -> str:
    return text[1:-1].replace(2 * text[0], text[0]) if text[0] in "'\"`‘“" else text


def _compare(operator: str, literal: Literal) -> Test:
    accepted = _ORDERS[operator]
    is_equality = accepted in ((0,), (-1, 1))

    def test(comparer: Comparer, value: Any) -> bool | None:
        found = comparer.order(value, literal, is_equality)
        return None if found is None else found in accepted

    return test


def _one_of(literals: list[Literal]) -> Test:
    """Equal values share a key, so a long list costs no more than a short one."""
    first = _compare("=", literals[0])

    @cache
    def by_key(comparer: Comparer) -> dict[object, list[Test]]:
        tests: dict[object, list[Test]] = {}
        for literal in literals:
            tests.setdefault(_key(comparer, literal), []).append(_compare("=", literal))
        return tests

    def test(comparer: Comparer, value: Any) -> bool | None:
        # A date also equals its year, its month and its day.
        is_date = isinstance(value, str) and value[4:5] == "-"
        forms = [value, *(value[:size] for size in (4, 7, 10) if is_date)]
        tests = (test for form in forms for test in by_key(comparer).get(_key(comparer, form), ()))
        return any(test(comparer, value) for test in tests) or first(comparer, value)

    return test


def _key(comparer: Comparer, value: Any) -> object:
    number = comparer.number(value)
    if number is None and isinstance(value, str):
        number = seconds(value)
    return compose(str(value)) if number is None else number


def _truth(test: Callable[[Any], bool | None], value: Any) -> int:
    """A list passes if any of its items does."""
    items: Iterable[Any] = value if isinstance(value, list) else [value]
    return reduce(max, (0 if item is None else _TRUTHS[test(item)] for item in items), -1)
