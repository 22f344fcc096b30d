"""Find the usual fields of a record, and read their values as ids and text."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

MAX_ID_CHARACTERS = 4096


class BadRecordError(ValueError):
    """The cause alone. Whoever reads the file adds the place."""


def find_field(present: Iterable[str], usual: Sequence[str]) -> str | None:
    """The first of the usual names that is present, in any letter case."""
    by_plain_name = {
        str(name).strip().lower().replace("-", "_").replace(" ", "_"): name for name in present
    }
    return next((by_plain_name[name] for name in usual if name in by_plain_name), None)


def no_field(role: str, present: Iterable[str], usual: Sequence[str]) -> BadRecordError:
    found = ", ".join(repr(name) for name in list(present)[:12]) or "nothing"
    return BadRecordError(f"no {role} field ({', '.join(usual)}) is among {found}")


def as_id(value: Any) -> str:
    if not isinstance(value, str | bool) and isinstance(value, Integral):
        return str(value)
    if not isinstance(value, str) or not value:
        shown = "an empty one" if value in (None, "") else f"{value!r:.40}"
        raise BadRecordError(f"an id must be a string or a whole number, not {shown}")
    if len(value) > MAX_ID_CHARACTERS or "\0" in value:
        raise BadRecordError(f"an id must have no NUL and at most {MAX_ID_CHARACTERS} characters")
    if not value.isascii() and whole_characters(value) != value:
        raise BadRecordError(f"the id {value!r:.60} has half of a surrogate pair")
    return value


def is_missing(value: Any) -> bool:
    """pandas writes a missing value as NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: Any, field: str | None) -> str:
    if isinstance(value, str):
        return value if value.isascii() else whole_characters(value)
    if is_missing(value):
        return ""
    if isinstance(value, Real) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return whole_characters("\n".join(value))
    raise BadRecordError(f"the field '{field}' must be text, not {value!r:.40}")


def whole_characters(text: str) -> str:
    """Replace the half of an emoji that a cut in JavaScript leaves, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
