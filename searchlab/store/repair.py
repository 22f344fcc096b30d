"""Mend an index: make again what can be derived, and salvage the rest from a damaged catalogue."""

import shutil
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from searchlab.store.catalog import CATALOG, has_catalog
from searchlab.store.commit_state import drop_approximations
from searchlab.store.failures import explained
from searchlab.store.integrity import altered_documents
from searchlab.store.salvage import salvage
from searchlab.store.transaction import sole_writer, transaction
from searchlab.store.vector_writer import drop_shard_file
from searchlab.store.writer import writer_on

_BEING_SALVAGED = "damaged.db"
_VECTORS = "The vectors were lost; `searchlab embed` makes them again."
_SOURCES = "Some sources may be forgotten; name them all to `searchlab index`."
_GRADES = "Some judging queries or grades may be lost."
_LOSSES = {
    "documents": "Some documents may be lost; `searchlab index` reads those of files again.",
    "sources": _SOURCES,
    "files": _SOURCES,
    "settings": "The language, stop words, default ranker and labels may need setting again.",
    "deletions": "Documents that were deleted may come back; delete them again.",
    "annotations": "Some labels may be lost; `searchlab annotate` makes them again.",
    **dict.fromkeys(("queries", "gradings"), _GRADES),
    **dict.fromkeys(("vector_sets", "shards", "passages", "checksums"), _VECTORS),
}


def repair_files(folder: Path, damaged: Collection[str]) -> None:
    """Build damaged segments again, and drop damaged vectors so that `embed` makes them again."""
    with transaction(folder) as connection, writer_on(folder, connection) as writer:
        # An altered document is kept, since it may be the only copy. Its source can replace it.
        for stored in list(altered_documents(connection)) if CATALOG in damaged else ():
            connection.execute(
                "UPDATE documents SET (id, title, text, metadata) = (?, ?, ?, ?) WHERE number = ?",
                (stored.id, stored.title, stored.text, stored.metadata, stored.number),
            )
            writer.sources.read_again(stored.file)
        for vector_set in writer.vector_sets():
            if vector_set.settings.folder in damaged:  # No query could be embedded to match them.
                writer.vectors(vector_set).drop()
        for file in damaged:
            drop_shard_file(connection, file)
        drop_approximations(connection, lambda file, _: file in damaged)
        writer.segments.rebuild(damaged)
    for file in damaged:
        if (folder / file).is_dir():
            shutil.rmtree(folder / file)


def rebuild_catalog(folder: Path) -> list[str]:
    """Returns what was lost. A run that is killed goes on from the file that it set aside."""
    damaged = folder / _BEING_SALVAGED
    with explained(folder), sole_writer(folder):
        if has_catalog(folder):
            _move(folder / CATALOG, damaged)
    with transaction(folder, create=True) as connection:
        broken = salvage(damaged, connection)
        with writer_on(folder, connection) as writer:
            writer.segments.rebuild(())
    losses = [
        "Nothing of the catalogue could be read, so the index is now empty, and its grades are "
        "lost. Name its sources to `searchlab index`."
    ]
    if broken is not None:
        losses = list(dict.fromkeys(loss for table, loss in _LOSSES.items() if table in broken))
    if damaged.exists():
        _move(damaged, kept := folder / f"damaged-{datetime.now():%Y%m%d-%H%M%S}.db")
        losses.append(f"The damaged catalogue is kept as {kept} until `delete` or `compact`.")
    return losses


def _move(database: Path, to: Path) -> None:
    Path(f"{database}-shm").unlink(missing_ok=True)
    if (log := Path(f"{database}-wal")).exists():
        log.replace(f"{to}-wal")
    database.replace(to)
