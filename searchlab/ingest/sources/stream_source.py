"""Sources that can be read only once: stdin or a pipe, and records or a frame from Python."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from searchlab.errors import UsageError
from searchlab.files import expand_home
from searchlab.ingest.fields import Record
from searchlab.ingest.file_documents import Contents
from searchlab.ingest.file_state import Inspection
from searchlab.ingest.frames import FRAME, frame_records, is_frame
from searchlab.ingest.input_file import STDIN, open_input
from searchlab.ingest.sources import SOURCE_FAILED, STREAM
from searchlab.ingest.sources.source import Input, Source

_STDIN_DEVICE = Path("/dev/stdin")


class PipeSource(Source):
    is_repeatable = False

    @staticmethod
    def locate(given: Input) -> str | None:
        if not isinstance(given, str | os.PathLike):
            return None
        path = expand_home(given).absolute()
        is_pipe = path.is_fifo() or str(path).startswith(("/dev/stdin", "/dev/fd/"))
        return STREAM if given == STDIN or is_pipe else None

    @staticmethod
    def exists(location: str) -> bool:
        return False

    @contextmanager
    def read(self, name: str, inspection: Inspection | None, old_format: str) -> Iterator[Contents]:
        with open_input(self.given, self.options.encoding) as file:
            contents = self.reader.contents(file, self.reader.format_of(file), key="")
            is_redirected = self.given == STDIN and _STDIN_DEVICE.resolve().is_file()  # `< FILE`
            yield contents._replace(path=_STDIN_DEVICE) if is_redirected else contents

    def preview(self, name: str) -> tuple[str, int]:
        return self.reader.preview(self.shown(name))


class IterableSource(Source):
    is_repeatable = False
    is_explicit = True

    @staticmethod
    def locate(given: Input) -> str | None:
        return None if isinstance(given, str | os.PathLike) else STREAM

    @contextmanager
    def read(self, name: str, inspection: Inspection | None, old_format: str) -> Iterator[Contents]:
        maker, shown = self.reader.maker, self.shown(name)
        is_table = is_frame(self.given)
        records = frame_records(self.given, maker.wanted, shown) if is_table else self._records()
        yield Contents("", maker.batches(records, shown))

    def preview(self, name: str) -> tuple[str, int]:
        raise UsageError("A preview is of files and folders, since records can be read only once.")

    def shown(self, name: str) -> str:
        return f"{FRAME} of documents" if is_frame(self.given) else "The documents given"

    def _records(self) -> Iterator[Record]:
        try:
            for number, record in enumerate(self.given, 1):
                if type(record) is dict:
                    yield f"record {number}", record
                elif is_frame(record):  # One of a large table's chunks.
                    rows = frame_records(record, self.reader.maker.wanted, f"{FRAME} {number}")
                    yield from ((f"{FRAME} {number}, {place}", row) for place, row in rows)
                else:
                    is_document = hasattr(type(record), "as_record")  # It comes from an index.
                    yield f"record {number}", record.as_record() if is_document else record
        except Exception as error:
            error.add_note(SOURCE_FAILED)
            raise
