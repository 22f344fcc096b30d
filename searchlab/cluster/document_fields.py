"""The fields of our index that hold a document itself, and where it came from."""

import hashlib
import json
from functools import lru_cache
from operator import itemgetter

import xxhash

from searchlab.cluster.client.connection import Json
from searchlab.ingest.extract.extracted import Layout
from searchlab.ingest.file_state import FileState
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.store.source_tables import SourceFile, StoredSource
from searchlab.store.stored_documents import StoredDocument

SOURCE_FIELDS = ("id", "number", "title", "text", "metadata", "outline", "origin")
_source_values = itemgetter(*SOURCE_FIELDS)
_KEPT_ONLY = {"type": "object", "enabled": False}  # It takes any value, and indexes nothing.
MAPPING: Json = dict.fromkeys(SOURCE_FIELDS, _KEPT_ONLY) | {
    "id": {"type": "keyword"},
    "number": {"type": "long"},
}
_LONGEST_KEY = 512  # bytes, in OpenSearch


def document_key(id: str) -> str:
    """Its `_id`. No id has a NUL, so none can pass for another's hash."""
    if len(encoded := id.encode()) <= _LONGEST_KEY:
        return id
    return "\0" + hashlib.sha256(encoded).hexdigest()


def content_number(id: str, title: str, text: str, outline: str | None) -> int:
    """It changes with what a model reads, as a local document's number does. Caches go by it."""
    return xxhash.xxh3_64_intdigest(f"{id}\0{title}\0{text}\0{outline}".encode()) >> 1


def stored_fields(document: StoredDocument, origin: str) -> Json:
    _, _, id, title, text, metadata, outline, _ = document
    number = content_number(id, title, text, outline)
    return dict(
        zip(SOURCE_FIELDS, (id, number, title, text, metadata, outline, origin), strict=True)
    )


def stored_document(fields: Json, file: int) -> StoredDocument:
    id, number, title, text, metadata, outline, _ = _source_values(fields)
    return StoredDocument(number, file, id, title, text, metadata, outline)


def origin_of(source: StoredSource, file: SourceFile) -> str:
    """What a hit says of its file. Records omit the file's state, which a new record changes."""
    state = file.state if file.is_whole else ()
    return json.dumps([source.path, source.label, file.name, file.format, state, file.layout])


@lru_cache(maxsize=256)
def read_origin(origin: str) -> tuple[StoredSource, SourceFile]:
    path, label, name, format, state, layout = json.loads(origin)
    file = SourceFile(0, 0, name, format, FileState(*state), True, layout and Layout(*layout))
    return StoredSource(0, path, label, ReaderOptions()), file
