"""A document's fields as keyword tokens, which the cluster can filter, count and sort.

Users' names would grow the mapping, and their values may be of any type, so all fields share three
of ours. A token starts with the field's key, which is a hash of its name, and the value's kind:

    field_names    "year"                 the names in the metadata
    field_marks    KEY i                  what kinds of value the field has; there are few marks
    field_values   KEY i = 2020           the value's spelling
                   KEY i < 0c09f9000...   its sort key, whose bytes are in the order of the values
"""

import json
import math
import re
import struct
from base64 import b32encode
from collections.abc import Iterator
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Protocol

from searchlab.ingest.fields import plain_name
from searchlab.ingest.records.numerals import Number, stand_in
from searchlab.store.comparisons import (
    CLOCKS,
    MOMENTS,
    NO_CONTEXT,
    NUMBERS,
    TEXTS,
    SortKey,
    comparable,
    starts_with_date,
)
from searchlab.store.file_fields import FILE_FIELDS, file_fields, group_of
from searchlab.store.source_tables import SourceFile, StoredSource

NAMES, MARKS, VALUES = "field_names", "field_marks", "field_values"
SPELLING, ORDER = "=", "<"
LONGEST_VALUE = 8000  # characters, since a term has at most 32,766 bytes

MAPPING: dict[str, Any] = {
    NAMES: {"type": "keyword", "ignore_above": LONGEST_VALUE},
    MARKS: {"type": "keyword"},
    VALUES: {"type": "keyword"},
}

_LONGEST_SORT_KEY = 256
_quoted = lru_cache(maxsize=4096)(json.dumps)  # Most documents have the same names.
_PLAIN_TEXT = re.compile(r"(?P<digits>[0-9]{1,15})|(?!(?i:true|false)$)[A-Za-z]\D{0,80}")
_COMPLEMENTS = str.maketrans("0123456789", "9876543210")


class Kind(StrEnum):
    """The values of one kind all compare with a filter's value by the same rule."""

    INTEGER = "i"
    FLOAT = "f"
    NUMERAL = "n"  # a text that is a number in any field: 9.50, $12
    AMOUNT = "a"  # a text that may be one, as the rest of its field decides: 1,234 or 5 kg
    MOMENT = "m"
    DATED = "d"  # another text that starts with a date, such as a month
    CLOCK = "c"
    TEXT = "t"


class Mark(StrEnum):
    """What else there is to know of a field. The first two are followed by a text."""

    CONSTANT = "K"  # true, false, an object and the few like them, in JSON
    STAND_IN = "S"  # see `numerals.stand_in`
    LIST = "L"
    LONG = "G"  # a value that no token can hold; it is read from the document
    UNSORTED = "U"  # a value whose place in an order no token tells
    AMBIGUOUS = "A"  # an object has this name in two spellings
    FROM_FILE = "F"  # the document's file gives this field, and a value holds its folder or day


# Plain strings, since an enum's members take several times as long to look up and to join.
_TEXT, _NUMERAL = str(Kind.TEXT), str(Kind.NUMERAL)
_NUMERAL_MARKS = [_NUMERAL, Mark.STAND_IN + "1"]


