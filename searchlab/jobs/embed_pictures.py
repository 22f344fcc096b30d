"""The pictures' part of `embed`: which model looks at them, and their vectors by the shard."""

import hashlib
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from searchlab.arrays import Longs
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import is_folder
from searchlab.checkpoints.vit_checkpoint import PictureModel, read_picture_model
from searchlab.encoders import shard_job
from searchlab.encoders.passage_stream import Row
from searchlab.encoders.picture_encoder import PictureEncoder
from searchlab.encoders.shard_buffer import Commit, ShardBuffer, on_stop
from searchlab.errors import UnreadableError
from searchlab.ingest.pictures import PictureFile
from searchlab.jobs.group_sizes import paced
from searchlab.ranking.vector_models import picture_model_folder
from searchlab.store.snapshot import Reader, Snapshot
from searchlab.store.vector_sets import PictureSettings, find_vectors

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)

_GROUP = 32  # at most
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
    write: Callable[[Commit], None]
    on_pictures: Callable[[float], None]
    embedded: int = 0
    reused: int = 0
    unreadable: int = 0  # These stay without vectors, until `index` has seen their files.

    def run(self, numbers: Longs) -> None:
        buffer, done = ShardBuffer(self.write, shard_job.SHARD_SECONDS, shard_job.SHARD_ROWS), 0
        self.on_pictures(done)
        with on_stop(partial(buffer.commit, is_stopping=True)):
            for group in paced(numbers, 2 * self.threads, _GROUP):  # A core takes two at a time.
                self._embed(self.reader.read(partial(_files, group)), buffer)
                self.on_pictures(done := done + len(group))
                if buffer.is_due:
                    buffer.commit()
            buffer.commit()

    def _embed(self, files: dict[int, PictureFile], buffer: ShardBuffer) -> None:
        keys = {
            number: hashlib.sha256(f"{self.salt} {file.sha256}".encode()).digest()[:16]
            for number, file in files.items()
        }
        stored = self.reader.read(
            lambda own: find_vectors(own.folder, own.connection, list(keys.values()))
        )
        buffer.vectors.update(stored.items())
        unknown = {number: files[number] for number in files if keys[number] not in buffer.vectors}
        images = {keys[number]: image for number, image in self._decoded(unknown).items()}
        if images:
            made = self.encoder.encode(list(images.values()), self.threads)
            documents = {key: number for number, key in keys.items()}
            buffer.add_new(dict(zip(images, made, strict=True)), documents)
        rows = [Row(number, 0, 0, key) for number, key in keys.items() if key in buffer.vectors]
        buffer.add_finished(rows)
        self.embedded += len(rows)
        self.reused += len(rows) - len(images)

    def _decoded(self, files: dict[int, PictureFile]) -> dict[int, "Image"]:
        images, pool = {}, ThreadPoolExecutor(min(self.threads, _DECODERS))
        try:
            for number, image in {
                key: pool.submit(file.read) for key, file in files.items()
            }.items():
                try:
                    images[number] = image.result()
                except UnreadableError as error:
                    self.unreadable += 1
                    if self.unreadable <= _NAMED_FILES:
                        log.warning("Skipped %s: %s.", *error.args)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return images


def _files(numbers: Longs, snapshot: Snapshot) -> dict[int, PictureFile]:
    return {stored.number: snapshot.picture_file(stored) for stored in snapshot.documents(numbers)}
