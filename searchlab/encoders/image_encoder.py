"""What the encoders of pictures share: an image is one passage, decoded when it is embedded."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from searchlab.arrays import Floats
from searchlab.cancellation import stop_if_cancelled
from searchlab.encoders.encoder import Batches, Encoder, Passage, Splitter
from searchlab.errors import UnreadableError
from searchlab.ingest.parts import ImagePart
from searchlab.vectors.passage_rows import image_place

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)

_BATCH_SIZE, _BATCH_SIZE_A_THREAD = 32, 4  # at most
_DECODERS = 4  # At most, since the largest picture takes a gigabyte to decode.
_NAMED_FILES = 20


@dataclass(frozen=True)
class ImageInput:
    """It is hashed by its file's bytes, so a picture that was only renamed keeps its vector."""

    part: ImagePart

    def __len__(self) -> int:
        return 0

    def tobytes(self) -> bytes:
        return f" {self.part.sha256}".encode()


class ImageSplitter(Splitter[ImagePart, ImageInput]):
    overhead = 10_000

    def split(self, parts: Iterable[ImagePart]) -> Iterator[Iterator[Passage[ImageInput]]]:
        for part in parts:
            place = image_place(part.seconds)
            yield iter([Passage(ImageInput(part), place, place)])


class ImageEncoder(Encoder[ImageInput]):
    def __init__(self, dimensions: int, precision: str, threads: int | None) -> None:
        self.dimensions, self.precision, self._threads = dimensions, precision, threads or 1
        self._named: set[object] = set()  # the files that could not be read

    @abstractmethod
    def encode_images(self, images: list["Image"]) -> Floats: ...

    def encode_alone(self, item: ImageInput) -> Floats:
        vector: Floats = self.encode_images([item.part.read()])[0]
        return vector

    def batches(self, inputs: Sequence[ImageInput]) -> Batches:
        size = min(_BATCH_SIZE_A_THREAD * self._threads, _BATCH_SIZE)
        for start in range(0, len(inputs), size):
            if images := self._decode(inputs[start : start + size]):
                yield start + np.array(list(images)), self.encode_images(list(images.values()))

    def _decode(self, inputs: Sequence[ImageInput]) -> dict[int, "Image"]:
        """The images that can be read, by their places."""
        images, pool = {}, ThreadPoolExecutor(min(self._threads, _DECODERS))
        try:
            for place, image in enumerate([pool.submit(item.part.read) for item in inputs]):
                stop_if_cancelled()
                try:
                    images[place] = image.result()
                except UnreadableError as error:
                    if error.args[0] not in self._named and len(self._named) < _NAMED_FILES:
                        self._named.add(error.args[0])
                        log.warning("Skipped %s: %s.", *error.args)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return images
