"""Bring one source up to date: see which of its files changed, read those, drop what has gone."""

import errno
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path

from searchlab.errors import InputError, SearchlabError, UnreadableError
from searchlab.ingest.documents import DocumentBatch, Skipped, SourceDocument
from searchlab.ingest.file_documents import Contents
from searchlab.ingest.file_state import Inspection
from searchlab.ingest.formats import FORMATS
from searchlab.ingest.input_file import NotTextError
from searchlab.ingest.sources import file_key
from searchlab.ingest.sources.source import History, Request, Source
from searchlab.ingest.sources.source_kinds import source_exists
from searchlab.messages import described, plural
from searchlab.progress import Progress
from searchlab.store.document_writer import DocumentWriter, Omission, id_clash
from searchlab.store.source_tables import SourceFile, StoredSource
from searchlab.store.transaction import is_index

log = logging.getLogger(__name__)
_NAMED = 20  # The warnings about one source name no more than this of each kind.

# The only files of a collection to look at, and whether each is expected to exist. If such a one
# is missing, an editor is replacing it, and it keeps its documents.
Scope = Mapping[str, bool]


class TooManyGoneError(SearchlabError):
    """Over half of a source's documents have gone."""

    files: Sequence[str] = ()  # that gave them
    documents = 0


class Refresh:
    """An update calls `survey` on all its sources, then `read` on all, and then `drop`.

    A document can thus move from one file or source to another. The store calls each entry of a
    source a file.
    """

    def __init__(
        self,
        writer: DocumentWriter,
        source: Source,
        stored: StoredSource,
        on_documents: Callable[[int], None],
        scope: Scope | None = None,
    ) -> None:
        """`on_documents` hears how many more have been read."""
        self._writer = writer
        self._tables = writer.sources
        self._source = source
        self._name = source.shown("")
        self._stored = stored
        self._on_documents = on_documents
        self._documents_before = self._tables.count_documents(stored)
        self._unread: list[tuple[SourceFile, Inspection | None]] = []
        self._gone: list[int] = []  # files
        self._read_to_the_end: set[int] = set()  # files
        self._outdated_files: set[int] = set()  # that have changed, and cannot be read
        self._withdrawn: set[int] = set()  # files
        self._superseded: set[int] = set()  # files, which were read as another kind of source
        self._outdated_documents: set[int] = set()  # whose record has gone bad
        self._bad_records = 0
        self._other_kinds: dict[str, list[str]] = defaultdict(list)  # of files, by the cause
        self._links_out: list[str] = []
        self._scope = scope
        self._has_kept = scope is not None

    def survey(self, folder: Path | None, progress: Progress) -> None:
        """The source may keep unfinished work in `folder`."""
        source, stored, scope = self._source, self._stored, self._scope
        tables = self._tables
        unseen = tables.files(stored) if scope is None else tables.named_files(stored, scope)
        for name, file in unseen.items():
            if self._source.is_superseded(name, file.is_whole):
                self._superseded.add(file.number)
                unseen[name] = file._replace(is_current=False)
        states = {name: file.state if file.is_current else None for name, file in unseen.items()}
        source.history = History(states, tables.memory(stored), folder, progress)
        entries = (
            source.entries(is_index) if scope is None else source.named_entries(scope, is_index)
        )
        for entry in entries:
            name = entry.name
            if entry.error:
                self._skip_file(entry.error)
                for within in source.covered_by(name, unseen):
                    self._admit(unseen.pop(within))
            elif entry.is_unvisited:
                self._writer.keep(unseen.pop(name))
            elif entry.is_link_out:
                self._links_out.append(self._source.shown(name))
            elif entry.is_withdrawn and name in unseen:
                self._withdrawn.add(unseen[name].number)
            elif (
                scope and not scope.get(name, True) and source.exists(str(source.local_path(name)))
            ):
                continue  # It has only just come back, and the watch will see if it stays.
            elif not entry.left_out and not self._is_switched_off(unseen.get(name)):
                self._survey_file(unseen.pop(name, SourceFile(0, self._stored.number, name)))
        self._gone = [file.number for name, file in unseen.items() if not (scope and scope[name])]
        self._writer.open_files.update(self._gone)
        self._writer.gone_files.update(self._gone)
        self._tables.save_memory(self._stored, self._source.memory())

    def claim_ids(self, claims: dict[str, "Refresh"]) -> None:
        """Refuse, before anything is read, a new file whose id another source gives too."""
        source = self._source
        names = {
            source.options.id_prefix + file_key(source.label, file.name): file.name
            for file, _ in self._unread
            if source.label and not file.number
        }
        owners = {key: claims[key]._stored for key in names.keys() & claims.keys()}
        for key, (_, file) in self._writer.locate(list(names)).items():
            owner, _ = self._tables.find_file(file)
            # Whether a file may take over from one that has changed or gone shows as it is read.
            if file not in self._writer.open_files and source_exists(owner.path):
                owners[key] = owner
        for key, owner in sorted(owners.items()):
            if owner.number != self._stored.number and self._is_one_document(names[key]):
                raise InputError(source.shown(names[key]), 1, id_clash(key, owner, self._stored))
        claims |= dict.fromkeys(names, self)

    def _is_one_document(self, name: str) -> bool:
        with suppress(UnreadableError):
            return not FORMATS[self._source.preview(name)[0]].has_records
        return False

    def read(self) -> None:
        requests = [Request(file.name, seen, file.format) for file, seen in self._unread]
        with closing(self._source.read_each(requests)) as readings:
            for (file, inspection), reading in zip(self._unread, readings, strict=True):
                is_appended = bool(inspection and inspection.appended_at)
                try:
                    self._read_file(file, reading, is_appended)
                except UnreadableError as error:
                    is_missing = error.args[1] == os.strerror(errno.ENOENT)
                    if is_missing and self._scope and self._scope.get(file.name):
                        continue
                    if file.number:
                        self._give_up(file, is_appended)
                    self._skip_file(error, was_indexed=bool(file.number))
        if not self._has_kept:  # A field may be missing from the few records that changed.
            self._source.reader.maker.check_named_fields(self._name)
        for cause, paths in self._other_kinds.items():
            log.warning("Skipped %s (%s): %s.", plural(len(paths), "file"), cause, _some(paths))
        if self._links_out:
            log.warning("Links out of the folder are not followed: %s.", _some(self._links_out))
        if self._bad_records > _NAMED:
            log.warning("%s: %d bad records were skipped.", self._name, self._bad_records)

    def drop(self, prune: bool) -> None:
        """Changed documents always go. Many missing ones need `prune`: a disk may be unmounted."""
        outdated = self._unmet(self._outdated_files | self._withdrawn | self._superseded)
        if self._outdated_documents:
            outdated |= self._outdated_documents & self._unmet(self._read_to_the_end)
        self._writer.remove(outdated)
        if not self._source.is_repeatable:
            self._report_deleted()
            return
        gone = self._unmet([*self._gone, *self._read_to_the_end])
        size = self._documents_before
        if self._superseded:  # A few files have become many records.
            size = self._tables.count_documents(self._stored)
        if 2 * len(gone) > size and not prune:
            self._source.discard_work()  # The next update must look again.
            error = TooManyGoneError(
                f"{len(gone):,} of the {self._documents_before:,} documents of {self._stored} "
                "have gone, so nothing was changed; if it is whole, add `prune=True` to drop them."
            )
            files = self._tables.files(self._stored)
            lacking = {*self._gone, *filter(self._writer.unmet, self._read_to_the_end)}
            error.files = [name for name, file in files.items() if file.number in lacking]
            error.documents = len(gone)
            raise error
        self._writer.remove(gone)
        self._tables.forget_files(self._gone)
        if self._scope is not None:
            return
        if not self._report_deleted() and not self._tables.count_documents(self._stored):
            log.warning("%s holds no documents; `preview()` shows what is read.", self._name)

    def _unmet(self, files: Iterable[int]) -> set[int]:
        if not self._documents_before:
            return set()
        return set(self._writer.unmet(*files))

    def _report_deleted(self) -> bool:
        """Returns whether deleted documents of this source are being kept out."""
        if not self._writer.deletions or self._source.is_explicit:
            return False
        files = {file.number for file in self._tables.files(self._stored).values()}
        ids = [key for key, deletion in self._writer.deletions.items() if deletion.file in files]
        if ids:
            cure = "`update(restore=...)` lets one in again"
            log.warning("Deleted, and still left out: %s; %s.", _some(list(map(repr, ids))), cure)
        return bool(ids)

    def _give_up(self, file: SourceFile, is_appended: bool) -> None:
        """Handle a file that was indexed before, and now cannot be read."""
        self._tables.read_again(file.number)
        if not is_appended and self._source.is_outdated(file.name, file.state, file.format):
            self._outdated_files.add(file.number)
            self._writer.outdated_files.add(file.number)
        elif self._source.is_collection:
            self._admit(file)

    def _admit(self, file: SourceFile) -> None:
        if path := self._source.local_path(file.name):
            with suppress(UnreadableError):  # It has just gone, and was admitted when it was read.
                self._writer.admit(path)

    def _is_switched_off(self, file: SourceFile | None) -> bool:
        """Once the option that a format needs is off, a collection's files of it count as gone."""
        row = FORMATS.get(file.format) if file and self._source.is_collection else None
        return row is not None and not row.is_enabled(self._source.options)

    def _survey_file(self, file: SourceFile) -> None:
        if not self._source.is_repeatable:  # Saved now, since the streams of an update share it.
            self._unread.append((self._tables.save_file(file), None))
            return
        inspection = None
        if file.is_current:
            with suppress(UnreadableError):  # Reading it will say so.
                inspection = self._source.inspect(file.name, file.state, file.format)
        if inspection and (inspection.is_same or inspection.appended_at):
            self._admit(file)
            self._writer.keep(file)
            self._has_kept = True
        else:
            self._writer.open_files.add(file.number)
        if not (inspection and inspection.is_same):
            self._unread.append((file, inspection))
        elif inspection.state != file.state:
            self._tables.save_file(file._replace(state=inspection.state))

    def _read_file(
        self, file: SourceFile, reading: AbstractContextManager[Contents], is_appended: bool
    ) -> None:
        with reading as contents:
            if contents.whole:
                self._writer.follow_rename(contents.whole, contents.state.digest)
            for path in filter(None, [contents.path, *contents.sidecars]):
                self._writer.admit(path, contents.origin)
            file = file if file.number else self._tables.save_file(file)
            is_reread = bool(file.state.digest) and file.state.digest == contents.state.digest
            file = file._replace(state=contents.state)
            same = contents.whole if is_reread else None
            with self._writer.keeping_grades(same.id) if same else nullcontext():
                is_current = self._put(file, contents.batches)
        if not is_appended:
            self._read_to_the_end.add(file.number)
        if self._source.is_repeatable:
            self._tables.save_file(
                file._replace(format=contents.format, is_current=is_current, layout=contents.layout)
            )

    def _put(self, file: SourceFile, batches: Iterable[DocumentBatch | Skipped]) -> bool:
        """Returns whether the index now holds exactly what the file gave."""
        bad_before, deletions = self._bad_records, self._writer.deletions
        is_explicit = self._source.is_explicit

        def is_let_in(document: SourceDocument) -> bool:
            is_deleted = document.id in deletions
            return not (is_deleted and self._writer.keeps_out(document, file, is_explicit))

        def accepted() -> Iterator[DocumentBatch]:
            for batch in batches:
                self._on_documents(1 if isinstance(batch, Skipped) else len(batch.ids))
                if isinstance(batch, Skipped):
                    self._reject(*batch)
                    old = self._writer.locate([] if batch.id is None else [batch.id])
                    self._outdated_documents.update(number for number, _ in old.values())
                elif not deletions or deletions.keys().isdisjoint(batch.ids):
                    yield batch
                elif kept := list(filter(is_let_in, batch.documents())):
                    yield DocumentBatch.of(kept)

        owns_all = self._writer.put(file, accepted(), self._reject)
        return owns_all and self._bad_records == bad_before

    def _reject(self, error: InputError, key: str | None) -> None:
        if not self._source.options.skip_bad:
            raise error
        file, place, cause = error.args
        self._writer.skip(Omission(str(file), place, key, cause))
        self._bad_records += 1
        if self._bad_records <= _NAMED:
            log.warning("Skipped %s", described(error))

    def _skip_file(self, error: UnreadableError, was_indexed: bool = False) -> None:
        source, (path, cause) = self._source, error.args
        if source.is_collection:
            self._writer.skip(Omission(str(path), None, None, cause))
            if isinstance(error, NotTextError) and not was_indexed:
                self._other_kinds[cause].append(str(path))
            else:
                log.warning("Skipped %s", described(error).removeprefix("Cannot read "))
        elif self._documents_before and source.is_repeatable and not source.exists(source.location):
            cure = "if it has gone for good, drop it with `delete(sources=...)`"
            raise UnreadableError(path, f"{cause}; {cure}")
        else:
            raise error


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + f" and {rest:,} more" * (rest > 0)
