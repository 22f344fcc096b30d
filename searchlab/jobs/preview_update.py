"""The job behind `index --dry-run`: what would be read and skipped. It writes nothing."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import UnreadableError, UsageError
from searchlab.ingest.input_file import BINARY
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.ingest.sources.source import History, Source
from searchlab.jobs.choose_sources import choose_sources, index_among
from searchlab.jobs.open_store import open_store
from searchlab.store.location import cluster_address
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


def _sources(
    folder: Path, paths: Sequence[str | os.PathLike[str]], reading: ReaderArguments
) -> list[Source]:
    store = open_store(folder, reading)
    if cluster_address(folder) and index_among(paths, reading):
        raise UsageError("The copy of an index has no preview; `info` shows what it would bring.")
    if paths and not store.exists():
        return [source for source, _ in choose_sources([], lambda _: {}, paths, reading)]
    with store.sources() as tables:
        chosen = choose_sources(tables.all(), tables.files, paths, reading)
        for source, stored in chosen:
            if stored.number:
                source.history = History(memory=tables.memory(stored))
    return [source for source, _ in chosen]


def preview(
    folder: Path, paths: Sequence[str | os.PathLike[str]], reading: ReaderArguments
) -> Preview:
    found = Preview()
    for source in _sources(folder, paths, reading):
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
