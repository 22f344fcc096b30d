"""Arrow's values as JSON's, where Python's own types would fail or would change them."""

import math
from datetime import datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np

from searchlab.ingest.fields import readable_text


def needs_conversion(kind: Any, is_nested: bool = False) -> bool:
    types = import_module("pyarrow.types")
    if types.is_dictionary(kind):
        return needs_conversion(kind.value_type, is_nested)
    if _is_in_nanoseconds(kind) or types.is_map(kind) or types.is_decimal(kind):
        return True
    if "binary" in str(kind).partition("<")[0]:
        return not is_nested
    if types.is_float32(kind) or types.is_float16(kind):
        return not is_nested  # A list of them is a vector, which nobody filters.
    return any(needs_conversion(kind.field(n).type, True) for n in range(kind.num_fields))


def as_shown(column: Any, is_text: bool) -> list[Any]:
    """A decimal that serves as an id or a text keeps its zeros."""
    if is_text and str(column.type).startswith("decimal"):
        return list(column.to_pylist())
    return [_value(scalar) for scalar in column]


def _is_in_nanoseconds(kind: Any) -> bool:
    return getattr(kind, "unit", "") == "ns"


def _value(scalar: Any) -> Any:
    arrow, kind = import_module("pyarrow"), scalar.type
    if not scalar.is_valid:
        return None
    if arrow.types.is_dictionary(kind):
        return _value(scalar.value)
    if _is_in_nanoseconds(kind):
        return _nanoseconds(arrow, scalar)
    if arrow.types.is_struct(kind):
        return {kind.field(n).name: _value(scalar[n]) for n in range(kind.num_fields)}
    if arrow.types.is_map(kind):
        pairs = [(_value(entry[0]), _value(entry[1])) for entry in scalar.values]
        by_key = {str(key): value for key, value in pairs}
        return by_key if len(by_key) == len(pairs) else pairs
    if kind.num_fields:
        return [_value(item) for item in scalar.values]
    return _leaf(scalar.as_py(), kind)


def _leaf(value: Any, kind: Any) -> Any:
    if isinstance(value, bytes):
        return value if (text := readable_text(value)) is None else text
    if isinstance(value, Decimal) and kind.scale <= 0 and abs(value) < 2**53:
        return int(value)
    if isinstance(value, float | np.floating) and math.isnan(value):
        return None
    if isinstance(value, float | np.floating) and kind.bit_width < 64:
        # Widened, a 32-bit 0.1 would be 0.10000000149.
        short = (np.float32 if kind.bit_width == 32 else np.float16)(value)
        return float(value) if float(value).is_integer() else float(str(short))
    return value


def _nanoseconds(arrow: Any, scalar: Any) -> Any:
    """Python's times end at microseconds, so the last three digits are written after them."""
    microseconds, rest = divmod(scalar.value, 1000)
    if arrow.types.is_timestamp(scalar.type):
        coarse = arrow.timestamp("us", scalar.type.tz)
    else:
        coarse = arrow.time64("us") if arrow.types.is_time(scalar.type) else arrow.duration("us")
    moment: datetime | time | timedelta = arrow.scalar(microseconds, coarse).as_py()
    if not rest:
        return moment
    if isinstance(moment, timedelta):
        return f"{moment}{'' if moment.microseconds else '.000000'}{rest:03}"
    before, _, after = moment.isoformat(timespec="microseconds").partition(".")
    return f"{before}.{after[:6]}{rest:03}{after[6:]}"
