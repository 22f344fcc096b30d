"""Read sources into a scratch catalogue, by the rules of `index` but with no postings.

So a bad record or a repeated id fails before any embedding, and a job sees one fixed input.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from searchlab.errors import UsageError
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.ingest.sources.source import Input
from searchlab.jobs.choose_sources import index_among
from searchlab.jobs.update_index import read_sources
from searchlab.progress import Progress
from searchlab.store.catalog import CATALOG
from searchlab.store.document_writer import Omission
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.staged_documents import StagedDocuments, open_scratch_catalog
from searchlab.store.stored_documents import StoredDocument
from searchlab.vector_files.output import Output

log = logging.getLogger(__name__)


@contextmanager
def staged(
    output: Output, inputs: Sequence[Input], reading: ReaderArguments, progress: Progress
) -> Iterator[StagedDocuments]:
    index = index_among(inputs, reading)
    if reading.get("images"):
        raise UsageError(
            "encode takes text only; for pictures, use `update(images=True)` and `embed`."
        )
    if reading.get("videos"):
        raise UsageError(
            "encode takes text only; for videos, use `update(videos=True)` and `embed`."
        )
    with open_scratch_catalog(output.work / "documents.db", output.folder) as documents:
        if index:
            documents.index = index
            documents.admit(index / CATALOG)
            FolderReader(index).read(lambda stored: documents.copy(_with_text(stored, documents)))
        else:
            read_sources(
                documents, inputs, reading, False, lambda done: progress("Reading", done, None)
            )
        documents.commit()
        yield documents


def _with_text(snapshot: FolderSnapshot, documents: StagedDocuments) -> Iterator[StoredDocument]:
    if textless := set(snapshot.textless_numbers.tolist()):
        log.warning("encode takes text only, so pictures are left out: %d.", len(textless))
    for stored in snapshot.all_documents():
        if stored.number in textless:
            documents.skip(Omission(str(snapshot.folder), None, stored.id, "it has no text"))
        else:
            yield stored
