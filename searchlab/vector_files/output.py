"""An output of `encode`. It is built beside the old one, shard by shard, and then swapped in."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import numpy as np
from filelock import FileLock, Timeout

from searchlab.arrays import Floats
from searchlab.errors import SearchlabError
from searchlab.files import expand_home, sync
from searchlab.vector_files.manifest import (
    MANIFEST,
    Manifest,
    OutputShard,
    complete_manifest,
    read_manifest,
)
from searchlab.vector_files.shard_files import (
    Columns,
    files_of,
    read_column,
    read_vectors,
    write_shard,
)

_WORK = "searchlab-encoding"
_LOCK = ".encode.lock"
_SHARD_FILE = re.compile(r"[0-9]+-[0-9]{6}-[0-9a-f]{8}\.(npy|ids\.jsonl|parquet)")


class Output:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.work = folder / _WORK
        found = read_manifest(folder)
        self.old = found if found and found.complete else None
        self.unfinished = read_manifest(self.work)

    def add_shard(
        self, new: Manifest, columns: Columns, vectors: Floats, documents: int, digest: str
    ) -> OutputShard:
        """The shard is part of the work only after the next `commit`."""
        file = self._write(new, "parquet" if new.recipe.parquet else "npy", columns, vectors)
        new.shards.append(entry := OutputShard(file, len(vectors), documents, digest))
        return entry

    def add_unfinished(self, new: Manifest, columns: Columns, vectors: Floats) -> OutputShard:
        file = self._write(new, "npy", columns, vectors)
        new.spares.append(entry := OutputShard(file, len(vectors), 0, ""))
        return entry

    def commit(self, new: Manifest) -> None:
        new.write(self.work)
        if not (self.folder / MANIFEST).exists():
            replace(new, shards=[], spares=[]).write(self.folder)  # It says: not complete.

    def _write(self, new: Manifest, suffix: str, columns: Columns, vectors: Floats) -> str:
        # Names sort in the order of the rows, and none is used twice.
        file = f"{new.generation}-{len(new.shards):06}-{uuid4().hex[:8]}.{suffix}"
        write_shard(self.work / file, columns, vectors)
        return file

    def publish(self, new: Manifest, skipped: Iterable[Mapping[str, str | None]]) -> None:
        """It links or copies the shards, never moves them, so that a kill leaves the work whole."""
        for path in (file for shard in new.shards for file in files_of(self.work / shard.file)):
            target = self.folder / path.name
            target.unlink(missing_ok=True)
            try:
                target.hardlink_to(path)
            except OSError:
                shutil.copyfile(path, target)
                sync(target)
        replace(new, complete=True, spares=[]).write(self.folder, skipped)
        named = {file for shard in new.shards for file in files_of(self.folder / shard.file)}
        for path in self.folder.iterdir():
            if _SHARD_FILE.fullmatch(path.name) and path not in named:
                path.unlink()
        (self.work / MANIFEST).unlink()  # So `open_output` clears the work away.


@contextmanager
def open_output(folder: Path) -> Iterator[Output]:
    if folder.exists() and not (folder.is_dir() and _is_ours(folder)):
        raise SearchlabError(
            f"{folder} exists and is not an output of `encode`; choose another name."
        )
    existed = folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK, timeout=0):
            (folder / _WORK).mkdir(exist_ok=True)
            try:
                yield Output(folder)
            finally:
                if not (folder / _WORK / MANIFEST).exists():
                    shutil.rmtree(folder / _WORK, ignore_errors=True)
                if not existed and {path.name for path in folder.iterdir()} <= {_LOCK}:
                    shutil.rmtree(folder)
    except Timeout:
        raise SearchlabError(f"Another process is encoding into {folder}.") from None


def _is_ours(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    return read_manifest(folder) is not None or names <= {_WORK, "lost+found"}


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
