"""Parquet, a batch of rows at a time."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as arrow  # type: ignore[import-untyped]
from pyarrow import parquet, types

from searchlab.errors import UnreadableError
from searchlab.ingest.compression import check_expansion
from searchlab.ingest.fields import Record, TypedRecord, Wanted, find_field, readable_text
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions

_UNNAMED_INDEX = "__index_level_0__"


def read_parquet(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    try:
        # Spark's timestamps reach the year 9999, which would overflow as nanoseconds.
        table = parquet.ParquetFile(file.raw, coerce_int96_timestamp_unit="us")
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
        check_expansion(file.name, file.path.stat().st_size, unpacked)
        label = _label_name(table, wanted)
        ranges = _named_ranges(table)
        number = 0
        for batch in table.iter_batches(256, use_threads=False):
            for record in _records(batch, wanted, label):
                for name, values in ranges.items():
                    record[name] = values[number]
                number += 1
                yield f"row {number}", record
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise UnreadableError(file.name, f"it is not sound Parquet ({error})") from None
    except OverflowError:
        raise UnreadableError(file.name, "it has a date outside the years 1 to 9999") from None


def _records(batch: Any, wanted: Wanted, label: str | None) -> Iterator[TypedRecord]:
    shown, written = {}, {}
    roles = {find_field(batch.schema.names, usual) for usual in wanted}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        is_converted = _needs_conversion(column.type)
        values = _as_shown(column, name in roles) if is_converted else column.to_pylist()
        if name != _UNNAMED_INDEX:
            shown[name] = written[name] = values
            with suppress(ValueError):  # Nanoseconds.
                written[name] = column.to_pylist() if is_converted else values
        elif label:
            shown[label] = values
    for row in range(batch.num_rows):
        record = TypedRecord({name: values[row] for name, values in shown.items()})
        record.written = {name: values[row] for name, values in written.items()}
        yield record


def _label_name(table: Any, wanted: Wanted) -> str | None:
    """The field for the row labels of a data frame. Mere row numbers get none."""
    names = table.schema_arrow.names
    if _UNNAMED_INDEX not in names:
        return None
    if any(usual[0] == _UNNAMED_INDEX for usual in wanted):
        return _UNNAMED_INDEX
    labels = _as_shown(table.read([_UNNAMED_INDEX]).column(0), True)
    if all(type(label) is int and 0 <= label < len(labels) for label in labels):
        return None
    # Numbers that are left after rows were dropped would be no ids: they change with each export.
    are_ids = all(isinstance(label, str) and label for label in labels)
    are_ids &= str(table.schema_arrow.field(_UNNAMED_INDEX).type).find("time") < 0
    is_free = "id" in wanted[0] and not find_field(names, wanted[0])
    if are_ids and is_free and len(set(labels)) == len(labels):
        return "id"
    return _UNNAMED_INDEX if find_field(names, ["index"]) else "index"


def _named_ranges(table: Any) -> dict[str, range]:
    """pandas keeps an index of evenly spaced numbers, such as ids from 1, in its metadata alone."""
    ranges = {}
    with suppress(LookupError, TypeError, ValueError):  # Another writer's metadata.
        for index in json.loads(table.schema_arrow.metadata[b"pandas"])["index_columns"]:
            if isinstance(index, dict) and index["name"] not in (None, *table.schema_arrow.names):
                ranges[str(index["name"])] = range(index["start"], index["stop"], index["step"])
    # A tool that drops rows may copy the metadata, which is then wrong.
    return {name: found for name, found in ranges.items() if len(found) == table.metadata.num_rows}


def _needs_conversion(kind: Any, is_nested: bool = False) -> bool:
    """Whether Python's own types would fail to hold its values, or would change them."""
    if types.is_dictionary(kind):
        return _needs_conversion(kind.value_type, is_nested)
    if _is_in_nanoseconds(kind) or types.is_map(kind) or types.is_decimal(kind):
        return True
    if "binary" in str(kind).partition("<")[0] or types.is_float32(kind) or types.is_float16(kind):
        return not is_nested  # A list of floats is a vector, which nobody filters.
    return any(_needs_conversion(kind.field(n).type, True) for n in range(kind.num_fields))


def _as_shown(column: Any, is_text: bool) -> list[Any]:
    """A decimal that serves as an id or a text keeps its zeros."""
    if is_text and str(column.type).startswith("decimal"):
        return list(column.to_pylist())
    return [_value(scalar) for scalar in column]


def _is_in_nanoseconds(kind: Any) -> bool:
    return getattr(kind, "unit", "") == "ns"


def _value(scalar: Any) -> Any:
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if types.is_dictionary(kind):
        return _value(scalar.value)
    if _is_in_nanoseconds(kind):
        return _nanoseconds(scalar)
    if types.is_struct(kind):
        return {kind.field(n).name: _value(scalar[n]) for n in range(kind.num_fields)}
    if types.is_map(kind):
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


def _nanoseconds(scalar: Any) -> Any:
    """Python's times end at microseconds, so the last three digits are written after them."""
    microseconds, rest = divmod(scalar.value, 1000)
    if types.is_timestamp(scalar.type):
        coarse = arrow.timestamp("us", scalar.type.tz)
    else:
        coarse = arrow.time64("us") if types.is_time(scalar.type) else arrow.duration("us")
    moment: datetime | time | timedelta = arrow.scalar(microseconds, coarse).as_py()
    if not rest:
        return moment
    if isinstance(moment, timedelta):
        return f"{moment}{'' if moment.microseconds else '.000000'}{rest:03}"
    before, _, after = moment.isoformat(timespec="microseconds").partition(".")
    return f"{before}.{after[:6]}{rest:03}{after[6:]}"
