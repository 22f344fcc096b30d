"""Parquet files and Arrow tables, a batch of rows at a time."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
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
from searchlab.ingest.records.columns import BATCH_ROWS, UNNAMED_INDEX, Values, label_name, rows_of

_FAR_DATE = "it has a date outside the years 1 to 9999"


def read_parquet(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    try:
        # Spark's timestamps reach the year 9999, which would overflow as nanoseconds.
        table = parquet.ParquetFile(file.raw, coerce_int96_timestamp_unit="us")
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
        check_expansion(file.name, file.path.stat().st_size, unpacked)
        schema, batches = table.schema_arrow, table.iter_batches(BATCH_ROWS, use_threads=False)
        label = _label_name(schema, wanted, table.read)
        records = _records(batches, wanted, label, _named_ranges(schema, table.metadata.num_rows))
        for number, record in enumerate(records, 1):
            yield f"row {number}", record
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise UnreadableError(file.name, f"it is not sound Parquet ({error})") from None
    except OverflowError:
        raise UnreadableError(file.name, _FAR_DATE) from None


def table_records(table: Any, wanted: Wanted, name: str) -> Iterator[TypedRecord]:
    """Those of an Arrow table in memory."""
    try:
        label = _label_name(table.schema, wanted, table.select)
        ranges = _named_ranges(table.schema, table.num_rows)
        yield from _records(table.to_batches(BATCH_ROWS), wanted, label, ranges)
    except OverflowError:
        raise UnreadableError(name, _FAR_DATE) from None


def _records(
    batches: Iterable[Any], wanted: Wanted, label: str | None, ranges: Mapping[str, range]
) -> Iterator[TypedRecord]:
    records = (record for batch in batches for record in rows_of(*_columns(batch, wanted), label))
    for number, record in enumerate(records):
        for name, values in ranges.items():
            record[name] = values[number]
        yield record


def _columns(batch: Any, wanted: Wanted) -> tuple[Values, Values]:
    """As they are shown, and as they were written."""
    shown, written = {}, {}
    roles = {find_field(batch.schema.names, usual) for usual in wanted}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        is_converted = _needs_conversion(column.type)
        values = _as_shown(column, name in roles) if is_converted else column.to_pylist()
        shown[name] = written[name] = values
        # Arrow gives nanoseconds as pandas' types if that is installed, which would change ids.
        if is_converted and "[ns" not in str(column.type):
            written[name] = column.to_pylist()
    return shown, written


def _label_name(schema: Any, wanted: Wanted, read: Callable[[list[str]], Any]) -> str | None:
    if UNNAMED_INDEX not in schema.names:
        return None
    labels = read([UNNAMED_INDEX]).column(0)
    return label_name(schema.names, _as_shown(labels, True), wanted, "time" in str(labels.type))


def _named_ranges(schema: Any, rows: int) -> dict[str, range]:
    """pandas keeps an index of evenly spaced numbers, such as ids from 1, in its metadata alone."""
    ranges = {}
    with suppress(LookupError, TypeError, ValueError):  # Another writer's metadata.
        for index in json.loads(schema.metadata[b"pandas"])["index_columns"]:
            if isinstance(index, dict) and index["name"] not in (None, *schema.names):
                ranges[str(index["name"])] = range(index["start"], index["stop"], index["step"])
    # A tool that drops rows may copy the metadata, which is then wrong.
    return {name: found for name, found in ranges.items() if len(found) == rows}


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
