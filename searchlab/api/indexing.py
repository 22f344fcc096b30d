"""The job behind `index`: bring sources' documents up to date, in one commit."""

import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from searchlab.analysis.languages import choose_analyzer
from searchlab.api.progress import Progress
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.documents import Document, to_documents
from searchlab.ingest.jsonl import read_objects
from searchlab.ingest.word_lists import read_word_list
from searchlab.store.catalog import SOURCE_FAILED
from searchlab.store.sources import (
    STREAM,
    ReaderOptions,
    Source,
    count_documents,
    forget_source,
    list_sources,
    save_source,
    source_path,
)
from searchlab.store.writer import Changes, Writer, writing

log = logging.getLogger(__name__)

Input = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

# A file this fresh could change again without its times changing.
_SETTLING_SECONDS = 2


@dataclass(frozen=True)
class UpdateOptions:
    """None keeps what the index or the source had."""

    language: str | None
    stemmer: str | None
    stopwords: str | os.PathLike[str] | None
    encoding: str | None
    id_prefix: str | None
    prune: bool


class _Reading(NamedTuple):
    input: Input
    source: Source
    documents_before: int


def update(
    folder: Path, inputs: Sequence[Input], options: UpdateOptions, progress: Progress
) -> Changes:
    """With no inputs, every file that the index was given before."""
    stop_text = None
    if options.stopwords is not None:
        stop_text = "" if options.stopwords == "none" else read_word_list(Path(options.stopwords))
    with writing(folder, create=bool(inputs)) as writer:
        segments = writer.segments
        segments.use_analyzer(
            choose_analyzer(segments.analyzer, options.language, options.stemmer, stop_text)
        )
        readings = list(_plan(writer, inputs, options))
        files = [reading for reading in readings if reading.source.path != STREAM]
        reread = {reading.source.number for reading in files}
        for reading in readings:
            writer.put(reading.source, _read(reading, writer.changes, progress), reread)
        for reading in files:
            _drop_what_has_gone(writer, reading, options.prune)
        for source in list_sources(writer.connection):
            if not os.path.lexists(source.path) and not count_documents(writer.connection, source):
                forget_source(writer.connection, source)  # It was renamed, and has left nothing.
    return writer.changes


def _plan(writer: Writer, inputs: Sequence[Input], options: UpdateOptions) -> Iterator[_Reading]:
    """The inputs that have to be read. The others' documents are counted as unchanged."""
    known = {source.path: source for source in list_sources(writer.connection)}
    if not inputs and (options.encoding or options.id_prefix is not None):
        raise UsageError("--encoding and --id-prefix belong to a source; name it.")
    planned = set()
    for given in inputs or [path for path in known if path != STREAM]:
        if isinstance(given, Mapping):
            raise UsageError("A source is a path or several documents; put a single one in a list.")
        path = source_path(given) if isinstance(given, str | os.PathLike) else STREAM
        if path != STREAM and path in planned:
            continue
        planned.add(path)
        old = known.get(path) if path != STREAM else None
        before = old.options if old else ReaderOptions()
        reader = ReaderOptions(
            options.encoding or before.encoding,
            before.id_prefix if options.id_prefix is None else options.id_prefix,
        )
        source = save_source(writer.connection, path, reader, _stamp(path))
        count = count_documents(writer.connection, source)
        if source.stamp and source == old:
            writer.changes.unchanged += count
        else:
            yield _Reading(given, source, count)


def _stamp(path: str) -> str | None:
    if path == STREAM or not os.access(path, os.R_OK):
        return None
    state = Path(path).stat()
    is_settled = time.time() - state.st_mtime > _SETTLING_SECONDS
    return f"{state.st_size} {state.st_mtime_ns} {state.st_ctime_ns}" if is_settled else None


def _read(reading: _Reading, changes: Changes, progress: Progress) -> Iterator[Document]:
    given, options = reading.input, reading.source.options
    records: Iterable[tuple[int, Mapping[str, Any]]]
    if isinstance(given, str | os.PathLike):
        name = "/dev/stdin" if given == STREAM else os.fspath(given)
        records = read_objects(Path(name), options.encoding)
    else:
        name, records = "The documents given", _numbered(given)
    count = 0
    for count, document in enumerate(to_documents(records, name, options.id_prefix), 1):
        if count % 1024 == 0:
            progress("Indexing", changes.added + changes.updated + changes.unchanged, None)
        yield document
    if not count and isinstance(given, str | os.PathLike):
        log.warning("%s holds no documents.", name)


def _numbered(records: Iterable[Mapping[str, Any]]) -> Iterator[tuple[int, Mapping[str, Any]]]:
    try:
        yield from enumerate(records, 1)
    except Exception as error:
        error.add_note(SOURCE_FAILED)
        raise


def _drop_what_has_gone(writer: Writer, reading: _Reading, prune: bool) -> None:
    gone = writer.unmet(reading.source)
    if 2 * len(gone) > reading.documents_before and not prune:
        raise SearchlabError(
            f"{len(gone):,} of the {reading.documents_before:,} documents of {reading.source} "
            "have gone, so nothing was changed; if the file is whole, add --prune to drop them."
        )
    writer.remove(gone)
