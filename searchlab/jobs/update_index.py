"""The job behind `index`: bring sources' documents up to date, in one commit."""

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.languages import choose_analyzer
from searchlab.errors import SearchlabError, UnknownIdError
from searchlab.ingest.input_file import open_input
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.ingest.sources.source import Input, Source
from searchlab.ingest.sources.source_kinds import source_exists, source_identity
from searchlab.jobs.choose_sources import choose_sources, index_among
from searchlab.jobs.crawl_ahead import crawled_ahead
from searchlab.jobs.open_store import open_store
from searchlab.jobs.refresh_source import Refresh, Scope
from searchlab.progress import Progress, silent
from searchlab.store.catalog import has_catalog, has_committed
from searchlab.store.document_writer import Changes, DocumentWriter
from searchlab.store.index_store import IndexStore, IndexWriter
from searchlab.store.location import cluster_address
from searchlab.store.transaction import LOCK_SECONDS

log = logging.getLogger(__name__)

# As in Lucene's and Snowball's lists of stop words. The # of C# starts no comment.
_COMMENT = re.compile(r"(^|\s)#.*|\|.*")


@dataclass(frozen=True)
class UpdateOptions:
    """None keeps what the index had."""

    language: str | None
    stemmer: str | None
    stopwords: str | os.PathLike[str] | None
    prune: bool
    restore: Sequence[str]
    reading: ReaderArguments
    shards: int | None = None
    replicas: int | None = None
    # With no inputs, the only sources to refresh: by their paths, each in part or else whole.
    scopes: Mapping[str, Scope | None] | None = None
    lock_seconds: float = LOCK_SECONDS


def update(
    folder: Path, inputs: Sequence[Input], options: UpdateOptions, progress: Progress
) -> Changes:
    """With no inputs, every file and folder that the index was given before."""
    store = open_store(folder, options.reading, options.shards, options.replicas, progress)
    stop_text = None
    if options.stopwords is not None:
        stop_text = "" if options.stopwords == "none" else _read_word_list(Path(options.stopwords))
    if cluster_address(folder) and (local := index_among(inputs, options.reading)):
        from searchlab.jobs.copy_index import copy_index

        prepare = partial(_prepare, options, stop_text)
        return copy_index(local, store, prepare, options.prune, progress)
    with crawled_ahead(store, inputs, options.scopes, options.reading, progress) as sites:
        return _commit(store, inputs, options, stop_text, sites, progress)


def _commit(
    store: IndexStore,
    inputs: Sequence[Input],
    options: UpdateOptions,
    stop_text: str | None,
    sites: Mapping[str, Source],
    progress: Progress,
) -> Changes:
    folder = store.folder
    seconds = -1 if sites else options.lock_seconds  # A finished crawl is worth any wait.
    has_lost_catalog = has_committed(folder) and not has_catalog(folder)
    outdated_files: set[int] = set()

    def on_documents(done: int) -> None:
        progress("Indexing", done, None)

    try:
        with store.writer(create=bool(inputs), seconds=seconds) as writer:
            outdated_files = writer.outdated_files
            _prepare(options, stop_text, writer, writer.analyzer)
            sources = read_sources(
                writer,
                inputs,
                options.reading,
                options.prune,
                on_documents,
                options.scopes,
                folder,
                progress,
                sites,
            )
            unread = writer.sources.lacking_sections() if inputs else []
    except SearchlabError as error:
        if dropped := _drop_outdated(store, outdated_files):
            error.add_note(f"Old text of changed files is no longer found: {dropped:,} dropped.")
        raise
    for source in sources:
        source.discard_work()
    if paths := [stored.path for stored in unread if source_exists(stored.path)]:
        log.info("The files of %s get their sections when they are next indexed.", ", ".join(paths))
    if has_lost_catalog:
        log.warning("The index had lost its catalogue, and now holds only these sources.")
    return writer.changes


def _read_word_list(path: Path) -> str:
    with open_input(path) as file:
        return " ".join(_COMMENT.sub("", line) for _, line in file.filled_lines())


def _prepare(
    options: UpdateOptions, stop_text: str | None, writer: IndexWriter, analyzer: Analyzer
) -> None:
    """Follow the options for the language, which amend `analyzer`, and those for deleted ids."""
    writer.use_analyzer(choose_analyzer(analyzer, options.language, options.stemmer, stop_text))
    for key in dict.fromkeys(options.restore):
        if key not in writer.deletions:
            raise UnknownIdError(f"No deleted document has the id {key!r}.")
        writer.sources.read_again(writer.deletions[key].file)
        writer.restore(key)


def _drop_outdated(store: IndexStore, files: set[int]) -> int:
    if not files:
        return 0
    with store.writer() as writer:
        for file in files:
            writer.remove(writer.unmet(file))
            writer.sources.read_again(file)
    return writer.changes.removed


def read_sources(
    writer: DocumentWriter,
    inputs: Sequence[Input],
    reading: ReaderArguments,
    prune: bool,
    on_documents: Callable[[int], None],
    scopes: Mapping[str, Scope | None] | None = None,
    folder: Path | None = None,
    progress: Progress = silent,
    fetched: Mapping[str, Source] = {},
) -> list[Source]:
    """They may keep work in `folder`, which the caller has them discard after its commit."""
    sources, done = writer.sources, 0

    def count(more: int) -> None:
        nonlocal done
        on_documents(done := done + more)

    known = [stored for stored in sources.all() if scopes is None or stored.path in scopes]
    refreshes = []
    as_read = {(source_identity(stored.path), stored.options) for stored in known}
    chosen = [
        (fetched.get(source.location, source), stored)
        for source, stored in choose_sources(known, sources.files, inputs, reading)
    ]
    for source, stored in chosen:
        if inputs:
            stored = sources.save(stored)
        # Other options may give other documents.
        if inputs and (source.identity(stored.path), stored.options) not in as_read:
            for file in sources.files(stored).values():
                sources.read_again(file.number)
        scope = scopes[stored.path] if scopes else None
        refreshes.append(Refresh(writer, source, stored, count, scope))
        refreshes[-1].survey(folder, progress)
    if len(sources.all()) > 1:
        claims: dict[str, Refresh] = {}
        for refresh in refreshes:
            refresh.claim_ids(claims)
    for refresh in refreshes:
        refresh.read()
    for refresh in refreshes:
        refresh.drop(prune)
    for stored in sources.all() if scopes is None else ():
        if not source_exists(stored.path) and not sources.count_documents(stored):
            sources.forget(stored)  # It was renamed, and has left nothing.
    return [source for source, _ in chosen]
