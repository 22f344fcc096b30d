"""The small jobs: `delete`, `compact`, the default ranker, and dropping a model's labels."""

import os
from collections.abc import Sequence
from pathlib import Path

from searchlab.errors import SearchlabError
from searchlab.ingest.fields import find_field
from searchlab.jobs.approximate_index import renew_approximations
from searchlab.jobs.vocabulary_purge import forgetting_words
from searchlab.progress import silent
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import anchored
from searchlab.search.retrieval import search_many
from searchlab.store.annotations import annotating, annotators, forget_gone_documents, set_annotator
from searchlab.store.catalog import write_setting
from searchlab.store.deletions import record_deletions
from searchlab.store.snapshot import Reader
from searchlab.store.sources import (
    forget_source,
    list_files,
    list_sources,
    source_path,
)
from searchlab.store.transaction import erase_afterwards, transaction
from searchlab.store.vector_sets import list_sets
from searchlab.store.vector_writer import VectorWriter
from searchlab.store.writer import writing


def delete(
    folder: Path, reader: Reader, ids: Sequence[str], paths: Sequence[str | os.PathLike[str]]
) -> int:
    with forgetting_words(folder) as forget_words, writing(folder) as writer:
        connection = writer.connection
        sources = {source.path: source for source in list_sources(connection)}
        found = writer.locate(list(ids))
        if missing := [key for key in ids if key not in found]:
            raise SearchlabError(f"No document has the id {missing[0]!r}, so none was deleted.")
        numbers = [number for number, _ in found.values()]
        record_deletions(connection, numbers)
        writer.remove(numbers)
        for path in dict.fromkeys(map(source_path, paths)):
            if path not in sources:
                raise SearchlabError(f"{path} is not a source of this index; `info` lists them.")
            for file in list_files(connection, sources[path]).values():
                writer.remove(writer.unmet(file.number))
            forget_source(connection, sources[path])
        # Earlier versions of these documents lie among the replaced ones, so all of those go.
        writer.segments.purge()
        for vector_set in list_sets(connection):
            VectorWriter(folder, connection, vector_set).purge()
        forget_gone_documents(connection)
        forget_words(connection)
        erase_afterwards(connection)
    renew_approximations(folder, reader, silent)
    return writer.changes.removed


def compact(folder: Path, reader: Reader) -> None:
    with writing(folder) as writer:
        writer.segments.compact()
        for vector_set in list_sets(writer.connection):
            VectorWriter(folder, writer.connection, vector_set).merge_shards(thoroughly=True)
        erase_afterwards(writer.connection)
    renew_approximations(folder, reader, silent)


def set_default_ranker(folder: Path, reader: Reader, spec: str | None) -> None:
    if spec is not None:
        spec = str(anchored(parse_ranker(spec)))
        reader.read(lambda snapshot: search_many(snapshot, [""], 1, spec, 1))  # It must run here.
    with transaction(folder) as connection:
        write_setting(connection, "default_ranker", spec)


def drop_annotation(folder: Path, field: str) -> None:
    with annotating(folder), transaction(folder) as connection:
        if (name := find_field(annotators(connection), [field])) is None:
            raise SearchlabError(f"No model has filled a field {field!r}; `info` lists them.")
        set_annotator(connection, name, None)
