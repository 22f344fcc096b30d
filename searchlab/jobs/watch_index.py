"""The job behind `--watch`: update an index whenever the files of its sources change."""

import logging
import os
import shlex
import time
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import astuple, replace
from importlib.util import find_spec
from threading import Event

from searchlab.cancellation import CancelledWorkError
from searchlab.errors import (
    BusyError,
    InputError,
    SearchlabError,
    UnreadableError,
    UsageError,
    install_hint,
)
from searchlab.ingest.sources import STREAM
from searchlab.ingest.sources.source import Input, Source
from searchlab.ingest.sources.source_kinds import locate_source
from searchlab.ingest.watch.listing import Changed, Listing, is_local, list_source
from searchlab.jobs.background_embedder import BackgroundEmbedder
from searchlab.jobs.choose_sources import choose_sources
from searchlab.jobs.refresh_source import TooManyGoneError
from searchlab.jobs.update_index import UpdateOptions, update
from searchlab.jobs.watched_source import WatchedSource
from searchlab.messages import described, plural
from searchlab.progress import Progress
from searchlab.store.catalog import has_catalog, noted_count
from searchlab.store.document_writer import Changes
from searchlab.store.folder_reader import FolderReader
from searchlab.store.location import index_name
from searchlab.store.source_tables import SourceFile, StoredSource
from searchlab.store.transaction import is_index, sole_writer

log = logging.getLogger(__name__)

Batch = dict[WatchedSource, Changed]  # the files of one update

_LOCK_SECONDS = 1.0
_VECTOR_SECONDS = 2.0  # An update is reported when its vectors are in, or else after this long.


