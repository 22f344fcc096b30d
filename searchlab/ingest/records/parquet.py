"""Parquet, a batch of rows at a time."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from searchlab.errors import UnreadableError, import_extra
from searchlab.ingest.compression import check_expansion
from searchlab.ingest.fields import Record, TypedRecord, Wanted, find_field
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.arrow_values import as_shown, needs_conversion

_UNNAMED_INDEX = "__index_level_0__"


def read_parquet(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    arrow = import_extra("pyarrow", "files", file.name)
    parquet = import_extra("pyarrow.parquet", "files", file.name)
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
        is_converted = needs_conversion(column.type)
        values = as_shown(column, name in roles) if is_converted else column.to_pylist()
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
    labels = as_shown(table.read([_UNNAMED_INDEX]).column(0), True)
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
