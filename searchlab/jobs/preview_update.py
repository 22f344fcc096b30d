"""The job behind `index --dry-run`: what would be read and skipped. It writes nothing."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from searchlab.errors import UnreadableError
from searchlab.ingest.input_file import BINARY
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.ingest.sources.source import History
from searchlab.jobs.choose_sources import FilesOf, choose_sources
from searchlab.store.source_tables import StoredSource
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
    known: Sequence[StoredSource],
    files_of: FilesOf,
    memory_of: Callable[[StoredSource], bytes],
    paths: Sequence[str | os.PathLike[str]],
    reading: ReaderArguments,
) -> Preview:
    found = Preview()
    for source, stored in choose_sources(known, files_of, paths, reading):
        if stored.number:
            source.history = History(memory=memory_of(stored))
        for entry in source.entries(is_index):
            path = source.shown(entry.name)
            try:
                if entry.error:
                    raise entry.error
                if entry.left_out:
                    found.skipped.append(SkippedFile(path, entry.left_out))
                else:
                    found.read.append(ReadFile(path, *source.preview(entry.name)))
            except UnreadableError as error:
                if not source.is_collection:
                    raise
                reason = "binary" if error.args[1] == BINARY else str(error.args[1])
                found.skipped.append(SkippedFile(path, reason))
    return found
