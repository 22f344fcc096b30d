"""The job behind `index`: sources to documents, in one commit."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from searchlab.api.progress import Progress
from searchlab.errors import UsageError
from searchlab.ingest.documents import Document, to_documents
from searchlab.ingest.jsonl import read_objects
from searchlab.store.writer import Changes, writing

log = logging.getLogger(__name__)

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


def update(
    folder: Path, sources: Sequence[Source], encoding: str | None, progress: Progress
) -> Changes:
    def documents() -> Iterator[Document]:
        count = 0
        for source in sources:
            before = count
            for count, document in enumerate(_read(source, encoding), before + 1):
                if count % 1024 == 0:
                    progress("Indexing", count, None)
                yield document
            if count == before and isinstance(source, str | os.PathLike):
                log.warning("%s holds no documents.", os.fspath(source))

    with writing(folder) as writer:
        writer.put(documents())
    return writer.changes


def _read(source: Source, encoding: str | None) -> Iterator[Document]:
    if isinstance(source, str | os.PathLike):
        return to_documents(read_objects(Path(source), encoding), os.fspath(source))
    if isinstance(source, Mapping):
        raise UsageError("A source is a path or several documents; put a single one in a list.")
    return to_documents(enumerate(source, 1), "The documents given")
