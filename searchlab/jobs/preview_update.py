"""The job behind `index --dry-run`: what would be read and skipped. It writes nothing."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import UnreadableError
from searchlab.ingest.file_documents import SourceReader
from searchlab.ingest.folders import walk
from searchlab.ingest.format_choice import RECORD_READERS
from searchlab.ingest.input_file import BINARY, open_input
from searchlab.ingest.pictures import PICTURE
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.jobs.update_index import choose_sources
from searchlab.store.sources import STREAM, Source
from searchlab.store.transaction import is_index

_LARGEST = 5


class ReadFile(NamedTuple):
    path: str
    format: str
    bytes: int


class SkippedFile(NamedTuple):
    path: str
    reason: str


@dataclass(frozen=True)
class Preview:
    read: list[ReadFile] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)

    @property
    def largest(self) -> list[ReadFile]:
        return sorted(self.read, key=lambda file: -file.bytes)[:_LARGEST]


def preview(
    known: Sequence[Source], paths: Sequence[str | os.PathLike[str]], reading: ReaderArguments
) -> Preview:
    found = Preview()
    for given, source in choose_sources(known, paths, reading):
        is_folder = source.path != STREAM and Path(source.path).is_dir()
        reader = SourceReader(source.options, is_folder)
        if not is_folder:
            found.read.append(_look(reader, str(given)))
            continue
        for name, left_out, error in walk(Path(source.path), source.options, is_index):
            path = str(Path(str(given), name))
            try:
                if error:
                    raise error
                if left_out:
                    found.skipped.append(SkippedFile(path, left_out))
                else:
                    found.read.append(_look(reader, path))
            except UnreadableError as fault:
                reason = "binary" if fault.args[1] == BINARY else str(fault.args[1])
                found.skipped.append(SkippedFile(path, reason))
    return found


def _look(reader: SourceReader, path: str) -> ReadFile:
    with open_input(path, reader.options.encoding) as file:
        kind = reader.format_of(file)
        if kind in RECORD_READERS:
            list(islice(reader.records(file, kind), 1))  # This announces the choice of fields.
        elif kind == PICTURE:
            reader.whole(file, kind, path)  # This refuses one that is damaged or too large.
        return ReadFile(path, kind, file.path.stat().st_size)
