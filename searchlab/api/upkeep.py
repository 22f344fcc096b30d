"""The small jobs: `delete`, `compact`, the default ranker, and dropping a model's labels."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from searchlab.api.approximating import renew_approximations
from searchlab.api.progress import silent
from searchlab.api.searching import search_many
from searchlab.errors import SearchlabError
from searchlab.ingest.fields import find_field
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import anchored
from searchlab.store.annotations import annotating, annotators, set_annotator
from searchlab.store.catalog import write_setting
from searchlab.store.snapshot import Reader
from searchlab.store.sources import (
    STREAM,
    find_file,
    forget_source,
    list_files,
    list_sources,
    read_again,
    source_path,
)
from searchlab.store.transaction import transaction, vacuum
from searchlab.store.vector_sets import list_sets
from searchlab.store.vector_writer import VectorWriter
from searchlab.store.writer import writing

log = logging.getLogger(__name__)


def delete(folder: Path, ids: Sequence[str], paths: Sequence[str | os.PathLike[str]]) -> int:
    with writing(folder) as writer:
        sources = {source.path: source for source in list_sources(writer.connection)}
        found = writer.locate(list(ids))
        if missing := [key for key in ids if key not in found]:
            raise SearchlabError(f"No document has the id {missing[0]!r}, so none was deleted.")
        writer.remove([number for number, _ in found.values()])
        for file in {file for _, file in found.values()}:
            read_again(writer.connection, file)
        owners = {find_file(writer.connection, file)[0].path for _, file in found.values()}
        for path in dict.fromkeys(map(source_path, paths)):
            if path not in sources:
                raise SearchlabError(f"{path} is not a source of this index; `info` lists them.")
            for own in list_files(writer.connection, sources[path]).values():
                writer.remove(writer.unmet(own.number))
            forget_source(writer.connection, sources[path])
            owners.discard(path)
        for path in sorted(owners - {STREAM}):
            log.info("The next `index` adds them again if %s still holds them.", path)
    return writer.changes.removed


def compact(folder: Path, reader: Reader) -> None:
    with writing(folder) as writer:
        writer.segments.compact()
        for vector_set in list_sets(writer.connection):
            VectorWriter(folder, writer.connection, vector_set).merge_shards(thoroughly=True)
    renew_approximations(folder, reader, silent)
    vacuum(folder)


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
