"""Read what `encode` wrote."""

import os

import numpy as np

from searchlab.arrays import Floats
from searchlab.errors import SearchlabError
from searchlab.files import expand_home
from searchlab.vector_files.manifest import complete_manifest
from searchlab.vector_files.shard_files import read_column, read_vectors


def load_vectors(folder: str | os.PathLike[str]) -> tuple[list[str], Floats]:
    """Each row's document id, and the rows as one float32 array in memory."""
    path = expand_home(folder)
    while True:
        manifest = complete_manifest(path)
        ids: list[str] = []
        vectors = np.empty((manifest.rows, manifest.dimensions), np.float32)
        try:
            for shard in manifest.shards:
                rows = read_vectors(path / shard.file, shard.rows, manifest.dimensions)
                vectors[len(ids) : len(ids) + shard.rows] = rows
                ids += read_column(path / shard.file, "id", shard.rows)
            return ids, vectors
        except SearchlabError:
            if complete_manifest(path) == manifest:  # Or a newer output has just taken its place.
                raise