class Document(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def metadata(self) -> str: ...


def filter_fields(
    document: Document, source: StoredSource, file: SourceFile
) -> dict[str, list[str]]:
    """They hold a whole file's `modified`, so write them again when its stamp changes."""
    metadata = {} if document.metadata == "{}" else json.loads(document.metadata)
    from_file = file_fields(source, file)
    marks, values = [], []
    for name, value in from_file.items():
        marks.append(field_key("", name) + Mark.FROM_FILE)
        values.append(marks[-1] + group_of(name, value)[:LONGEST_VALUE])
    for key, value in field_values(document, metadata, from_file, marks):
        if isinstance(value, list):
            marks += key + Mark.LIST, key + Mark.UNSORTED
        for item in value if isinstance(value, list) else [value]:
            item_marks, item_values = _tokens(item)
            marks += map(key.__add__, item_marks)
            values += map(key.__add__, item_values)
    return {NAMES: list(map(_quoted, metadata)), MARKS: list(dict.fromkeys(marks)), VALUES: values}


@lru_cache(maxsize=4096)
def field_key(parent: str, name: str) -> str:
    """The parent is "" for a field that we fill, "." for the metadata, or an object's key."""
    digest = blake2b(json.dumps([parent, name]).encode(), digest_size=10).digest()
    return b32encode(digest)[:12].decode()


def field_values(
    document: Document, metadata: dict[str, Any], from_file: dict[str, str], marks: list[str]
) -> Iterator[tuple[str, Any]]:
    """The key and the value of each field that a filter can name, unless it is null."""
    filled = {"id": document.id, "title": document.title, **from_file}
    pending = []
    for name, value in metadata.items():
        pending.append((field_key(".", name), value, False))
        if value is not None and (plain := plain_name(name)) in FILE_FIELDS:
            filled[plain] = value
    for name, value in filled.items():
        yield field_key("", name), comparable(value)
    while pending:
        key, value, is_ambiguous = pending.pop()
        if value is not None:
            marks += [key + Mark.AMBIGUOUS] * is_ambiguous
            yield key, comparable(value)
        if isinstance(value, dict):
            inner: dict[str, list[Any]] = {}
            for name in filter(None, value):
                inner.setdefault(field_key(key, plain_name(name)), []).append(value[name])
            for inner_key, found in inner.items():
                pending += [(inner_key, one, is_ambiguous or len(found) > 1) for one in found]


def _tokens(item: Any) -> tuple[list[str], list[str]]:
    """The marks and the values of one item, each still without the field's key.

    Most ids and titles are whole numbers or have no digit, and need none of the slow readings.
    """
    if isinstance(item, str) and (plain := _PLAIN_TEXT.fullmatch(item)):
        key: SortKey
        if plain["digits"]:
            kind, marks, key = _NUMERAL, _NUMERAL_MARKS, (NUMBERS, int(item))
        else:
            kind, marks, key = _TEXT, [_TEXT], (TEXTS, item.casefold())
        return marks, [f"{kind}{SPELLING}{item}", f"{kind}{ORDER}{order_token(key)}"]
    return _read_tokens(item)


def _read_tokens(item: Any) -> tuple[list[str], list[str]]:
    if isinstance(item, dict):
        return [Mark.CONSTANT + "{}", Mark.UNSORTED], []
    if isinstance(item, list) or len(spelling := str(item)) > LONGEST_VALUE:
        return [Mark.LONG, Mark.UNSORTED], [Mark.LONG + long_value_digest(item)]
    example = stand_in(item) if isinstance(item, str) else ""
    if example is None:
        return [Kind.AMOUNT, Mark.UNSORTED], [Kind.AMOUNT + SPELLING + spelling]
    sort_key = NO_CONTEXT.sort_key(item)
    if kind := _kind(item, spelling, sort_key):
        marks, values, start = [str(kind)], [kind + SPELLING + spelling], kind + ORDER
    else:
        marks, values, start = [Mark.CONSTANT + json.dumps(item)], [], Mark.CONSTANT + ORDER
    if example:
        marks.append(Mark.STAND_IN + example)
    order = "" if sort_key is None else order_token(sort_key)
    if len(order) > _LONGEST_SORT_KEY and kind in (Kind.TEXT, Kind.DATED):
        return [*marks, Mark.UNSORTED], values
    return marks, [*values, start + order]


def _kind(item: Any, spelling: str, sort_key: SortKey | None) -> Kind | None:
    """None for a constant."""
    if not isinstance(item, str):
        if spelling in ("None", "True", "False", "nan", "-0.0"):
            return None
        return Kind.INTEGER if isinstance(item, int) else Kind.FLOAT
    group = TEXTS if sort_key is None else sort_key[0]
    if group == NUMBERS:
        return None if item.isalpha() else Kind.NUMERAL  # The words are true and false.
    if starts_with_date(item):
        return Kind.MOMENT if group == MOMENTS and len(item) > len("2026-01") else Kind.DATED
    return Kind.CLOCK if group == CLOCKS else Kind.TEXT


def long_value_digest(item: Any) -> str:
    return blake2b(json.dumps(item).encode(), digest_size=16).hexdigest()


def order_token(sort_key: SortKey) -> str:
    """Tokens are in the order of their keys, and equal only if those are."""
    group, value = sort_key
    return f"{group}{value if group == TEXTS else _number_token(value)}"


def _number_token(number: Number) -> str:
    """The nearest float's bits, and then the exact digits of a number that no float holds."""
    try:
        nearest = float(number) + 0.0  # The sum has no negative zero.
    except OverflowError:
        nearest = math.inf if number > 0 else -math.inf
    [bits] = struct.unpack(">Q", struct.pack(">d", nearest))
    start = f"{bits ^ (2**64 - 1 if nearest < 0 else 2**63):016x}"
    if number == nearest:
        return start + "="
    whole, _, fraction = f"{Decimal(number).copy_abs():f}".partition(".")
    digits = f"{len(whole):05}{whole}{fraction.rstrip('0')}"
    side = "<" if number < nearest else ">"
    return start + side + (digits if number > 0 else digits.translate(_COMPLEMENTS) + "~")
