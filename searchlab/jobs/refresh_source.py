"""Bring one source up to date: see which of its files changed, read those, drop what has gone."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from searchlab.errors import InputError, SearchlabError, UnreadableError
from searchlab.ingest.documents import Skipped, SourceDocument
from searchlab.ingest.fields import Record
from searchlab.ingest.file_documents import SourceReader
from searchlab.ingest.file_state import FileState, Inspection, has_changed, inspect
from searchlab.ingest.folders import LINK_OUT, Entry, walk
from searchlab.ingest.format_choice import RECORD_READERS
from searchlab.ingest.input_file import open_input
from searchlab.ingest.pictures import PICTURE
from searchlab.jobs.skip_report import SkipReport
from searchlab.store.catalog import SOURCE_FAILED
from searchlab.store.sources import (
    STREAM,
    Source,
    SourceFile,
    count_documents,
    forget_files,
    list_files,
    read_again,
    save_file,
)
from searchlab.store.transaction import is_index
from searchlab.store.writer import CatalogWriter, Omission

log = logging.getLogger(__name__)

Input = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_STDIN = Path("/dev/stdin")
# These are written bit by bit, so one that is a source of its own and breaks off may yet be whole.
_EXPORTS = RECORD_READERS.keys() - {"xlsx"}


class Refresh:
    """Every source of an update is surveyed before any is read, and read before any drops."""

    def __init__(
        self, writer: CatalogWriter, source: Source, given: Input, on_document: Callable[[], None]
    ) -> None:
        self._writer = writer
        self._source = source
        self._given = given
        self._on_document = on_document
        self._is_folder = source.path != STREAM and Path(source.path).is_dir()
        self._reader = SourceReader(source.options, self._is_folder)
        self._documents_before = count_documents(writer.connection, source)
        self._unread: list[tuple[SourceFile, Inspection | None]] = []
        self._gone: list[int] = []  # files
        self._read_to_the_end: set[int] = set()  # files
        self._outdated_files: set[int] = set()  # that have changed, and cannot be read
        self._outdated_documents: set[int] = set()  # whose record has gone bad
        self._skipped = SkipReport(self._shown(""))
        self._has_kept = False

    def survey(self) -> None:
        entries: Iterable[Entry] = [Entry("")]
        if self._is_folder:
            entries = walk(Path(self._source.path), self._source.options, is_index)
        unseen = list_files(self._writer.connection, self._source)
        for name, left_out, error in entries:
            if error:
                self._skip_file(error)
                for within in [other for other in unseen if _is_within(other, name)]:
                    self._writer.admit(self._path(unseen.pop(within)))
            elif left_out == LINK_OUT:
                self._skipped.link(self._shown(name))
            elif not left_out and not self._is_unwanted(unseen.get(name)):
                self._survey_file(unseen.pop(name, SourceFile(0, self._source.number, name)))
        if self._source.path == STREAM:  # Several streams of one update share it.
            self._unread = [(save_file(self._writer.connection, self._unread[0][0]), None)]
        self._gone = [file.number for file in unseen.values()]
        self._writer.open_files.update(self._gone)

    def read(self) -> None:
        if not isinstance(self._given, str | os.PathLike):
            file, _ = self._unread.pop()
            records = _numbered(self._given)
            self._read_to_the_end.add(file.number)
            self._put(file, self._reader.maker.documents(records, "The documents given"))
        for file, inspection in self._unread:
            try:
                self._read_file(file, inspection)
            except UnreadableError as error:
                if file.number:
                    self._give_up(file, is_appended=bool(inspection and inspection.appended_at))
                self._skip_file(error, was_indexed=bool(file.number))
        if not self._has_kept:  # A field may be missing from the few records that changed.
            self._reader.maker.check_named_fields(self._shown(""))
        self._skipped.conclude()

    def drop(self, prune: bool) -> None:
        """What is known to have changed goes in any case. What is absent may be only unmounted."""
        outdated = self._unmet(self._outdated_files)
        if self._outdated_documents:
            outdated |= self._outdated_documents & self._unmet(self._read_to_the_end)
        self._writer.remove(outdated)
        if self._source.path == STREAM:
            if isinstance(self._given, str | os.PathLike):
                self._name_deleted()
            return
        gone = self._unmet([*self._gone, *self._read_to_the_end])
        if 2 * len(gone) > self._documents_before and not prune:
            raise SearchlabError(
                f"{len(gone):,} of the {self._documents_before:,} documents of {self._source} "
                "have gone, so nothing was changed; if it is whole, add --prune to drop them."
            )
        self._writer.remove(gone)
        forget_files(self._writer.connection, self._gone)
        if not self._name_deleted() and not count_documents(self._writer.connection, self._source):
            log.warning("%s holds no documents; --dry-run shows what is read.", self._shown(""))

    def _unmet(self, files: Iterable[int]) -> set[int]:
        if not self._documents_before:
            return set()
        return {number for file in files for number in self._writer.unmet(file)}

    def _name_deleted(self) -> bool:
        """Returns whether this source has any."""
        if not self._writer.deletions:
            return False
        files = {file.number for file in list_files(self._writer.connection, self._source).values()}
        ids = [key for key, deletion in self._writer.deletions.items() if deletion.file in files]
        self._skipped.deleted(ids)
        return bool(ids)

    def _give_up(self, file: SourceFile, is_appended: bool) -> None:
        """On a file that was indexed before, and now cannot be read."""
        read_again(self._writer.connection, file.number)
        can_drop = self._is_folder or (file.format and file.format not in _EXPORTS)
        path = self._path(file)
        is_broken_link = self._is_folder and not path.exists()
        if can_drop and not is_appended and (is_broken_link or has_changed(path, file.state)):
            self._outdated_files.add(file.number)
            self._writer.outdated_files.add(file.number)
        elif self._is_folder:
            self._writer.admit(path)

    def _is_unwanted(self, file: SourceFile | None) -> bool:
        """After `--no-images`, a folder's pictures count as gone."""
        is_picture = file is not None and file.format == PICTURE
        return is_picture and self._is_folder and not self._source.options.images

    def _survey_file(self, file: SourceFile) -> None:
        inspection = None
        if file.is_current:
            with suppress(UnreadableError):  # Reading it will say so.
                inspection = inspect(self._path(file), file.state)
        if inspection and file.format != "jsonl":
            inspection = inspection._replace(appended_at=None)
        if inspection and (inspection.is_same or inspection.appended_at):
            self._writer.admit(self._path(file))
            self._writer.keep(file)
            self._has_kept = True
        elif self._source.path != STREAM:
            self._writer.open_files.add(file.number)
        if not (inspection and inspection.is_same):
            self._unread.append((file, inspection))
        elif inspection.state != file.state:
            save_file(self._writer.connection, file._replace(state=inspection.state))

    def _read_file(self, file: SourceFile, inspection: Inspection | None) -> None:
        start = inspection.appended_at if inspection else None
        is_stream = self._source.path == STREAM
        with open_input(self._shown(file.name), self._source.options.encoding, start) as opened:
            kind = file.format if start else self._reader.format_of(opened)
            state = FileState()
            if not is_stream:  # Only now, so that no film is hashed only to be skipped.
                state = (inspection or inspect(self._path(file), state)).state
            documents: Iterable[SourceDocument | Skipped]
            if kind not in RECORD_READERS:
                key = "" if is_stream else str(Path(self._source.label, file.name))
                document, layout = self._reader.whole(opened, kind, key)
                self._writer.follow_rename(document, state.digest)
                documents = [document]
            else:
                documents, layout = self._reader.records(opened, kind), None
            if not opened.is_pipe:
                self._writer.admit(opened.path)
            elif self._given == STREAM and _STDIN.resolve().is_file():  # As by `< FILE`.
                self._writer.admit(_STDIN)
            file = file if file.number else save_file(self._writer.connection, file)
            if not start:
                self._read_to_the_end.add(file.number)
            try:
                is_current = self._put(file._replace(state=state), documents)
            except UnreadableError:
                self._read_to_the_end.discard(file.number)
                raise
        if not is_stream:
            file = file._replace(format=kind, state=state, is_current=is_current, layout=layout)
            save_file(self._writer.connection, file)

    def _put(self, file: SourceFile, documents: Iterable[SourceDocument | Skipped]) -> bool:
        """Returns whether the index now holds exactly what the file gave."""
        bad_before, deletions = self._skipped.bad_records, self._writer.deletions
        is_asked_for = not isinstance(self._given, str | os.PathLike)

        def good() -> Iterator[SourceDocument]:
            for document in documents:
                if isinstance(document, Skipped):
                    self._reject(*document)
                    old = self._writer.locate([] if document.id is None else [document.id])
                    self._outdated_documents.update(number for number, _ in old.values())
                    continue
                self._on_document()
                if not (
                    document.id in deletions
                    and self._writer.keeps_out(document, file, is_asked_for)
                ):
                    yield document

        owns_all = self._writer.put(file, good(), self._reject)
        return owns_all and self._skipped.bad_records == bad_before

    def _reject(self, error: InputError, key: str | None) -> None:
        if not self._source.options.skip_bad:
            raise error
        file, place, cause = error.args
        self._writer.skip(Omission(str(file), place, key, cause))
        self._skipped.record(error)

    def _skip_file(self, error: UnreadableError, was_indexed: bool = False) -> None:
        if not self._is_folder:
            path, cause = error.args
            if self._documents_before and not os.path.lexists(path) and self._source.path != STREAM:
                cure = "if it has gone for good, drop it with `delete --source`"
                raise UnreadableError(path, f"{cause}; {cure}")
            raise error
        self._writer.skip(Omission(str(error.args[0]), None, None, error.args[1]))
        self._skipped.file(error, was_indexed)

    def _path(self, file: SourceFile) -> Path:
        return Path(self._source.path, file.name)

    def _shown(self, name: str) -> str:
        """A file's path as the user would write it."""
        if not isinstance(self._given, str | os.PathLike):
            return "The documents given"
        return str(Path(self._given, name)) if name else os.fspath(self._given)


def _is_within(name: str, folder: str) -> bool:
    return name == folder or name.startswith(folder + "/")


def _numbered(records: Iterable[Mapping[str, Any]]) -> Iterator[Record]:
    try:
        for number, record in enumerate(records, 1):
            yield f"record {number}", record
    except Exception as error:
        error.add_note(SOURCE_FAILED)
        raise
