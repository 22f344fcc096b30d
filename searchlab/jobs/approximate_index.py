"""Give a large set of vectors its approximate index, and renew one that has fallen behind."""

from pathlib import Path

import numpy as np

from searchlab.arrays import Longs
from searchlab.progress import Progress
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.transaction import new_file
from searchlab.store.writer import open_writer
from searchlab.vectors import approximate
from searchlab.vectors.shard import Shard

# Below this an exact search takes some tens of milliseconds at most.
THRESHOLD = 200_000
# An index is built again once this share of the rows has been added or dropped since.
_STALE = 0.05


def renew_approximations(folder: Path, reader: FolderReader, progress: Progress) -> None:
    """No lock is held while building. If a shard is replaced meanwhile, the next run builds."""
    for shards, documents in reader.read(_sets_to_cluster):

        def report(done: int, size: int = len(documents)) -> None:
            progress("Clustering vectors", done, size)

        report(0)
        try:
            built = approximate.build(list(shards.values()), documents, report)
        except FileNotFoundError as error:
            if Path(error.filename or "").name not in shards:
                raise
            continue
        with open_writer(folder, patient=True) as writer:
            if not writer.has_files(shards):
                continue  # It may hold the codes of a document that has just been deleted.
            approximate.write(path := new_file(folder, "faiss"), built)
            writer.add_approximation(
                path.name, {file: shard.size for file, shard in shards.items()}
            )


def _sets_to_cluster(snapshot: FolderSnapshot) -> list[tuple[dict[str, Shard], Longs]]:
    """For each set that needs a new index: its shards by file, and each row's document."""
    found = []
    for vector_set in snapshot.serving_sets:
        vectors = snapshot.vectors_of(vector_set)
        if vectors.passage_count >= THRESHOLD:
            sizes = {shard.file: len(shard.documents) for shard in vectors.shards}
            covered = vectors.approximation[1] if vectors.approximation else {}
            stale = sum(rows for _, rows in sizes.items() ^ covered.items())
            if stale > _STALE * sum(sizes.values()):
                shards = {file: Shard(snapshot.files[file]) for file in sizes}
                found.append(
                    (shards, np.concatenate([shard.documents for shard in vectors.shards]))
                )
    return found
