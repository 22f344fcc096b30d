"""The small jobs: `delete`, `compact`, the default ranker, and dropping a model's labels."""

import os
from collections.abc import Sequence
from pathlib import Path

from searchlab.errors import SearchlabError
from searchlab.ingest.fields import find_field
from searchlab.ingest.sources.source_kinds import locate_source
from searchlab.jobs.approximate_index import renew_approximations
from searchlab.jobs.vocabulary_purge import forgetting_words
from searchlab.progress import silent
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import anchored
from searchlab.search.retrieval import search_many
from searchlab.store.snapshot import SnapshotReader
from searchlab.store.transaction import sole_annotator
from searchlab.store.writer import open_writer


def delete(
    folder: Path,
    reader: SnapshotReader,
    ids: Sequence[str],
    paths: Sequence[str | os.PathLike[str]],
) -> int:
    with forgetting_words(folder) as forget_words, open_writer(folder) as writer:
        sources = {source.path: source for source in writer.sources.all()}
        found = writer.locate(list(ids))
        if missing := [key for key in ids if key not in found]:
            raise SearchlabError(f"No document has the id {missing[0]!r}, so none was deleted.")
        writer.delete([number for number, _ in found.values()])
        for path in dict.fromkeys(locate_source(given)[1] for given in paths):
            if path not in sources:
                raise SearchlabError(f"{path} is not a source of this index; `info` lists them.")
            for file in writer.sources.files(sources[path]).values():
                writer.remove(writer.unmet(file.number))
            writer.sources.forget(sources[path])
        writer.purge()  # Replaced documents go too, since some are earlier versions of these.
        forget_words(writer)
    renew_approximations(folder, reader, silent)
    return writer.changes.removed


def compact(folder: Path, reader: SnapshotReader) -> None:
    with open_writer(folder) as writer:
        writer.compact()
    renew_approximations(folder, reader, silent)


def set_default_ranker(folder: Path, reader: SnapshotReader, spec: str | None) -> None:
    if spec is not None:
        spec = str(anchored(parse_ranker(spec)))
        reader.read(lambda snapshot: search_many(snapshot, [""], 1, spec, 1))  # Prove that it runs.
    with open_writer(folder) as writer:
        writer.set_default_ranker(spec)


def drop_annotation(folder: Path, field: str) -> None:
    with sole_annotator(folder), open_writer(folder) as writer:
        if (name := find_field(writer.labels.annotators, [field])) is None:
            raise SearchlabError(f"No model has filled a field {field!r}; `info` lists them.")
        writer.labels.set_annotator(name, None)
