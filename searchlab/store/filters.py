"""Parse a filter into a tree of tests.

either = both {"or" both}
both   = unary {"and" unary}
unary  = "not" unary | "(" either ")" | field test
test   = operator value | "is" ["not"] "null"
       | ["not"] ("in" "(" value {"," value} ")" | "like" value | "between" value "and" value)
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from searchlab.errors import UsageError
from searchlab.scanner import NUMBER, Scanner
from searchlab.store.comparisons import Literal, as_number, comparable
from searchlab.store.field_tests import ORDERS, FieldTest

MAX_FILTER_CHARACTERS = 100_000
MAX_TESTS = 1024

_SYNONYMS = {"<>": "!=", "==": "="}
_QUOTED = r"""'(?>[^']|'')*+'|"(?>[^"]|"")*+"|‘[^’]*’|“[^”]*”"""
_NOT_A_KEYWORD = r"(?!(?i:and|or|not|null)(?![\w.-]))"
_FIELD = rf"{_QUOTED}|`[^`]+`|{_NOT_A_KEYWORD}(?!\d)[\w@][\w.-]*"
_DATE = r"[0-9]{4}-[0-9]{2}[-0-9T:.+Z]*"


class Not(NamedTuple):
    inner: "Filter"


class Joined(NamedTuple):
    needs_all: bool
    parts: list["Filter"]


Filter = FieldTest | Not | Joined


def parse_filter(where: str) -> Filter:
    if not isinstance(where, str) or len(where) > MAX_FILTER_CHARACTERS:
        raise UsageError(f"A filter is a string of at most {MAX_FILTER_CHARACTERS:,} characters.")
    parser = _FilterParser(where)
    tree = parser.either()
    parser.expect(r"\Z", "and, or, or the end")
    return tree


def tests_in(node: Filter) -> Iterator[FieldTest]:
    if isinstance(node, FieldTest):
        yield node
    else:
        for part in [node.inner] if isinstance(node, Not) else node.parts:
            yield from tests_in(part)


class _FilterParser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text, "filter")
        self._tests = 0

    def either(self) -> Filter:
        return self._joined("or", lambda: self._joined("and", self._unary))

    def _joined(self, keyword: str, read_part: Callable[[], Filter]) -> Filter:
        parts = [read_part()]
        while self._keyword(keyword):
            parts.append(read_part())
        return Joined(keyword == "and", parts) if len(parts) > 1 else parts[0]

    def _unary(self) -> Filter:
        with self.nested():
            if self._keyword("not"):
                return Not(self._unary())
            if self.accept(r"\("):
                inner = self.either()
                self.expect(r"\)", "a closing bracket")
                return inner
        if self._tests == MAX_TESTS:
            self.fail(f"it has more than {MAX_TESTS:,} tests; `in (...)` takes many values")
        self._tests += 1
        return self._field_test()

    def _field_test(self) -> Filter:
        start = self.place
        name = _unquoted(self.expect(_FIELD, "a field"))
        asks_for_null = self._keyword("is")
        is_negated = self._keyword("not")
        if asks_for_null:
            self.expect(r"(?i:null)\b", "null")
        operator, literals = ("is null", []) if asks_for_null else self._test()
        test = FieldTest(name, operator, tuple(comparable(literals)), self.text, start)
        return Not(test) if is_negated else test

    def _test(self) -> tuple[str, list[Literal]]:
        if self._keyword("in"):
            self.expect(r"[(\[]", "a bracket")
            literals = [self._value()]
            while self.accept(","):
                literals.append(self._value())
            self.expect(r"[)\]]", "a comma or a closing bracket")
            return "in", literals
        if self._keyword("like"):
            return "like", [self.accept(rf"(?>{NUMBER})(?![\w.-])") or str(self._value())]
        if self._keyword("between"):
            low = self._value()
            self.expect(r"(?i:and)\b", "and")
            return "between", [low, self._value()]
        operator = self.expect("|".join([*_SYNONYMS, *ORDERS]), "a comparison such as =, >= or in")
        return _SYNONYMS.get(operator, operator), [self._value()]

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
