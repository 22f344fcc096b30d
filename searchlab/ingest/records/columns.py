"""What Parquet files and data frames share: columns become records, and so do pandas' labels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from searchlab.ingest.fields import TypedRecord, Wanted, find_field

BATCH_ROWS = 256
UNNAMED_INDEX = "__index_level_0__"

Values = Mapping[str, Sequence[Any]]  # by column


def label_name(
    names: Sequence[str], labels: Sequence[Any], wanted: Wanted, are_times: bool = False
) -> str | None:
    """The field for the row labels of a data frame. Mere row numbers get none."""
    if any(usual[0] == UNNAMED_INDEX for usual in wanted):
        return UNNAMED_INDEX
    if all(type(label) is int and 0 <= label < len(labels) for label in labels):
        return None
    # Numbers that are left after rows were dropped would be no ids: they change with each export.
    are_ids = not are_times and all(isinstance(label, str) and label for label in labels)
    is_free = "id" in wanted[0] and not find_field(names, wanted[0])
    if are_ids and is_free and len(set(labels)) == len(labels):
        return "id"
    return UNNAMED_INDEX if find_field(names, ["index"]) else "index"


def rows_of(shown: Values, written: Values, label: str | None) -> Iterator[TypedRecord]:
    """The row labels go under the name `label`, and are no part of what was written."""
    count = max(map(len, shown.values()), default=0)
    written = {name: values for name, values in written.items() if name != UNNAMED_INDEX}
    labels = {label: shown[UNNAMED_INDEX]} if label else {}
    shown = {name: shown[name] for name in written} | labels
    for row in range(count):
        record = TypedRecord({name: values[row] for name, values in shown.items()})
        record.written = {name: values[row] for name, values in written.items()}
        yield record
