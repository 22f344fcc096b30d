"""Add, replace and remove documents."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import DamageError, InputError
from searchlab.ingest.documents import DocumentBatch, SourceDocument
from searchlab.ingest.file_state import are_of_same_bytes
from searchlab.store.access import Privacy
from searchlab.store.block_packing import Fields
from searchlab.store.block_writer import BlockWriter
from searchlab.store.catalog import CATALOG, Catalog
from searchlab.store.checksums import checksum_of
from searchlab.store.grades import GradeTables
from searchlab.store.source_tables import SALVAGED, SourceFile, SourceTables, StoredSource
from searchlab.store.stored_documents import (
    StoredDocument,
    find_documents,
    numbers_in_file,
    read_documents,
)

Reject = Callable[[InputError, str | None], None]  # a bad record, and its id
COPY = "an exact copy of an earlier record"


@dataclass
class Changes:
    """How many documents an update touched."""

    added: int = 0
    updated: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: int = 0  # exact copies, bad records, and files that are binary or unreadable

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {kind}" for kind, count in asdict(self).items())


class Omission(NamedTuple):
    """A file or a record that was read, and gave no document."""

    file: str
    place: str | None  # such as "line 7"; None for a whole file
    id: str | None  # if that much could be read
    reason: str


class Deletion(NamedTuple):
    """A document that the user deleted. It stays out while its source gives the same content."""

    file: int  # the one that last gave the document, or 0 if that file has been forgotten
    content_sha256: str
    file_sha256: str  # Other options, or a better reader, find other text in the same file.


class Held(NamedTuple):
    """As much of a stored document as the rules of an update need."""

    number: int
    file: int
    fingerprint: object  # equal for the same title, text and metadata
    outline: str | None


class DocumentWriter:
    """The rules of an update, on the documents of a catalogue.

    `Writer` adds the postings. A cluster's writer extends the methods from `_find` on, since most
    of its documents are not in the catalogue.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.folder = catalog.folder
        self.sources = SourceTables(catalog)
        self._catalog = catalog
        self._blocks = BlockWriter(catalog)
        self._privacy = Privacy(catalog.folder)
        self.changes = Changes()
        self.copies = 0  # among the skipped
        # The files that this update reads again or has found gone. A document may move out of one.
        self.open_files: set[int] = set()
        self.gone_files: set[int] = set()  # among them
        # Files that have changed and cannot be read. Their old text goes even if the update fails.
        self.outdated_files: set[int] = set()
        rows = catalog.execute("SELECT * FROM deletions")
        self.deletions: dict[str, Deletion] = {key: Deletion(*values) for key, *values in rows}
        self._deleted_by_file = {was.file_sha256: key for key, was in self.deletions.items()}
        self._kept_files: set[int] = set()
        # For each document number ever given out, whether this update has met its id. 0 is unused.
        self._met = bytearray(catalog.setting("next_number") or 1)

    def keep(self, file: SourceFile) -> None:
        """Count a file's documents as met, without reading it."""
        self._kept_files.add(file.number)
        self.changes.unchanged += self.sources.count_in(file)

    def skip(self, omission: Omission) -> None:
        self.changes.skipped += 1

    def admit(self, file: Path, origin: str = "") -> None:
        """Call it before a file's documents are put or kept, so that private text stays private."""
        self._privacy.admit(file, origin)

    def follow_rename(self, document: SourceDocument, file_sha256: str) -> None:
        """A deleted file has another id under another name, and its deletion goes with it."""
        key = self._deleted_by_file.get(file_sha256)
        if key not in self.deletions or key == document.id or self.locate([document.id]):
            return
        was = self.deletions[key]
        titles = document.title, Path(key).name  # A file that states none has its name for one.
        digests = {_content_digest(title, document.text, document.metadata) for title in titles}
        has_gone = was.file in self.gone_files or self.sources.has_gone(was.file)
        if was.content_sha256 in digests and has_gone:
            self.restore(key)
            self.deletions[document.id] = was

    @contextmanager
    def keeping_grades(self, key: str) -> Iterator[None]:
        """For a file whose bytes are the same. A better reader may find other text in it, but it
        is still the document that was graded."""
        grades = GradeTables(self._catalog)
        before = grades.checksum_of(key)
        yield
        if before and (after := grades.checksum_of(key)) not in (0, before):
            self._catalog.execute(
                "UPDATE gradings SET checksum = ? WHERE document = ? AND checksum = ?",
                (after, key, before),
            )

    def keeps_out(self, document: SourceDocument, file: SourceFile, is_explicit: bool) -> bool:
        """Whether a deleted document stays out. If it does not, its deletion is forgotten."""
        was = self.deletions[document.id]
        now = Deletion(file.number, _content_digest(*document[1:4]), file.state.digest)
        is_same_content = now.content_sha256 == was.content_sha256
        if is_explicit or not (is_same_content or self._has_digest(file, was.file_sha256)):
            self.restore(document.id)
            return False
        self.save_deletion(document.id, now)
        return True

    def _has_digest(self, file: SourceFile, digest: str) -> bool:
        source, _ = self.sources.find_file(file.number)
        return are_of_same_bytes(file.state.digest, digest, Path(source.path, file.name))

    def restore(self, key: str) -> None:
        """Let a deleted document in again when its file is next read."""
        self._catalog.execute("DELETE FROM deletions WHERE id = ?", (key,))
        del self.deletions[key]

    def put(self, file: SourceFile, batches: Iterable[DocumentBatch], reject: Reject) -> bool:
        """Returns whether the file now owns every document. A repeated id goes to `reject`."""
        owns_all, are_new = True, not file.is_whole  # A file that was read before has an old id.
        with self._blocks.packing_in_background():
            for batch in batches:
                # Ids are looked up only once the catalogue has refused one.
                if are_new := are_new and self._insert_unchecked(file, batch):
                    self.changes.added += len(batch.ids)
                    continue
                new, owns_these = self._sift(file, batch, reject)
                owns_all &= owns_these
                if new and not self._insert(file, DocumentBatch.of(new)):
                    raise DamageError(self.folder / CATALOG)  # An id names a document that is gone.
        return owns_all

    def _sift(
        self, file: SourceFile, batch: DocumentBatch, reject: Reject
    ) -> tuple[list[SourceDocument], bool]:
        """Returns the new and changed documents, and whether the whole batch is this file's."""
        stored = self._find(batch.ids)
        new: list[SourceDocument] = []
        owns_all, replaced, moved = True, [], []
        for document in batch.documents():
            fingerprint = self._fingerprint(document.title, document.text, document.metadata)
            if old := stored.get(document.id):
                number, owner = old.number, old.file
                is_same = old.fingerprint == fingerprint
                was_met = not number or bool(self._met[number]) or owner in self._kept_files
                if owner != file.number:
                    self._check_owner(document, file, owner, is_same, was_met)
                if was_met:
                    owns_all &= is_same and owner == file.number
                    self._repeat(document, is_same, reject)
                    continue
                if is_same:
                    self._met[number] = True
                    self.changes.unchanged += 1
                    if old.outline != document.outline:
                        self.change_outline(number, document.outline)
                    if owner != file.number:
                        moved.append(number)
                        stored[document.id] = old._replace(file=file.number)
                    continue
                replaced.append(number)
            stored[document.id] = Held(0, file.number, fingerprint, None)  # no number yet
            new.append(document)
        self._drop_rows(replaced)
        self._move(moved, file.number)
        self.changes.added += len(new) - len(replaced)
        self.changes.updated += len(replaced)
        return new, owns_all

    def _insert(self, file: SourceFile, batch: DocumentBatch) -> bool:
        """If an id is taken or repeated, it inserts none and returns False."""
        ids, titles, texts, metadata, _, _, outlines = batch
        numbers = range(len(self._met), len(self._met) + len(ids))
        fields = Fields.of(ids, titles, texts, metadata)
        if not self._blocks.add(file.number, numbers, ids, fields):
            return False
        self._met += b"\1" * len(ids)
        if any(outlines):
            self._save_outlines(numbers, outlines)
        self._on_new(numbers, fields, outlines)
        return True

    def _save_outlines(self, numbers: Iterable[int], outlines: Iterable[str | None]) -> None:
        pairs = zip(numbers, outlines, strict=True)
        rows = ((number, checksum_of(text.encode()), text) for number, text in pairs if text)
        self._catalog.executemany("REPLACE INTO outlines VALUES (?, ?, ?)", rows)

    def unmet(self, *files: int) -> list[int]:
        """The files' documents that this update has not come across."""
        return [number for number in self._numbers_in(files) if not self._met[number]]

    def locate(self, ids: list[str]) -> dict[str, tuple[int, int]]:
        """The number and the file of each of these documents that exists."""
        return {key: (held.number, held.file) for key, held in self._find(ids).items()}

    def remove(self, numbers: Collection[int]) -> None:
        self._drop_rows(numbers)
        self.changes.removed += len(numbers)

    def delete(self, numbers: Sequence[int]) -> None:
        """Remove documents, and keep them out while their files give the same content."""
        for stored in self._read(sorted(numbers)):
            digest = _content_digest(stored.title, stored.text, stored.metadata)
            _, file = self.sources.find_file(stored.file)
            self.save_deletion(stored.id, Deletion(stored.file, digest, file.state.digest))
        self.remove(numbers)

    def save_deletion(self, key: str, deletion: Deletion) -> None:
        self.deletions[key] = deletion
        self._catalog.execute("REPLACE INTO deletions VALUES (?, ?, ?, ?)", (key, *deletion))

    def _on_new(self, numbers: range, fields: Fields, outlines: Sequence[str | None]) -> None:
        """Subclasses hear here of each batch of new documents."""

    def _on_new_outline(self, number: int) -> None:
        """And here of a document that has only other sections."""

    def _on_dropped(self, numbers: Collection[int]) -> None:
        """And here of the documents that are removed or replaced."""

    def _check_owner(
        self, document: SourceDocument, file: SourceFile, owner: int, is_same: bool, was_met: bool
    ) -> None:
        source, owning_file = self.sources.find_file(owner)
        was_renamed = is_same and source.has_left_the_disk
        is_loose = owner in self.open_files or was_renamed or owning_file.format == SALVAGED
        is_free = not was_met and is_loose
        if source.number != file.source and not is_free:
            here, _ = self.sources.find_file(file.number)
            raise InputError(document.file, document.place, id_clash(document.id, source, here))

    def _repeat(self, document: SourceDocument, is_same: bool, reject: Reject) -> None:
        cause = f"an earlier, different document has the id {document.id!r}"
        error = InputError(document.file, document.place, cause)
        if is_same:
            self.skip(Omission(document.file, error.args[1], document.id, COPY))
            self.copies += 1
        else:
            reject(error, document.id)

    def _find(self, ids: Sequence[str]) -> dict[str, Held]:
        self._blocks.flush()
        found = {}
        for old in find_documents(self._catalog, ids, verify=False):
            fingerprint = not old.is_altered and self._fingerprint(*old[3:6])
            found[old.id] = Held(old.number, old.file, fingerprint, old.outline)
        return found

    def _fingerprint(self, title: str, text: str, metadata: str) -> object:
        return title, text, metadata

    def _insert_unchecked(self, file: SourceFile, batch: DocumentBatch) -> bool:
        """For ids that have not been looked up. The catalogue refuses one that is taken."""
        return self._insert(file, batch)

    def _numbers_in(self, files: Collection[int]) -> list[int]:
        return [number for file in files for number in numbers_in_file(self._catalog, file)]

    def _read(self, numbers: Sequence[int]) -> Iterable[StoredDocument]:
        return read_documents(self._catalog, numbers, verify=False)

    def change_outline(self, number: int, outline: str | None) -> None:
        """The text is the same, so the document keeps its number, and its vectors with it."""
        self._catalog.execute("DELETE FROM outlines WHERE document = ?", (number,))
        self._save_outlines([number], [outline])
        self._on_new_outline(number)

    def _move(self, numbers: Collection[int], file: int) -> None:
        self._blocks.move(numbers, file)

    def _drop_rows(self, numbers: Collection[int]) -> None:
        self._blocks.remove(numbers)
        self._catalog.executemany("DELETE FROM outlines WHERE document = ?", zip(numbers))
        self._on_dropped(numbers)


def id_clash(key: str, owner: StoredSource, other: StoredSource) -> str:
    return (
        f"the id {key!r} belongs to {owner}; give {other} an `id_prefix=...`, "
        "or drop the other with `delete(sources=...)`"
    )


def _content_digest(title: str, text: str, metadata: str) -> str:
    """Metadata counts only where there is no text, so a changed counter revives nothing."""
    return hashlib.sha256(json.dumps([title, text or metadata]).encode()).hexdigest()
