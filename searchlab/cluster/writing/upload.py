"""Send what a writer has staged, in an order from which a killed run can carry on.

The files concerned are first marked as not current, and are marked current last. So the next run
reads them again, finds by their digests which documents have arrived, and sends the rest.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.client.connection import Json
from searchlab.cluster.document_fields import document_key, origin_of, stored_fields
from searchlab.cluster.fields.filter_fields import filter_fields
from searchlab.cluster.vectors.copied_vectors import CopiedVectors
from searchlab.cluster.words import term_fields
from searchlab.cluster.words.norms import Norms
from searchlab.cluster.writing.ledger import drop, put
from searchlab.cluster.writing.update_fields import DIGEST, FILE, ORIGIN_DIGEST, SOURCE, digest_of
from searchlab.cluster.writing.write_lock import WriteLock
from searchlab.cluster.writing.writer import ClusterWriter
from searchlab.errors import SearchlabError
from searchlab.progress import Progress
from searchlab.store.block_writer import batches
from searchlab.store.source_tables import SourceFile, StoredSource
from searchlab.store.stored_documents import StoredDocument

_NORMS = "norms"


class _Origin(NamedTuple):
    source: StoredSource
    file: SourceFile
    text: str
    digest: str


class Upload:
    def __init__(self, writer: ClusterWriter, lock: WriteLock, progress: Progress) -> None:
        self._writer, self._lock, self._progress = writer, lock, progress
        self._origin = lru_cache(maxsize=64)(self._find_origin)

    def run(self) -> None:
        writer, lock = self._writer, self._lock
        lock.check_index()  # Reading the input may have taken hours.
        if writer.analyzer != lock.settings.analyzer:  # It has no documents, but may have had.
            self._record([[drop(_NORMS, "")]])
            lock.commit(analyzer=writer.analyzer)
        files = writer.ledger_copy.touched_files()
        writer.check_origins((file, self._origin(file).digest) for file in files)
        self._record(writer.ledger_copy.before_documents())
        norms = open_norms(lock, self._progress)
        norms.expect(writer.staged, writer.count_staged())
        vectors = CopiedVectors(writer.copied_index, lock) if writer.copied_index else None
        removals = (Action("delete", document_key(key)) for key in writer.dropped_ids())
        actions = chain(self._additions(norms, vectors), self._amendments(norms), removals)
        try:
            write_bulk(lock.connection, lock.lease.guarding(actions))
        except SearchlabError as error:
            error.add_note("Some changes may have arrived; run it again to send the rest.")
            raise
        lock.refresh()
        if vectors:
            vectors.fill_in(self._progress)
        norms.settle()
        lock.commit()
        self._record(writer.ledger_copy.after_documents())
        lock.ledger.refresh()

    def _record(self, steps: Iterable[Iterable[Action]]) -> None:
        for actions in steps:
            self._lock.ledger.write(self._lock.lease.guarding(actions))

    def _additions(self, norms: Norms, vectors: CopiedVectors | None) -> Iterator[Action]:
        """A document that is replaced loses its vectors with all else."""
        done, total = 0, self._writer.count_staged()
        for batch in batches(self._writer.staged()):
            self._progress("Uploading", done, total)
            copied = vectors.fields([one.id for one in batch]) if vectors else repeat({})
            for document, terms, more in zip(batch, norms.fields(batch), copied, strict=False):
                fields = {**self._fields(document), **terms, **more}
                yield Action("index", document_key(document.id), fields)
            done += len(batch)

    def _amendments(self, norms: Norms) -> Iterator[Action]:
        """An update leaves the fields that it does not name, and so the vectors."""
        done = 0
        for batch in self._writer.amended():
            self._progress("Updating", done := done + len(batch), None)
            for document, has_new_outline in batch:
                fields = self._fields(document)
                if has_new_outline:
                    fields |= dict.fromkeys(term_fields.PROPERTIES) | norms.fields([document])[0]
                yield Action("update", document_key(document.id), {"doc": fields})

    def _fields(self, document: StoredDocument) -> Json:
        source, file, origin, origin_digest = self._origin(document.file)
        return {
            **stored_fields(document, origin),
            **filter_fields(document, source, file),
            DIGEST: digest_of(document.title, document.text, document.metadata),
            ORIGIN_DIGEST: origin_digest,
            FILE: file.number,
            SOURCE: source.number,
        }

    def _find_origin(self, number: int) -> _Origin:
        source, file = self._writer.sources.find_file(number)
        text = origin_of(source, file)
        return _Origin(source, file, text, digest_of(str(number), text))


def open_norms(lock: WriteLock, progress: Progress) -> Norms:
    def save(value: Json) -> None:
        lock.ledger.write(lock.lease.guarding([put(_NORMS, "", value)]))

    return Norms(lock.connection, lock.settings.analyzer, lock.ledger.get(_NORMS), save, progress)