class Watch:
    """Making one refuses what cannot be watched, and changes nothing."""

    def __init__(
        self,
        reader: FolderReader,
        inputs: Sequence[Input],
        options: UpdateOptions,
        stop: Event | None,
        progress: Progress,
    ) -> None:
        if not find_spec("watchfiles"):
            raise SearchlabError(f"Watching files needs {install_hint('watch')}.")
        self._reader, self._folder = reader, reader.folder
        self._inputs, self._options = inputs, options
        self._stop, self._progress = stop or Event(), progress
        self._sources: dict[str, WatchedSource] = {}  # by their paths
        self._commits: int | None = None  # the index's count, when its sources were last read
        self._is_waiting = False
        self._is_unreadable = False
        if not inputs:
            reader.require_index()
        if self._folder.exists() and not os.access(self._folder, os.W_OK):
            raise SearchlabError(
                f"The index at {self._folder} is read-only, so it cannot be updated."
            )
        given = inputs or [stored.path for stored in self._stored_sources()]
        self._named = {locate_source(one)[1] for one in inputs}
        if not any(is_local(locate_source(one)[0]) for one in given):
            raise UsageError("There is nothing to watch, since no source is a file or a folder.")

    def run(self) -> Generator[Changes, None, None]:
        from searchlab.ingest.watch.monitor import Monitor  # It imports watchfiles.

        embedder = BackgroundEmbedder(self._reader, self._progress)
        monitor = Monitor(self._on_change)
        with closing(embedder), closing(monitor), suppress(CancelledWorkError):
            changes = self._first_update()
            embedder.start()
            embedder.wake(has_new_documents=True)
            monitor.look_everywhere(self._listings())
            unreported = deque([(changes, time.monotonic())])
            while not self._stop.is_set():
                while unreported and (
                    embedder.has_caught_up or time.monotonic() > unreported[0][1] + _VECTOR_SECONDS
                ):
                    yield unreported.popleft()[0]
                monitor.look(self._listings())
                if self._follow_index():
                    embedder.wake()
                changes = self._update_settled()
                embedder.give_way(any(source.has_backlog for source in self._sources.values()))
                if changes.added or changes.updated:
                    embedder.wake(has_new_documents=True)
                if changes.added or changes.updated or changes.removed or changes.skipped:
                    unreported.append((changes, time.monotonic()))
            yield from (changes for changes, _ in unreported)

    def _first_update(self) -> Changes:
        """The files are listed before they are read, so that a change in between is seen later.

        Named sources are updated as by `update`, which fails if one cannot be read.
        """
        inputs, options = self._inputs, self._options
        known = self._stored_sources() if has_catalog(self._folder) else []
        if inputs:
            for source, _ in choose_sources(known, self._stored_files, inputs, options.reading):
                if is_local(type(source)):
                    self._sources[source.location] = WatchedSource(list_source(source, is_index))
        self._wait_for_lock()
        first = replace(options, scopes=None if inputs else {}, lock_seconds=-1)
        changes = self._update_named(first)
        for stored in self._stored_sources():
            is_wanted = stored.path != STREAM and (not inputs or stored.path in self._named)
            if is_wanted and not is_local(locate_source(stored.path)[0]):
                log.info("%s is not watched; `searchlab index` refreshes it.", stored.path)
            if watched := self._sources.get(stored.path):  # These came later, and may have gone.
                watched.add_unknown(self._stored_files(stored).keys() - watched.listing.files)
        self._follow_index()
        return _total(changes, self._update_settled())

    def _update_named(self, options: UpdateOptions) -> Changes:
        """A checkout while nothing watched needs no `prune`, just as a later one needs none."""
        try:
            return update(self._folder, self._inputs, options, self._report)
        except TooManyGoneError as error:
            gone: Changed = dict.fromkeys(error.files)
            batch = {
                source: gone
                for source in self._sources.values()
                if source.is_folder and source.gone_on_purpose(gone) == gone.keys()
            }
            if not (batch and (dropped := self._update(batch, prune=True)).removed):
                raise
        return _total(dropped, self._update_named(options))

    def _wait_for_lock(self) -> None:
        while has_catalog(self._folder):
            try:
                with sole_writer(self._folder, _LOCK_SECONDS):
                    return
            except BusyError:
                self._note_waiting()
                self._report("Indexing", 0, None)

    def _note_waiting(self) -> None:
        if not self._is_waiting:
            log.info("Another process is writing to the index; the changes wait for it.")
        self._is_waiting = True

    def _follow_index(self) -> bool:
        """Any commit may have added a source, deleted one or changed its options."""
        is_same_commit = self._commits == (commits := noted_count(self._folder))
        is_known = is_same_commit and not self._is_unreadable
        if is_known and not any(map(_has_changed_kind, self._sources.values())):
            return False
        try:
            rows = self._stored_sources()
            self._sources = {
                stored.path: watched
                for stored in rows
                if (not self._inputs or stored.path in self._named)
                and (watched := self._watched(stored))
            }
        except (SearchlabError, OSError) as error:  # It may be about to be built anew, or repaired.
            if not self._is_unreadable:
                log.warning("Changes wait until the index can be read. %s", error)
            self._is_unreadable, self._sources = True, {}
            return False
        self._commits, self._is_unreadable = commits, False
        return True

    def _watched(self, stored: StoredSource) -> WatchedSource | None:
        old = self._sources.get(stored.path)
        if old and old.listing.source.options == stored.options and not _has_changed_kind(old):
            return old
        kind, _ = locate_source(stored.path, stored.options)
        if not is_local(kind):
            return None
        source = kind(stored.path, stored.path, stored.label, stored.options)
        watched = WatchedSource(list_source(source, is_index))
        watched.add_unknown([*watched.listing.files, *self._stored_files(stored)])
        return watched

    def _on_change(self, listing: Listing, changed: Changed) -> None:
        watched = self._sources.get(listing.source.location)
        if watched and watched.listing is listing:
            watched.add(changed)

    def _update_settled(self) -> Changes:
        """Sources are updated together, so that a document can move from one to another."""
        batch = {source: files for source in self._sources.values() if (files := source.take())}
        if len(batch) > 1:
            with suppress(SearchlabError):  # One by one, the cause will show.
                return self._update(batch)
        return _total(*(self._update_source(source, files) for source, files in batch.items()))

    def _update_source(self, source: WatchedSource, files: Changed) -> Changes:
        """The files that make it fail are held back, and it is tried again without them."""
        prune = False
        while files:
            try:
                return self._update({source: files}, prune)
            except BusyError:
                self._note_waiting()
                source.put_back(files)
                break
            except TooManyGoneError as error:
                lacking = {name: files[name] for name in error.files if name in files} or files
                meant = source.gone_on_purpose(lacking) if source.is_folder else set()
                culprits, prune = lacking.keys() - meant, bool(meant)
                warning = self._how_to_prune(source, error.documents)
            except SearchlabError as error:
                culprits = _named_in(error, source.listing.source, files) or set(files)
                warning = f"{described(error)} It will be tried again."
            if not source.is_folder:
                culprits = set(files)
            source.hold({name: files[name] for name in culprits}, warning)
            files = {name: old for name, old in files.items() if name not in culprits}
        return Changes()

    def _update(self, batch: Batch, prune: bool = False) -> Changes:
        given = self._options
        options = UpdateOptions(
            language=None,
            stemmer=None,
            stopwords=None,
            prune=prune or given.prune,
            restore=(),
            reading={"skip_bad": given.reading.get("skip_bad")},
            scopes={source.path: source.scope(files) for source, files in batch.items()},
            lock_seconds=_LOCK_SECONDS,
        )
        self._report("Indexing", 0, None)
        changes = update(self._folder, (), options, self._report)
        self._is_waiting = False
        for source in batch:
            source.succeed()
        return changes

    def _how_to_prune(self, source: WatchedSource, documents: int) -> str:
        command = shlex.join(["searchlab", "index", index_name(self._folder), source.path])
        return (
            f"Over half of {source.path} has gone, so {plural(documents, 'document')} of it "
            f"will be kept; if it is whole, run `{command} --prune`."
        )

    def _report(self, activity: str, done: float, total: int | None) -> None:
        if self._stop.is_set():
            raise CancelledWorkError
        self._progress(activity, done, total)

    def _listings(self) -> list[Listing]:
        return [source.listing for source in self._sources.values()]

    def _stored_sources(self) -> list[StoredSource]:
        return self._reader.read(lambda snapshot: snapshot.sources.all())

    def _stored_files(self, stored: StoredSource) -> Mapping[str, SourceFile]:
        return self._reader.read(lambda snapshot: snapshot.sources.files(stored))


def _has_changed_kind(watched: WatchedSource) -> bool:
    """As when a folder that was missing at the start appears."""
    source = watched.listing.source
    if not watched.pending or watched.listing.is_missing:
        return False
    return locate_source(source.location, source.options)[0] is not type(source)


def _named_in(error: SearchlabError, source: Source, files: Changed) -> set[str]:
    if not isinstance(error, InputError | UnreadableError):
        return set()
    return {name for name in files if str(source.local_path(name)) == str(error.args[0])}


def _total(*changes: Changes) -> Changes:
    return Changes(*map(sum, zip(*map(astuple, changes), strict=True)))
