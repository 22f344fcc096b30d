"""Read a data frame: pandas' own, or any table that Arrow can take, such as Polars'.

Nothing here imports pandas, since whoever holds a frame has done so.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from searchlab.errors import UnreadableError, import_extra
from searchlab.ingest.fields import Record, Wanted, find_field, is_missing, no_field, readable_text
from searchlab.ingest.records.columns import BATCH_ROWS, UNNAMED_INDEX, label_name, rows_of

if TYPE_CHECKING:
    from typing_extensions import TypeIs

FRAME = "DataFrame"  # its name in messages, where a file would have its path
_UNCHANGED = {str, int, bool}


class Frame(Protocol):
    """A pandas or Polars DataFrame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...

    def __arrow_c_stream__(self) -> object: ...


def is_frame(value: object) -> "TypeIs[Frame]":
    is_arrow = hasattr(type(value), "__arrow_c_stream__") and hasattr(type(value), "columns")
    return is_arrow or is_pandas(value, "DataFrame")


def is_pandas(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def row_at(position: int) -> str:
    return f"row {position} (counting from 0)"


def has_labels(frame: Any) -> bool:
    """Whether the index of a pandas frame or series says more than each row's position."""
    return any(frame.index.names) or frame.index.tolist() != list(range(len(frame)))


def frame_records(frame: Frame, wanted: Wanted, name: str = FRAME) -> Iterator[Record]:
    """The records that the frame's Parquet file would give."""
    if is_pandas(frame, "DataFrame"):
        records = _pandas_records(frame, wanted, name)
    else:
        table = _arrow_table(frame, name)
        from searchlab.ingest.records.parquet import table_records  # It imports pyarrow.

        records = table_records(table, wanted, name)
    return ((row_at(position), record) for position, record in enumerate(records))


class Columns:
    """A frame's columns, for a reader that needs only a few of them."""

    def __init__(self, frame: Frame, name: str = FRAME) -> None:
        self._name = name
        if is_pandas(frame, "DataFrame"):
            self._columns, self._read = _pandas_columns(frame, name), plain_values
        else:
            table = _arrow_table(frame, name)
            self._columns = dict(zip(table.column_names, table.columns, strict=True))
            self._read = lambda column: list(column.to_pylist())

    def find(self, usual: Sequence[str]) -> list[Any] | None:
        """The values under the first of the usual names that it has."""
        name = find_field(self._columns, usual)
        return None if name is None else self._read(self._columns[name])

    def require(self, role: str, usual: Sequence[str]) -> list[Any]:
        if (values := self.find(usual)) is None:
            raise UnreadableError(self._name, no_field(role, self._columns, usual))
        return values


def plain_values(column: Any) -> list[Any]:
    """A pandas series or index as Python's own values, with None for each kind of missing one."""
    return [value if type(value) in _UNCHANGED else _plain(value) for value in column.tolist()]


def text_list(texts: Iterable[str]) -> list[str]:
    """A text that a pandas series lacks is blank, as an empty cell of a file is."""
    if is_pandas(texts, "Series"):
        return ["" if text is None else text for text in plain_values(texts)]
    return list(texts)


def _plain(value: Any) -> Any:
    if isinstance(value, str | int):
        return value
    if is_missing(value):
        return None
    if isinstance(value, float):
        return float(value)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    pandas, numpy = sys.modules["pandas"], sys.modules["numpy"]
    if isinstance(value, numpy.ndarray | numpy.generic):
        if value.dtype.kind not in "mM":
            return _plain(value.tolist())
        # NumPy would give nanoseconds as integers.
        times = plain_values(pandas.Index(value.ravel()))
        return times if value.ndim else times[0]
    if isinstance(value, pandas.Timedelta):
        return value.to_pytimedelta()
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    return str(value) if isinstance(value, pandas.Period | pandas.Interval) else value


def _pandas_records(frame: Any, wanted: Wanted, name: str) -> Iterator[dict[str, Any]]:
    columns = _pandas_columns(frame, name)
    label = None
    if UNNAMED_INDEX in columns:
        label = label_name(list(columns), plain_values(columns[UNNAMED_INDEX]), wanted)
    for start in range(0, len(frame), BATCH_ROWS):
        parts = {key: column.array[start : start + BATCH_ROWS] for key, column in columns.items()}
        written = {key: plain_values(part) for key, part in parts.items()}
        shown = {key: _as_shown(written[key], part.dtype) for key, part in parts.items()}
        yield from rows_of(shown, written, label)


def _as_shown(values: list[Any], dtype: Any) -> list[Any]:
    if dtype.kind != "f" or getattr(dtype, "itemsize", 8) >= 8:
        return [(type(one) is bytes and readable_text(one)) or one for one in values]
    # Widened, a 32-bit 0.1 would be 0.10000000149.
    narrow = sys.modules["numpy"].dtype(f"f{dtype.itemsize}").type
    return [one if one is None or one.is_integer() else float(str(narrow(one))) for one in values]


def _pandas_columns(frame: Any, name: str) -> dict[str, Any]:
    """The levels of its index are columns too, under the names that Parquet gives them."""
    if frame.columns.nlevels > 1:
        raise UnreadableError(name, "its columns have several levels; give each a single name")
    names = list(map(str, frame.columns))
    _refuse_repeats(names, name)
    columns = {key: frame.iloc[:, place] for place, key in enumerate(names)}
    for level, given in enumerate(frame.index.names):
        if given is not None and str(given) not in columns:
            columns[str(given)] = frame.index.get_level_values(level)
        elif not is_pandas(frame.index, "RangeIndex"):
            columns[f"__index_level_{level}__"] = frame.index.get_level_values(level)
    return columns


def _arrow_table(frame: Frame, name: str) -> Any:
    table = import_extra("pyarrow", "files", name).table(frame)
    _refuse_repeats(table.column_names, name)
    return table


def _refuse_repeats(names: Iterable[str], frame: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UnreadableError(frame, f"{count} columns are named {name!r:.60}; keep one")
