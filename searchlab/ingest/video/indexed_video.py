"""The file of a video that is in an index: its frames and its bytes, if it is still the same."""

import json
import os
from collections.abc import Sequence
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, BinaryIO

from searchlab.errors import UnreadableError
from searchlab.ingest.databases import open_bytes
from searchlab.ingest.file_state import settled_stamp, sha256_of
from searchlab.ingest.parts import ImagePart, IndexedFile

if TYPE_CHECKING:
    from PIL.Image import Image

_RUN = 16  # frames that are decoded in one go
_KNOWN_FILES = 1024

# By a file's device, inode and stamp. A film that was copied or touched is hashed only once.
_digests: dict[tuple[int, int, str], str] = {}


def video_parts(file: IndexedFile) -> list[ImagePart]:
    frames = file.layout.frames or [] if file.layout else []
    times, sha256 = [seconds for seconds, _ in frames], _sha256(file)
    runs = _FrameRuns(file, times)
    return [
        ImagePart(f"{sha256} {seconds}", partial(runs.read, place), seconds)
        for place, seconds in enumerate(times)
    ]


def read_frames(file: IndexedFile, times: Sequence[float], side: int) -> list["Image"]:
    from searchlab.ingest.video.container import open_video  # Listing the parts needs no decoder.

    with open_unchanged(file) as raw, open_video(raw, file.path) as video:
        return [video.image(frame, side) for frame in video.frames_at(times)]


def open_unchanged(file: IndexedFile) -> BinaryIO:
    """The open file is checked and not its path, which could be pointed elsewhere in between."""
    try:
        if file.path.exists() and not file.path.is_file():  # Opening a pipe would wait for good.
            raise UnreadableError(file.path, "it is no longer a file")
        raw = open_bytes(file.path)
        try:
            if not _is_same(raw, file):
                raise UnreadableError(file.path, "it has changed since it was indexed")
            raw.seek(0)
        except BaseException:
            raw.close()
            raise
    except OSError as error:
        raise UnreadableError(file.path, error) from None
    return raw


def _is_same(raw: BinaryIO, file: IndexedFile) -> bool:
    if raw.seek(0, os.SEEK_END) != file.state.size:
        return False
    stamp = settled_stamp(facts := os.fstat(raw.fileno()))
    if stamp and stamp == file.state.own_stamp:
        return True
    if not (digest := _digests.get(key := (facts.st_dev, facts.st_ino, stamp))):
        raw.seek(0)
        digest = sha256_of(raw)
        if len(_digests) >= _KNOWN_FILES:
            _digests.clear()
        if stamp:
            _digests[key] = digest
    return digest == _sha256(file)


def _sha256(file: IndexedFile) -> str:
    return str(json.loads(file.metadata).get("sha256", ""))


class _FrameRuns:
    """A seek decodes all since the last key frame, so a frame's neighbours are taken on the way."""

    def __init__(self, file: IndexedFile, times: list[float]) -> None:
        self._file, self._times = file, times
        self._waiting: dict[tuple[int, int], Image] = {}
        self._lock = Lock()

    def read(self, place: int, side: int) -> "Image":
        with self._lock:
            if (place, side) not in self._waiting:
                first = place - place % _RUN
                images = read_frames(self._file, self._times[first : first + _RUN], side)
                self._waiting |= {(at, side): image for at, image in enumerate(images, first)}
            return self._waiting.pop((place, side))
