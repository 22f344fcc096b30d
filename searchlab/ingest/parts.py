"""The parts of a document that an encoder reads. A format's row says which a document has."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from searchlab.ingest.extract.extracted import Layout
from searchlab.ingest.file_state import FileState

if TYPE_CHECKING:
    from PIL.Image import Image

# Twice what the usual models see, so that their own resizing decides the result.
MODEL_SIDE = 448


@dataclass(frozen=True)
class TextPart:
    title: str
    text: str
    outline: str | None = None  # With one, each section is read apart.


@dataclass(frozen=True)
class ImagePart:
    """An index holds no pixels, so they are decoded from the user's file when they are needed."""

    sha256: str  # equal for two parts only if their pixels are
    decode: Callable[[int], "Image"]
    seconds: float | None = None  # of a video's frame

    def read(self, side: int = MODEL_SIDE) -> "Image":
        """Upright RGB pixels. A large image is reduced, but to no less than `side`.

        Raises UnreadableError if the file has gone, or has changed since it was indexed.
        """
        return self.decode(side)


Part = TextPart | ImagePart


class IndexedFile(NamedTuple):
    """What an index knows of a document's file, from which its format lists the images."""

    path: Path
    metadata: str  # the document's, as JSON
    state: FileState
    layout: Layout | None
