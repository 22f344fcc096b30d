"""The formats whose records are rows of cells, for readers that want every cell as text."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from searchlab.ingest.fields import Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.delimited import open_delimited
from searchlab.ingest.records.tables import Table
from searchlab.ingest.records.xlsx import open_sheet

TABLES: dict[str, Callable[[InputFile, Wanted, ReaderOptions], AbstractContextManager[Table]]] = {
    "csv": open_delimited,
    "tsv": open_delimited,
    "xlsx": open_sheet,
}
