"""One file's documents, whatever its format."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import UnreadableError
from searchlab.ingest.documents import (
    DocumentBatch,
    DocumentMaker,
    Skipped,
    SourceDocument,
    content_id,
)
from searchlab.ingest.extract.extracted import Layout
from searchlab.ingest.fields import MAX_DOCUMENT_CHARACTERS, BadRecordError, as_id
from searchlab.ingest.file_state import FileState
from searchlab.ingest.format_choice import choose_format, optional_format, read_records
from searchlab.ingest.formats import FORMATS, Format, imported
from searchlab.ingest.input_file import InputFile, open_input
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.delimited import find_layout
from searchlab.ingest.sections import outline_of

log = logging.getLogger(__name__)


class Contents(NamedTuple):
    """What one file gives. Its records are read only as `batches` is iterated."""

    format: str
    batches: Iterable[DocumentBatch | Skipped]
    path: Path | None = None  # the file whose permissions say who may read the text
    whole: SourceDocument | None = None  # with `layout`, if the file is one document
    layout: Layout | None = None
    state: FileState = FileState()
    sidecars: Sequence[Path] = ()  # whose permissions count as those of `path` do
    origin: str = ""  # where `path` was downloaded from


class SourceReader:
    """Reads the files of one source."""

    def __init__(self, options: ReaderOptions, is_folder: bool) -> None:
        self.options = options
        self.maker = DocumentMaker(options)
        self._is_folder = is_folder

    def format_of(self, file: InputFile) -> Format:
        options = self.options
        has_records = options.records or not self._is_folder
        row = optional_format(file, options) or choose_format(file, options.read_as, has_records)
        if row.name != "text" or options.read_as or not has_records:
            return row
        if file.is_pipe or options.text_fields or options.records:
            # It has no suffix to go by, or the user expects fields.
            _, header = find_layout(file, self.maker.wanted)
            is_wide = header.recognised > 1 or (not self._is_folder and len(header.cells) > 1)
            if is_wide and (header.recognised or not header.rows or options.text_fields):
                return FORMATS["csv"]
        if not self._is_folder and not file.head:
            return FORMATS["jsonl"]  # An empty source has no documents, rather than one empty one.
        if file.is_pipe:
            cause = "its format is not clear; name it, as in `read_as='csv'` or `read_as='text'`"
            raise UnreadableError(file.name, cause)
        return row

    def contents(self, file: InputFile, row: Format, key: str) -> Contents:
        """`key` is the id of a file that is one document. Without it, the content gives one."""
        path = None if file.is_pipe else file.path
        if row.has_records:
            return Contents(row.name, self.records(file, row), path)
        document, layout = self.whole(file, row, key)
        return Contents(row.name, [DocumentBatch.of([document])], path, document, layout)

    def documents(self, file: InputFile) -> Iterator[SourceDocument]:
        """For a caller that only wants the documents of one file, and keeps no index."""
        for batch in self.contents(file, self.format_of(file), "").batches:
            if isinstance(batch, Skipped):
                log.warning("Skipped %s", batch.error)
            else:
                yield from batch.documents()

    def preview(self, path: str) -> tuple[str, int]:
        """A file's format and its size, with as little read as will show a mistake."""
        with open_input(path, self.options.encoding) as file:
            row = self.format_of(file)
            if row.has_records:
                next(self.records(file, row, most=1), None)  # This logs the choice of fields.
            elif not row.has_text:
                self.whole(file, row, "")  # This refuses one that is damaged or too large.
            return row.name, file.path.stat().st_size

    def records(
        self, file: InputFile, row: Format, most: int | None = None
    ) -> Iterator[DocumentBatch | Skipped]:
        if row.runs and most is None:
            return self.maker.batches_of_runs(imported(row.runs)(file), file.name)
        records = read_records(row, file, self.maker.wanted, self.options)
        return self.maker.batches(islice(records, most), file.name)

    def whole(self, file: InputFile, row: Format, key: str) -> tuple[SourceDocument, Layout | None]:
        title, text, layout, facts, headings = row.read(file)
        title = title or Path(key).name
        try:
            if len(title) + len(text) > MAX_DOCUMENT_CHARACTERS:
                raise BadRecordError(f"it exceeds {MAX_DOCUMENT_CHARACTERS:,} characters")
            key = as_id(self.options.id_prefix + (key or content_id(title, text)))
        except BadRecordError as error:
            raise UnreadableError(file.name, error) from None
        metadata = json.dumps({"extension": file.suffix[1:], **facts}, separators=(",", ":"))
        outline = outline_of(text, headings) if text or not row.parts else None
        return SourceDocument(key, title, text, metadata, file.name, 1, outline), layout
