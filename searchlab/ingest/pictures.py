"""JPEG, PNG and WebP files as upright RGB pixels. Pillow is imported only to decode one."""

import hashlib
import io
import json
import os
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from searchlab.errors import UnreadableError, import_extra
from searchlab.files import expand_home
from searchlab.ingest.databases import open_bytes
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.formats import FORMATS
from searchlab.ingest.parts import MODEL_SIDE, ImagePart, IndexedFile

if TYPE_CHECKING:
    from PIL.Image import Image

    from searchlab.ingest.input_file import InputFile

MAX_BYTES = 200_000_000
MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535

_ORIENTATION = 0x0112
_SIDEWAYS = (5, 6, 7, 8)  # EXIF's orientations that swap the width and the height
_TOO_LONG = f"a picture's file can have at most {MAX_BYTES:,} bytes"
_TOO_LARGE = f"a picture can have at most {MAX_PIXELS:,} pixels, and {MAX_SIDE:,} on a side"


class Picture(NamedTuple):
    image: "Image"  # perhaps reduced
    width: int  # upright, at its full size
    height: int


def read_picture(file: "InputFile") -> Extracted:
    """The digest is in its metadata, so a picture that changes is a document that changes."""
    if file.is_pipe:
        raise UnreadableError(file.name, "an index keeps no copy of a picture, so give it a file")
    data = _read_bytes(file.raw, file.name)
    _, width, height = decode(data, file.name)  # All of it, to find any damage now.
    digest = hashlib.sha256(data).hexdigest()
    return Extracted("", "", None, {"width": width, "height": height, "sha256": digest})


def picture_parts(file: IndexedFile) -> list[ImagePart]:
    sha256 = json.loads(file.metadata).get("sha256", "")
    return [ImagePart(sha256, partial(_read_indexed, file.path, sha256))]


def _read_indexed(path: Path, sha256: str, side: int) -> "Image":
    """The file is read once, so the bytes that are checked are those that are decoded."""
    if path.exists() and not path.is_file():  # Opening a pipe would wait for good.
        raise UnreadableError(path, "it is no longer a file")
    data = load(path)
    if hashlib.sha256(data).hexdigest() != sha256:
        raise UnreadableError(path, "it has changed since it was indexed")
    return decode(data, path, side).image


def query_part(given: str | os.PathLike[str] | bytes) -> ImagePart:
    """A picture's file or content as a query. It is decoded now, so that a bad one fails early."""
    data, name = (given, "the picture given") if isinstance(given, bytes) else (load(given), given)
    image = decode(data, name).image
    return ImagePart(hashlib.sha256(data).hexdigest(), lambda _: image)


def load(path: str | os.PathLike[str]) -> bytes:
    try:
        with open_bytes(expand_home(path)) as file:
            return _read_bytes(file, path)
    except (OSError, ValueError) as error:
        raise UnreadableError(path, error) from None


def _read_bytes(file: BinaryIO, name: object) -> bytes:
    try:
        if file.seekable():  # A pipe states no size.
            if file.seek(0, os.SEEK_END) > MAX_BYTES:
                raise UnreadableError(name, _TOO_LONG)
            file.seek(0)
        return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UnreadableError(name, error) from None


def decode(data: bytes, name: object, side: int = MODEL_SIDE) -> Picture:
    """An animation's first frame, on white. A large one is reduced, but to no less than `side`."""
    if len(data) > MAX_BYTES:
        raise UnreadableError(name, _TOO_LONG)
    if (magic := FORMATS["picture"].match_magic(data)) is None:
        cause = "it is no JPEG, PNG or WebP picture; convert it to one" if data else "it is empty"
        raise UnreadableError(name, cause)
    decoder = magic.lastgroup  # It is called by name, since `Image.open` would try all of them.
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
        orientation = _orientation(image)
        image = _as_rgb(pillow, image, side)
    except UnreadableError:
        raise
    except pillow.DecompressionBombError:
        raise UnreadableError(name, _TOO_LARGE) from None
    except Exception as error:  # Pillow's decoders fail in many ways.
        raise UnreadableError(name, f"the picture is cut short or damaged ({error})") from None
    image.getexif()[_ORIENTATION] = orientation
    import_extra("PIL.ImageOps", "images", name).exif_transpose(image, in_place=True)
    return Picture(image, *((height, width) if orientation in _SIDEWAYS else (width, height)))


def as_thumbnail(image: "Image", size: int) -> bytes:
    image.thumbnail((size, size))
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()


def _orientation(image: "Image") -> int:
    """EXIF's number for it, or 1 for upright. Damaged EXIF does not spoil the pixels."""
    with suppress(Exception):
        if (orientation := image.getexif()[_ORIENTATION]) in range(1, 9):
            return int(orientation)
    return 1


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
