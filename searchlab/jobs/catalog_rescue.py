"""Give an index a new catalogue, with whatever the damaged or lost one still holds."""

from contextlib import closing
from datetime import datetime
from pathlib import Path

from searchlab.store.access import Privacy
from searchlab.store.catalog import CATALOG, explained, has_catalog
from searchlab.store.salvage import salvage
from searchlab.store.segment_builder import Builder
from searchlab.store.segments import SegmentWriter
from searchlab.store.transaction import sole_writer, transaction
from searchlab.store.writer import Writer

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


def rebuild_catalog(folder: Path) -> list[str]:
    """Returns what was lost. A run that is killed goes on from the file that it set aside."""
    damaged = folder / _BEING_SALVAGED
    with explained(folder), sole_writer(folder):
        if has_catalog(folder):
            _move(folder / CATALOG, damaged)
    with transaction(folder, create=True) as connection, closing(Builder()) as builder:
        broken = salvage(damaged, connection)
        writer = Writer(connection, SegmentWriter(folder, connection, builder), Privacy(folder))
        writer.segments.rebuild(())
        writer.finish()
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
