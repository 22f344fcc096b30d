"""Compare a metadata value with a filter's. None means that the two cannot be compared."""

import fnmatch
import glob
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from searchlab.analysis.analyzer import compose
from searchlab.scanner import NUMBER

Literal = str | int | float | bool

_NUMBER = re.compile(NUMBER)
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?(?=\Z|[T ][0-9])")
_TRUTHS = {"true": 1, "false": 0}


def order(value: Any, literal: Literal, is_equality: bool) -> int | None:
    """-1, 0 or 1 as the value is below, at or above the literal."""
    if isinstance(value, str) and _DAY.match(value):
        text = str(literal)
        if _DAY.fullmatch(text) or (len(text) == 4 and text.isdigit()):
            return _sign(value[: len(text)], text)  # A year, month or day covers all its moments.
        with suppress(ValueError):
            return _sign(_moment(value), _moment(text))
    # "unknown" comes neither before nor after '2020'.
    is_word = isinstance(literal, str) and not (_DAY.match(literal) or _NUMBER.fullmatch(literal))
    if isinstance(value, str) and isinstance(literal, str) and (is_equality or is_word):
        return _sign(compose(value), compose(literal))
    numbers = as_number(value), as_number(literal)
    return None if None in numbers else _sign(*numbers)


def like(pattern: str) -> Callable[[Any], bool | None]:
    """As in SQL, % is any text and _ one character. fnmatch's expressions never backtrack far."""
    wildcards = glob.escape(compose(pattern)).replace("%", "*").replace("_", "?")
    expression = re.compile(fnmatch.translate(wildcards), re.IGNORECASE)
    return lambda value: (
        None if isinstance(value, dict) else bool(expression.match(compose(str(value))))
    )


def as_number(value: Any) -> float | None:
    """JSON exports often hold their numbers and truths as strings."""
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else None
    if len(value) < 100 and _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("-").isdigit() else float(value)
    return _TRUTHS.get(value.lower())


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _sign(one: Any, other: Any) -> int:
    return int(one > other) - int(one < other)
