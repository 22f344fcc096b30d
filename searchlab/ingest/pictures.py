"""JPEG, PNG and WebP files as upright RGB pixels. Pillow is imported only to decode one."""

import hashlib
import io
import json
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from searchlab.errors import UnreadableError, import_extra
from searchlab.files import expand_home
from searchlab.ingest.databases import open_bytes
from searchlab.ingest.parts import MODEL_SIDE, ImagePart

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURE = "picture"  # the format of its file
MAX_BYTES = 200_000_000
MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535

# Each decoder is called by name, since `Image.open` would try all that Pillow has.
_DECODERS = {
    "Jpeg": re.compile(rb"\xff\xd8\xff"),
    "Png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "WebP": re.compile(rb"RIFF.{4}WEBP(?:VP8|V?P?\Z)", re.DOTALL),
}
# A file with such a name is meant as a picture, so its owner hears why it is left out.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp"),
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jxl", ".tif", ".tiff"),
)
_ORIENTATION = 0x0112
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_TOO_LONG = f"a picture's file can have at most {MAX_BYTES:,} bytes"
_TOO_LARGE = f"a picture can have at most {MAX_PIXELS:,} pixels, and {MAX_SIDE:,} on a side"


class Picture(NamedTuple):
    image: "Image"  # perhaps reduced
    width: int  # upright, at its full size
    height: int


class PictureFile(NamedTuple):
    """An indexed picture. The index holds no pixels, only where they are."""

    path: Path
    sha256: str

    def read(self, side: int = MODEL_SIDE) -> "Image":
        """The bytes that are checked are those that are decoded."""
        if self.path.exists() and not self.path.is_file():  # Opening a pipe would wait for good.
            raise UnreadableError(self.path, "it is no longer a file")
        data = load(self.path)
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise UnreadableError(self.path, "it has changed since it was indexed")
        return decode(data, self.path, side).image


def parts(path: Path, metadata: str) -> list[ImagePart]:
    sha256 = json.loads(metadata).get("sha256", "")
    return [ImagePart(sha256, PictureFile(path, sha256).read)]


def query_part(given: str | os.PathLike[str] | bytes) -> ImagePart:
    """A picture's file or content as a query. It is decoded now, so that a bad one fails early."""
    data, name = (given, "the picture given") if isinstance(given, bytes) else (load(given), given)
    image = decode(data, name).image
    return ImagePart(hashlib.sha256(data).hexdigest(), lambda _: image)


def decoder_of(head: bytes) -> str | None:
    return next((name for name, magic in _DECODERS.items() if magic.match(head)), None)


def load(path: str | os.PathLike[str]) -> bytes:
    try:
        with open_bytes(expand_home(path)) as file:
            return read_bytes(file, path)
    except (OSError, ValueError) as error:
        raise UnreadableError(path, error) from None


def read_bytes(file: BinaryIO, name: object) -> bytes:
    try:
        is_large = file.seekable() and file.seek(0, os.SEEK_END) > MAX_BYTES
        if file.seekable():
            file.seek(0)
        data = b"" if is_large else file.read(MAX_BYTES + 1)  # A pipe states no size.
    except OSError as error:
        raise UnreadableError(name, error) from None
    if is_large:
        raise UnreadableError(name, _TOO_LONG)
    return data


def decode(data: bytes, name: object, side: int = MODEL_SIDE) -> Picture:
    """An animation's first frame, on white. A large one is reduced, but to no less than `side`."""
    if len(data) > MAX_BYTES:
        raise UnreadableError(name, _TOO_LONG)
    if (decoder := decoder_of(data)) is None:
        cause = "it is no JPEG, PNG or WebP picture; convert it to one" if data else "it is empty"
        raise UnreadableError(name, cause)
    pillow = import_extra("PIL.Image", "images", name)
    plugin = import_extra(f"PIL.{decoder}ImagePlugin", "images", name)
    warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")  # of a camera's odd EXIF
    try:
        image = getattr(plugin, f"{decoder}ImageFile")(io.BytesIO(data))  # This reads the header.
        width, height = image.size
        if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
            raise UnreadableError(name, f"it is {width:,} × {height:,}, and {_TOO_LARGE}")
        image.draft(None, (side, side))
        image.load()
        turn = _turn(image)
        image = _as_rgb(pillow, image, side)
    except UnreadableError:
        raise
    except pillow.DecompressionBombError:
        raise UnreadableError(name, _TOO_LARGE) from None
    except Exception as error:  # Pillow's decoders fail in many ways.
        raise UnreadableError(name, f"the picture is cut short or damaged ({error})") from None
    if turn:
        image = image.transpose(pillow.Transpose[turn])
    is_sideways = turn not in (None, _TURNS[2], _TURNS[3], _TURNS[4])
    return Picture(image, *((height, width) if is_sideways else (width, height)))


def as_thumbnail(image: "Image", size: int) -> bytes:
    image.thumbnail((size, size))
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()


def _turn(image: "Image") -> str | None:
    """Damaged EXIF does not spoil the pixels."""
    with suppress(Exception):
        return _TURNS.get(image.getexif().get(_ORIENTATION, 1))
    return None


def _as_rgb(pillow: Any, image: "Image", side: int) -> "Image":
    """On a new canvas, which has none of the file's metadata."""
    if image.mode.startswith("I"):  # Pillow would clip 16 bits of grey, not scale them.
        image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    image = image.reduce(max(min(image.size) // side, 1))
    canvas: Image = pillow.new("RGB", image.size, "white")
    canvas.paste(image, mask=image if mode == "RGBA" else None)
    return canvas
