"""The job behind `index`: bring sources' documents up to date, in one commit."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from searchlab.analysis.languages import choose_analyzer
from searchlab.errors import SearchlabError, UnknownIdError, UsageError
from searchlab.ingest.reader_options import ReaderArguments, ReaderOptions
from searchlab.ingest.word_lists import read_word_list
from searchlab.jobs.refresh_source import Input, Refresh
from searchlab.progress import Progress
from searchlab.store.catalog import has_catalog, has_committed
from searchlab.store.sources import (
    STREAM,
    Source,
    count_documents,
    forget_source,
    list_files,
    list_sources,
    read_again,
    save_source,
    source_label,
    source_path,
)
from searchlab.store.writer import CatalogWriter, Changes, writing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UpdateOptions:
    """None keeps what the index had."""

    language: str | None
    stemmer: str | None
    stopwords: str | os.PathLike[str] | None
    prune: bool
    restore: Sequence[str]
    reading: ReaderArguments


def update(
    folder: Path, inputs: Sequence[Input], options: UpdateOptions, progress: Progress
) -> Changes:
    """With no inputs, every file and folder that the index was given before."""
    stop_text = None
    if options.stopwords is not None:
        stop_text = "" if options.stopwords == "none" else read_word_list(Path(options.stopwords))
    has_lost_catalog = has_committed(folder) and not has_catalog(folder)
    outdated_files: set[int] = set()
    try:
        with writing(folder, create=bool(inputs)) as writer:
            segments, outdated_files = writer.segments, writer.outdated_files
            segments.use_analyzer(
                choose_analyzer(segments.analyzer, options.language, options.stemmer, stop_text)
            )
            _restore(writer, options.restore)
            read_sources(
                writer,
                inputs,
                options.reading,
                options.prune,
                lambda done: progress("Indexing", done, None),
            )
    except SearchlabError as error:
        if dropped := _drop_outdated(folder, outdated_files):
            error.add_note(f"Old text of changed files is no longer found: {dropped:,} dropped.")
        raise
    if has_lost_catalog:
        log.warning("The index had lost its catalogue, and now holds only these sources.")
    return writer.changes


def _restore(writer: CatalogWriter, ids: Sequence[str]) -> None:
    for key in dict.fromkeys(ids):
        if key not in writer.deletions:
            raise UnknownIdError(f"No deleted document has the id {key!r}.")
        read_again(writer.connection, writer.deletions[key].file)
        writer.restore(key)


def _drop_outdated(folder: Path, files: set[int]) -> int:
    if not files:
        return 0
    with writing(folder) as writer:
        for file in files:
            writer.remove(writer.unmet(file))
            read_again(writer.connection, file)
    return writer.changes.removed


def read_sources(
    writer: CatalogWriter,
    inputs: Sequence[Input],
    reading: ReaderArguments,
    prune: bool,
    on_documents: Callable[[int], None],
) -> None:
    connection, counter = writer.connection, count(1)

    def on_document() -> None:
        if (done := next(counter)) < 256 or done % 256 == 0:
            on_documents(done)

    known = list_sources(connection)
    refreshes = []
    for given, source in choose_sources(known, inputs, reading):
        if inputs and source not in known:  # Other options may give other documents.
            source = save_source(connection, source)
            for file in list_files(connection, source).values():
                read_again(connection, file.number)
        refreshes.append(Refresh(writer, source, given, on_document))
        refreshes[-1].survey()
    for refresh in refreshes:
        refresh.read()
    for refresh in refreshes:
        refresh.drop(prune)
    for source in list_sources(connection):
        if not os.path.lexists(source.path) and not count_documents(connection, source):
            forget_source(connection, source)  # It was renamed, and has left nothing.


def choose_sources(
    known: Sequence[Source], inputs: Sequence[Input], reading: ReaderArguments
) -> Iterator[tuple[Input, Source]]:
    """Each input, and its source with the options that now apply. A new one has the number 0."""
    remembered = {source.path: source for source in known if source.path != STREAM}
    options = ReaderOptions().updated(reading)
    if not inputs and any(
        value is not None for name, value in reading.items() if name != "skip_bad"
    ):
        raise UsageError("Options for reading belong to a source; name it.")
    chosen: set[str] = set()
    for given in inputs or list(remembered):
        if isinstance(given, Mapping):
            raise UsageError("A source is a path or several documents; put a single one in a list.")
        if not isinstance(given, str | os.PathLike) or (path := source_path(given)) == STREAM:
            yield given, Source(0, STREAM, "", options)
        elif path not in chosen:
            chosen.add(path)
            label = source_label(given)
            source = remembered.get(path)
            # Two folders of one name give the same ids, unless the new one has a prefix.
            if source is None and Path(path).is_dir() and not options.id_prefix:
                source = _moved(remembered, label)
            source = source._replace(path=path) if source else Source(0, path, label, options)
            yield given, source._replace(options=source.options.updated(reading))


def _moved(remembered: dict[str, Source], label: str) -> Source | None:
    """The one source of this name that is no longer where it was."""
    gone = [
        path for path, own in remembered.items() if own.label == label and not os.path.lexists(path)
    ]
    return remembered.pop(gone[0]) if len(gone) == 1 else None
