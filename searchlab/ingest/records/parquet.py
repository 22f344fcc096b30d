"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from pathlib import Path

from searchlab.errors import UnreadableError, import_extra
from searchlab.ingest.compression import check_expansion
from searchlab.ingest.fields import Record, Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.options import ReaderOptions


def read_parquet(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    arrow = import_extra("pyarrow", "files", file.name)
    try:
        table = import_extra("pyarrow.parquet", "files", file.name).ParquetFile(file.raw)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
        check_expansion(file.name, Path(file.raw.name).stat().st_size, unpacked)
        # pandas stores its row numbers under this name.
        names = [name for name in table.schema_arrow.names if name != "__index_level_0__"]
        batches = table.iter_batches(256, columns=names, use_threads=False)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield f"row {number}", row
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise UnreadableError(file.name, f"it is not sound Parquet ({error})") from None
