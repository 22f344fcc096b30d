"""Compare a metadata value with a filter's. None means that the two cannot be compared.

Both must have been made `comparable`.
"""

import fnmatch
import glob
import json
import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from searchlab.analysis.analyzer import compose
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.records.numerals import Number, NumberReader

Literal = str | Number
SortKey = tuple[int, Any]

# A field may mix kinds of values. They are sorted in this order, whichever the direction.
NUMBERS, MOMENTS, CLOCKS, TEXTS = range(4)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_MICROSECOND = timedelta(microseconds=1)
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?(?=\Z|[T ][0-9])")
_MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")
_FINER_DIGITS = re.compile(r"\.[0-9]{6}([0-9]+)")
_CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]{1,9})?))? ?([AaPp][Mm])?")
_TRUTHS = {"true": 1, "false": 0}


class Comparer:
    """Compares the values of one field, which together tell how its numbers are written."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._numbers = NumberReader(values)

    def order(self, value: Any, literal: Literal, is_equality: bool) -> int | None:
        """-1, 0 or 1 as the value is below, at or above the literal."""
        if isinstance(value, str) and _DAY.match(value):
            text = str(literal)
            if is_period(text):
                # A year, month or day covers all its moments.
                return _sign(value[: len(text)], text)
            with suppress(ValueError):
                return _sign(moment(value), moment(text))
        if not isinstance(literal, str):
            number = self.number(value)
            return None if number is None else _sign(number, literal)
        if not isinstance(value, str):
            return _order_by_text(value, literal, is_equality)
        clocks = seconds(value), seconds(literal)
        if None not in clocks:
            return _sign(*clocks)
        bound = None if is_equality else self.bound(literal)
        if bound is None:
            # "unknown" comes neither before nor after '2020-01'.
            is_word = is_equality or not _DAY.match(literal)
            return _sign(value, literal) if is_word else None
        number = self.number(value)
        return None if number is None else _sign(number, bound)

    def number(self, value: Any) -> Number | None:
        """Tables keep 9.50 as text, and JSON exports often hold their numbers and truths so."""
        if not isinstance(value, str):
            return value if isinstance(value, int | float | Decimal) else None
        number = self._numbers.read(value)
        return _TRUTHS.get(value.lower()) if number is None else number

    def bound(self, literal: str) -> Number | None:
        """The number that a text stands for after < or >."""
        return self._numbers.read(literal)

    def sort_key(self, item: Any) -> SortKey | None:
        """None for what counts as missing."""
        if isinstance(item, dict):
            return TEXTS, json.dumps(item, sort_keys=True).casefold()
        if (number := self.number(item)) is not None:
            return None if isinstance(number, float) and math.isnan(number) else (NUMBERS, number)
        if not isinstance(item, str) or not item.strip():
            return None
        if _MONTH.match(item):
            with suppress(ValueError):
                return MOMENTS, moment(item + "-01" * bool(_MONTH.fullmatch(item)))
        clock = seconds(item)
        return (TEXTS, item.casefold()) if clock is None else (CLOCKS, clock)


NO_CONTEXT = Comparer([])  # for a text whose field is not known


def comparable(value: Any) -> Any:
    """A value with one spelling for each accented letter, and no half of an emoji."""
    if isinstance(value, str):
        return value if value.isascii() else compose(whole_characters(value))
    return list(map(comparable, value)) if isinstance(value, list) else value


def starts_with_date(text: str) -> bool:
    return _DAY.match(text) is not None


def is_period(text: str) -> bool:
    """Whether it is a year, a month or a day."""
    return bool(_DAY.fullmatch(text)) or (len(text) == 4 and text.isdigit())


def _order_by_text(value: Any, literal: str, is_equality: bool) -> int | None:
    """In quotes, '3.10' and '007' are spellings, which the numbers 3.1 and 7 do not have."""
    number = as_number(literal)
    if number is None or not isinstance(value, int | float):
        return None
    is_respelt = literal.lower() not in (*_TRUTHS, str(value), str(value).removesuffix(".0"))
    is_respelt &= not isinstance(value, bool)
    return _sign(value, number) or int(is_equality and is_respelt)


def like(pattern: str) -> Callable[[Any], bool | None]:
    """As in SQL, % is any text and _ one character. fnmatch's expressions never backtrack far."""
    wildcards = glob.escape(pattern).replace("%", "*").replace("_", "?")
    expression = re.compile(fnmatch.translate(wildcards), re.IGNORECASE)
    return lambda value: None if isinstance(value, dict) else bool(expression.match(str(value)))


def as_number(text: str) -> Number | None:
    return NO_CONTEXT.number(text)


def seconds(text: str) -> float | None:
    """Of a time of day or a duration, so that 9:30 comes before 10:00."""
    clock = _CLOCK.fullmatch(text)
    if clock is None:
        return None
    hours = int(clock[1]) % 12 + 12 * (clock[4].lower() == "pm") if clock[4] else int(clock[1])
    return 3600 * hours + 60 * int(clock[2]) + float(clock[3] or 0)


def moment(text: str) -> int | Decimal:
    """In microseconds since 1970, with any finer digits, which Python's own reading drops."""
    given = datetime.fromisoformat(text)
    whole = ((given if given.tzinfo else given.replace(tzinfo=UTC)) - EPOCH) // _MICROSECOND
    finer = _FINER_DIGITS.search(text)
    return Context(MAX_PREC).add(whole, Decimal(f"0.{finer[1]}")) if finer else whole


def _sign(one: Any, other: Any) -> int:
    return int(one > other) - int(one < other)
