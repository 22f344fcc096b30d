"""Give a large set of vectors its approximate index, and renew one that has fallen behind."""

from pathlib import Path

import numpy as np

from searchlab.arrays import Longs
from searchlab.progress import Progress
from searchlab.store.catalog import approximations, live_files, write_approximations
from searchlab.store.snapshot import Reader, Snapshot
from searchlab.store.transaction import new_file, transaction
from searchlab.vectors import approximate
from searchlab.vectors.shard import Shard

# Below this an exact search takes some tens of milliseconds at most.
THRESHOLD = 200_000
_STALE = 0.05  # of the rows: those that it lacks, and those of its own whose shards have gone


def renew_approximations(folder: Path, reader: Reader, progress: Progress) -> None:
    """No lock is held while building. If a shard is replaced meanwhile, the next run builds."""
    for shards, documents in reader.read(_in_need):

        def report(done: int, size: int = len(documents)) -> None:
            progress("Clustering vectors", done, size)

        report(0)
        index = approximate.build(list(shards.values()), documents, report)
        with transaction(folder, patient=True) as connection:
            if not live_files(connection).issuperset(shards):
                continue  # It may hold the codes of a document that has just been deleted.
            approximate.write(path := new_file(folder, "faiss"), index)
            others = {
                file: own
                for file, own in approximations(connection).items()
                if not own.keys() & shards
            }
            covered = {file: shard.size for file, shard in shards.items()}
            write_approximations(connection, others | {path.name: covered})


def _in_need(snapshot: Snapshot) -> list[tuple[dict[str, Shard], Longs]]:
    """Each such set's shards by their files, and the document of each row."""
    found = []
    for vector_set in snapshot.serving_sets:
        embedded = snapshot.embedded(vector_set)
        if embedded.passages >= THRESHOLD:
            sizes = {own.file: len(own.documents) for own in embedded.shards}
            covered = embedded.approximation[1] if embedded.approximation else {}
            stale = sum(rows for _, rows in sizes.items() ^ covered.items())
            if stale > _STALE * sum(sizes.values()):
                shards = {file: Shard(snapshot.files[file]) for file in sizes}
                found.append((shards, np.concatenate([own.documents for own in embedded.shards])))
    return found
