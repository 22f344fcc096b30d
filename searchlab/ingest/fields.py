"""Find the usual fields of a record, and read their values as ids and text."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from itertools import filterfalse
from numbers import Integral, Number
from typing import Any, NamedTuple
from uuid import UUID

from searchlab.errors import Place, SearchlabError

MAX_QUERY_CHARACTERS = 100_000
MAX_ID_CHARACTERS = 4096
MAX_DOCUMENT_CHARACTERS = 64_000_000


class BadRecordError(SearchlabError, ValueError):
    """What is wrong with a record. The caller turns it into an InputError, with its place."""


class NotAnObjectError(BadRecordError):
    """A JSON value in the place of a record. To a reader of queries, a string is one."""

    def __init__(self, cause: str, value: Any = None) -> None:
        super().__init__(cause)
        self.value = value


class TypedRecord(dict[str, Any]):
    """A table's row. Its types depend on the other rows, so an id is made from what was written."""

    written: dict[str, Any]


# A reader yields a bad record instead of raising, so that its caller may pass over it.
Record = tuple[Place, Mapping[str, Any] | BadRecordError]
# For each field that the caller looks for, the names that it may have. They identify a header.
Wanted = Sequence[Sequence[str]]


class RecordRun(NamedTuple):
    """Records in a row, which are few enough to be held in memory together."""

    places: Sequence[Place]
    records: Sequence[Mapping[str, Any] | BadRecordError]
    characters: int  # as they were written

    def each(self) -> Iterator[Record]:
        return zip(self.places, self.records, strict=True)


def plain_name(name: object) -> str:
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def find_field(present: Iterable[str], usual: Sequence[str]) -> str | None:
    """The first of the usual names that is present, in any letter case."""
    names = list(present)
    by_plain_name = {plain_name(name): name for name in reversed(names)}
    for name in usual:
        if found := (name if name in names else by_plain_name.get(plain_name(name))):
            return found
    return None


def no_field(role: str, present: Iterable[str], usual: Sequence[str]) -> str:
    found = ", ".join(f"{name!r:.40}" for name in list(present)[:12]) or "nothing"
    names = ", ".join(usual[:4]) + ", ..." * (len(usual) > 4)
    return f"no {role} field ({names}) is among {found}"


def missing_field(
    role: str, record: Mapping[str, Any], usual: Sequence[str], option: str
) -> BadRecordError:
    cause = no_field(role, record, usual)
    hint = f"To read another field, name one with `{option}=...`"
    if isinstance(record, TypedRecord):
        cause += "; the table may lack a header, or have other headings"
        hint += ", by its column's number if there is no header"
    return BadRecordError(cause).with_hint(hint + ".")


def as_id(value: Any) -> str:
    is_plain = type(value) is str and value.isascii() and "\0" not in value
    if is_plain and 0 < len(value) <= MAX_ID_CHARACTERS:
        return value  # type: ignore[no-any-return]
    if isinstance(value, Integral | UUID) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # Spreadsheets and data frames hold whole numbers as floats.
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < 100:
        return str(int(value)) if value == value.to_integral_value() else f"{value:f}"
    if isinstance(value, bytes):
        value = readable_text(value) or value.hex()
    if not isinstance(value, str) or not value:
        shown = "an empty one" if value in (None, "") else f"{value!r:.40}"
        raise BadRecordError(f"an id must be a string or a whole number, not {shown}")
    if len(value) > MAX_ID_CHARACTERS or "\0" in value:
        raise BadRecordError(f"an id must have no NUL and at most {MAX_ID_CHARACTERS} characters")
    if not value.isascii() and whole_characters(value) != value:
        raise BadRecordError(f"the id {value!r:.60} has half of a surrogate pair")
    return value


def as_ids(values: list[Any]) -> list[str]:
    """`as_id` of each, with no loop in Python if they need no change."""
    with suppress(TypeError):  # One is no string.
        joined = "".join(values)
        is_plain = joined.isascii() and "\0" not in joined and all(values)
        if is_plain and max(map(len, values)) <= MAX_ID_CHARACTERS:
            return values
    return list(map(as_id, values))


def is_missing(value: Any) -> bool:
    """pandas writes a missing value as NaN, and its rows also hold NA and NaT."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def as_text(value: Any, field: str | None) -> str:
    if isinstance(value, str):
        return value if value.isascii() or is_encodable(value) else whole_characters(value)
    if is_missing(value):
        return ""
    if isinstance(value, bytes) and (text := readable_text(value)) is not None:
        return text
    if isinstance(value, Number) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, date | time):
        return iso_text(value)
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return whole_characters("\n".join(value))
    raise BadRecordError(f"the field '{field}' must be text, not {value!r:.40}")


def as_texts(values: list[Any], field: str) -> list[str]:
    """`as_text` of each, with no loop in Python if they need no change."""
    with suppress(TypeError):  # One is no string.
        if is_encodable("".join(filterfalse(str.isascii, values))):
            return values
    return [as_text(value, field) for value in values]


def readable_text(data: bytes) -> str | None:
    """Some writers of Parquet and SQLite keep their UTF-8 in binary columns."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    return None if re.search("[\0-\x08\x0e-\x1f]", text) else text


def iso_text(moment: date | time) -> str:
    """A spreadsheet holds a day as its midnight."""
    if isinstance(moment, datetime) and moment.tzinfo is None and moment.time() == time():
        return moment.date().isoformat()
    return moment.isoformat()


def is_encodable(text: str) -> bool:
    """Whether it has no lone surrogate."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def whole_characters(text: str) -> str:
    """Replace the half of an emoji that a cut in JavaScript leaves, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
