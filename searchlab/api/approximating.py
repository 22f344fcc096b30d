"""Give a large set of vectors its approximate index, and renew one that has fallen behind."""

from pathlib import Path

from searchlab.api.progress import Progress
from searchlab.store.catalog import approximations, write_approximations
from searchlab.store.snapshot import Reader, Snapshot
from searchlab.store.transaction import new_file, transaction
from searchlab.vectors import approximate
from searchlab.vectors.shard import Shard

# Below this an exact search takes some tens of milliseconds at most.
THRESHOLD = 200_000
_STALE = 0.05  # of the rows: those that it lacks, and those of its own that have gone


def renew_approximations(folder: Path, reader: Reader, progress: Progress) -> None:
    """No lock is held while building. Shards that a writer replaces meanwhile stay exact."""
    for shards in reader.read(_in_need):
        size = sum(own.size for own in shards.values())

        def report(done: int, size: int = size) -> None:
            progress("Clustering vectors", done, size)

        report(0)
        index = approximate.build(list(shards.values()), report)
        with transaction(folder, patient=True) as connection:
            approximate.write(path := new_file(folder, "faiss"), index)
            others = {
                file: own
                for file, own in approximations(connection).items()
                if not own.keys() & shards
            }
            covered = {file: shard.size for file, shard in shards.items()}
            write_approximations(connection, others | {path.name: covered})


def _in_need(snapshot: Snapshot) -> list[dict[str, Shard]]:
    found = []
    for vector_set in snapshot.serving_sets:
        embedded = snapshot.embedded(vector_set)
        if embedded.passages >= THRESHOLD:
            sizes = {own.file: len(own.documents) for own in embedded.shards}
            covered = embedded.approximation[1] if embedded.approximation else {}
            if sum(rows for _, rows in sizes.items() ^ covered.items()) > _STALE * sum(
                sizes.values()
            ):
                found.append({file: Shard(snapshot.folder / file) for file in sizes})
    return found
