"""Choose what writes to an index. The cluster's client is imported only for an address."""

from pathlib import Path

from searchlab.errors import UsageError
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.progress import Progress, silent
from searchlab.store.folder_store import FolderStore
from searchlab.store.index_store import IndexStore
from searchlab.store.location import cluster_address, index_name


def open_store(
    folder: Path,
    reading: ReaderArguments | None = None,
    shards: int | None = None,
    replicas: int | None = None,
    progress: Progress = silent,
) -> IndexStore:
    """It refuses the options that this kind of index cannot follow."""
    if cluster_address(folder):
        from searchlab.cluster.writing.creation import Layout
        from searchlab.cluster.writing.store import ClusterStore
        from searchlab.cluster.writing.writer import no_images

        if reading and (reading.get("images") or reading.get("videos")):
            raise no_images(folder)
        return ClusterStore(folder, Layout(shards, replicas), progress)
    if shards is not None or replicas is not None:
        raise UsageError(
            f"Shards and replicas are for an index on a cluster, and {index_name(folder)} is local."
        )
    return FolderStore(folder)
