"""Bring one source up to date: see which of its files changed, read those, drop what has gone."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from searchlab.errors import InputError, SearchlabError, UnreadableError
from searchlab.ingest.documents import Document, Skipped
from searchlab.ingest.fields import Record
from searchlab.ingest.file_state import FileState, Inspection, inspect
from searchlab.ingest.folders import Entry, walk
from searchlab.ingest.formats import RECORD_READERS
from searchlab.ingest.input_file import NotTextError, open_input
from searchlab.ingest.pictures import PICTURE
from searchlab.ingest.reading import SourceReader, UnaskedPictureError
from searchlab.store.catalog import SOURCE_FAILED
from searchlab.store.sources import (
    STREAM,
    Source,
    SourceFile,
    count_documents,
    forget_file,
    list_files,
    read_again,
    save_file,
)
from searchlab.store.transaction import is_index
from searchlab.store.writer import CatalogWriter, Omission
from searchlab.wording import described

log = logging.getLogger(__name__)

Input = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_NAMED_RECORDS = 20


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
        self._spared: set[int] = set()  # documents whose record is bad
        self._bad_records = self._binary_files = self._pictures = 0
        self._has_kept = False

    def survey(self) -> None:
        entries: Iterable[Entry] = [Entry("")]
        if self._is_folder:
            entries = walk(Path(self._source.path), self._source.options, is_index)
        unseen = list_files(self._writer.connection, self._source)
        for name, left_out, error in entries:
            if error:
                self._skip_file(error)
                unseen = {own: file for own, file in unseen.items() if not _is_within(own, name)}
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
            self._put(file, self._reader.maker.documents(records, "The documents given"))
        for file, inspection in self._unread:
            try:
                self._read_file(file, inspection)
            except UnreadableError as error:
                self._skip_file(error, was_indexed=bool(file.number))
                read_again(self._writer.connection, file.number)
        if not self._has_kept:  # A field may be missing from the few records that changed.
            self._reader.maker.check_named_fields(self._shown(""))
        if self._binary_files:
            log.info("%s: binary files skipped: %d.", self._shown(""), self._binary_files)
        if self._pictures:
            log.info("Pictures among them, which `index --images` reads: %d.", self._pictures)
        if self._bad_records > _NAMED_RECORDS:
            log.warning("%s: %d bad records were skipped.", self._shown(""), self._bad_records)

    def drop(self, prune: bool) -> None:
        if self._source.path == STREAM:
            return
        files = [*self._gone, *self._read_to_the_end] if self._documents_before else []
        gone = {number for file in files for number in self._writer.unmet(file)} - self._spared
        if 2 * len(gone) > self._documents_before and not prune:
            raise SearchlabError(
                f"{len(gone):,} of the {self._documents_before:,} documents of {self._source} "
                "have gone, so nothing was changed; if it is whole, add --prune to drop them."
            )
        self._writer.remove(gone)
        for file in self._gone:
            if self._spared.isdisjoint(self._writer.unmet(file)):
                forget_file(self._writer.connection, file)
        if not count_documents(self._writer.connection, self._source):
            log.warning("%s holds no documents; --dry-run shows what is read.", self._shown(""))

    def _is_unwanted(self, file: SourceFile | None) -> bool:
        """After `--no-images`, a folder's pictures count as gone."""
        is_picture = file is not None and file.format == PICTURE
        return is_picture and self._is_folder and not self._source.options.images

    def _survey_file(self, file: SourceFile) -> None:
        inspection = None
        if file.is_current:
            with suppress(UnreadableError):  # Reading it will say so.
                inspection = inspect(Path(self._source.path, file.name), file.state)
        if inspection and file.format != "jsonl":
            inspection = inspection._replace(appended_at=None)
        if inspection and (inspection.is_same or inspection.appended_at):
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
                state = (inspection or inspect(Path(self._source.path, file.name), state)).state
            documents: Iterable[Document | Skipped]
            if kind not in RECORD_READERS:
                key = "" if is_stream else str(Path(self._source.label, file.name))
                document, layout = self._reader.whole(opened, kind, key)
                documents = [document]
            else:
                documents, layout = self._reader.records(opened, kind), None
            self._writer.admit(opened.path)
            file = file if file.number else save_file(self._writer.connection, file)
            if not start:
                self._read_to_the_end.add(file.number)
            try:
                is_current = self._put(file, documents)
            except UnreadableError:
                self._read_to_the_end.discard(file.number)
                raise
        if not is_stream:
            file = file._replace(format=kind, state=state, is_current=is_current, layout=layout)
            save_file(self._writer.connection, file)

    def _put(self, file: SourceFile, documents: Iterable[Document | Skipped]) -> bool:
        """Returns whether the index now holds exactly what the file gave."""
        bad_before = self._bad_records

        def good() -> Iterator[Document]:
            for document in documents:
                if isinstance(document, Document):
                    self._on_document()
                    yield document
                    continue
                self._reject(*document)
                if document.id is None:  # It may be any of the file's old documents.
                    self._read_to_the_end.discard(file.number)
                else:
                    old = self._writer.locate([document.id])
                    self._spared.update(number for number, _ in old.values())

        return self._writer.put(file, good(), self._reject) and self._bad_records == bad_before

    def _reject(self, error: InputError, key: str | None) -> None:
        if not self._source.options.skip_bad:
            raise error
        self._bad_records += 1
        file, place, cause = error.args
        self._writer.skip(Omission(str(file), place, key, cause))
        if self._bad_records <= _NAMED_RECORDS:
            log.warning("Skipped %s", described(error))

    def _skip_file(self, error: UnreadableError, was_indexed: bool = False) -> None:
        if not self._is_folder:
            path, cause = error.args
            if self._documents_before and not os.path.lexists(path) and self._source.path != STREAM:
                cure = "if it has gone for good, drop it with `delete --source`"
                raise UnreadableError(path, f"{cause}; {cure}")
            raise error
        self._writer.skip(Omission(str(error.args[0]), None, None, error.args[1]))
        if isinstance(error, NotTextError) and not was_indexed:
            self._binary_files += 1
            self._pictures += isinstance(error, UnaskedPictureError)
        else:
            log.warning("Skipped %s: %s.", *error.args)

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
