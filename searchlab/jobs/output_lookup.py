"""Find an output's vectors by the hashes of their inputs, in bounded memory."""

import logging
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from searchlab.arrays import Floats
from searchlab.encoders.encoder import EmbeddingModel
from searchlab.errors import SearchlabError
from searchlab.store.hash_table import HashTable
from searchlab.vector_files.manifest import Manifest, OutputShard
from searchlab.vector_files.shard_files import read_column, read_vectors

log = logging.getLogger(__name__)


def backend_of(manifest: Manifest, model: EmbeddingModel) -> str:
    return manifest.backend or model.first_backend


def warn_of_other_backend(folder: Path, manifest: Manifest, model: EmbeddingModel) -> None:
    if (backend := backend_of(manifest, model)) != model.backend:
        log.warning(
            "%s has vectors that %s made. %s now runs in %s, which cannot match them to its "
            "passages, so their text is embedded again.",
            *(folder, backend, model.name, model.backend),
        )


class OutputLookup:
    def __init__(self, scratch: Path) -> None:
        self._places = HashTable()
        self._shards: list[tuple[Path, int, int]] = []
        self._vectors = lru_cache(maxsize=2)(self._map)
        self._unpacked = TemporaryFile(dir=scratch)  # noqa: SIM115
        self._offsets: dict[Path, int] = {}

    def add(self, folder: Path, manifest: Manifest, shards: Sequence[OutputShard]) -> list[bool]:
        """Returns whether each is whole. What a damaged one held is embedded again."""
        return [self._add(folder / shard.file, shard.rows, manifest.dimensions) for shard in shards]

    def find(self, hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        places = self._places.find(hashes)
        return {
            key: np.array(self._vectors(*self._shards[shard])[row]) for shard, row, key in places
        }

    def close(self) -> None:
        self._places.close()
        self._unpacked.close()

    def _map(self, path: Path, rows: int, dimensions: int) -> Floats:
        """Parquet is read only whole, so it is unpacked once: a new export may be in any order."""
        if path.suffix == ".npy":
            return read_vectors(path, rows, dimensions)
        if path not in self._offsets:
            self._offsets[path] = self._unpacked.seek(0, os.SEEK_END)
            self._unpacked.write(read_vectors(path, rows, dimensions).data)
            self._unpacked.flush()
        return np.memmap(self._unpacked, np.float32, "r", self._offsets[path], (rows, dimensions))

    def _add(self, path: Path, rows: int, dimensions: int) -> bool:
        try:
            hashes = read_column(path, "hash", rows)
            if not np.allclose(
                np.linalg.norm(read_vectors(path, rows, dimensions), axis=1), 1, atol=1e-3
            ):
                raise SearchlabError(f"{path} is damaged (its rows are not of unit length)")
        except SearchlabError as error:
            log.warning("%s, so its text is embedded again.", str(error).split("; run ")[0])
            return False
        self._places.add(len(self._shards), map(bytes.fromhex, hashes))
        self._shards.append((path, rows, dimensions))
        return True
