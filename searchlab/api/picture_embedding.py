"""The pictures' part of `embed`: which model looks at them, and their vectors by the shard."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from searchlab.arrays import Floats, Longs
from searchlab.encoding import job
from searchlab.encoding.hub import fetch_model
from searchlab.encoding.job import Row
from searchlab.encoding.names import is_folder
from searchlab.encoding.picture_encoder import PictureEncoder
from searchlab.encoding.picture_model import PictureModel, read_picture_model
from searchlab.errors import UnreadableError
from searchlab.ingest.pictures import PictureFile
from searchlab.store.embedded import picture_model_folder
from searchlab.store.snapshot import Reader, Snapshot
from searchlab.store.vector_sets import PictureSettings, find_vectors

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)

_GROUP = 32
_DECODERS = 4  # At most, since the largest picture takes a gigabyte to decode.
_NAMED_FILES = 20


def open_vit(name: str, earlier: PictureSettings | None) -> tuple[PictureModel, PictureSettings]:
    """With the same name, it is the `earlier` revision."""
    is_same = earlier and earlier.model == name
    folder = (
        picture_model_folder(earlier)
        if earlier and is_same
        else fetch_model(name, for_pictures=True)
    )
    vit = read_picture_model(name, folder)
    if earlier and is_same and vit.stamp() == earlier.stamp:
        return vit, earlier
    revision = None if is_folder(name) else folder.name
    return vit, PictureSettings(name, vit.fingerprint(), revision, str(folder), vit.stamp())


@dataclass
class PictureJob:
    """A picture is known by its bytes, so one that was only renamed is not embedded again."""

    reader: Reader
    encoder: PictureEncoder
    salt: str
    threads: int
    on_pictures: Callable[[float], None]
    embedded: int = 0
    reused: int = 0
    unreadable: int = 0  # These stay without vectors, until `index` has seen their files.

    def shards(self, numbers: Longs) -> Iterator[tuple[list[Row], Floats]]:
        rows: list[Row] = []
        vectors: dict[bytes | None, Floats] = {}
        opened = time.monotonic()
        for start in range(0, len(numbers), _GROUP):
            self.on_pictures(start)
            files = self.reader.read(partial(_files, numbers[start : start + _GROUP]))
            rows += self._embed(files, vectors)
            is_due = time.monotonic() - opened >= job.SHARD_SECONDS or len(rows) >= job.SHARD_ROWS
            if rows and (is_due or start + _GROUP >= len(numbers)):
                yield rows, np.stack([vectors[row.input_hash] for row in rows])
                rows, vectors, opened = [], {}, time.monotonic()
        self.on_pictures(len(numbers))

    def _embed(
        self, files: dict[int, PictureFile], vectors: dict[bytes | None, Floats]
    ) -> list[Row]:
        """It adds the rows' vectors to those that wait for a shard."""
        keys = {
            number: hashlib.sha256(f"{self.salt} {file.sha256}".encode()).digest()[:16]
            for number, file in files.items()
        }
        stored = self.reader.read(
            lambda own: find_vectors(own.folder, own.connection, list(keys.values()))
        )
        vectors.update(stored.items())
        unknown = [number for number in files if keys[number] not in vectors]
        images: dict[bytes, Image] = {}
        with ThreadPoolExecutor(min(self.threads, _DECODERS)) as pool:
            for number, image in [(own, pool.submit(files[own].read)) for own in unknown]:
                try:
                    images[keys[number]] = image.result()
                except UnreadableError as error:
                    self.unreadable += 1
                    if self.unreadable <= _NAMED_FILES:
                        log.warning("Skipped %s: %s.", *error.args)
        if images:
            made = self.encoder.encode(list(images.values()), self.threads)
            vectors.update(zip(images, made, strict=True))
        rows = [Row(number, 0, 0, key) for number, key in keys.items() if key in vectors]
        self.embedded += len(rows)
        self.reused += len(rows) - len(images)
        return rows


def _files(numbers: Longs, snapshot: Snapshot) -> dict[int, PictureFile]:
    return {stored.number: snapshot.picture_file(stored) for stored in snapshot.documents(numbers)}
