"""Pictures as people save them."""

import hashlib
import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile, ImageOps
from support import ids, python, read_documents, saved
from tiny_pictures import as_bytes, drawn

import searchlab
from searchlab import SearchlabError
from searchlab.ingest import pictures
from searchlab.ingest.pictures import decode

CLEAN = drawn(0)
GREY = CLEAN.convert("L")
FRAMES = {"save_all": True, "append_images": [drawn(1)]}


def distance(image, other):
    assert image.size == other.size
    return np.abs(np.asarray(image, float) - np.asarray(other.convert("RGB"), float)).mean()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = orientation, "A secret camera"
    return exif


def png_header(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"")


FORMS = {
    "jpeg": (CLEAN, "JPEG", {"quality": 95}),
    "progressive": (CLEAN, "JPEG", {"quality": 95, "progressive": True}),
    "cmyk": (CLEAN.convert("CMYK"), "JPEG", {"quality": 95}),
    "a phone's second picture": (CLEAN, "MPO", {"quality": 95, **FRAMES}),
    "damaged exif": (CLEAN, "JPEG", {"quality": 95, "exif": b"Exif\0\0II*\0\x08\0\0\0\xff\xff"}),
    "exif that is none": (CLEAN, "PNG", {"exif": b"Exif\0\0nonsense"}),
    "opaque alpha": (CLEAN.convert("RGBA"), "PNG", {}),
    "palette": (CLEAN.quantize(), "PNG", {}),
    "animated png": (CLEAN, "PNG", FRAMES),
    "webp": (CLEAN, "WEBP", {"quality": 95}),
    "animated webp": (CLEAN, "WEBP", {"lossless": True, **FRAMES}),
    "grey": (GREY, "JPEG", {"quality": 95}),
    "grey with alpha": (GREY.convert("LA"), "PNG", {}),
    "grey in 16 bits": (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG", {}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_pixels(form):
    image, kind, options = FORMS[form]
    found = decode(as_bytes(image, kind, **options) + b"a motion photo's film", form)
    assert (found.width, found.height, found.image.mode) == (48, 32, "RGB")
    assert distance(found.image, GREY if "grey" in form else CLEAN) < 5


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "RGB", "L"])
def test_what_is_transparent_is_white(mode):
    hidden = {"P": 0, "L": 0, "RGB": (0, 0, 0)}.get(mode)
    options = {} if hidden is None else {"transparency": hidden}
    image = decode(as_bytes(Image.new(mode, (4, 4)), **options), mode).image
    assert image.getextrema() == ((255, 255),) * 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_picture_is_turned_as_its_exif_says(kind, orientation):
    data = as_bytes(CLEAN, kind, exif=turned(orientation))
    expected, found = ImageOps.exif_transpose(Image.open(io.BytesIO(data))), decode(data, kind)
    assert (found.width, found.height) == expected.size
    assert distance(found.image, expected) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_large_picture_is_reduced_and_keeps_its_stated_size(kind):
    found = decode(as_bytes(drawn(0, (1200, 800)), kind), kind, side=100)
    assert (found.image.size, found.width, found.height) == ((150, 100), 1200, 800)


def test_an_oversized_picture_is_refused_by_its_header(monkeypatch):
    jpeg, webp = as_bytes(CLEAN, "JPEG"), bytearray(as_bytes(CLEAN, "WEBP", lossless=True))
    webp[21:25] = (16_000 << 14 | 16_000).to_bytes(4, "little")
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    for data in (
        png_header(12_000, 10_001),
        png_header(70_000, 1),
        jpeg.replace(struct.pack(">BHH", 8, 32, 48), struct.pack(">BHH", 8, 60_000, 60_000)),
        bytes(webp),
    ):
        with pytest.raises(SearchlabError, match="at most 120,000,000 pixels"):
            decode(data, "big")


def test_an_oversized_file_is_refused_by_its_size():
    with saved(as_bytes(CLEAN), "big.png").open("ab") as file:
        file.truncate(pictures.MAX_BYTES + 1)
    with pytest.raises(SearchlabError, match="at most 200,000,000 bytes"):
        read_documents("big.png", images=True)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_picture_that_is_cut_short_says_so(kind):
    data = as_bytes(drawn(0, (200, 200)), kind)
    for size in (14, len(data) // 2, len(data) - 100):
        with pytest.raises(SearchlabError, match="cut short or damaged"):
            decode(data[:size], kind)


@settings(max_examples=150)
@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.integers(0, 9999), st.integers(0, 255))
def test_a_damaged_byte_gives_pixels_or_a_message(kind, place, byte):
    data = bytearray(as_bytes(CLEAN, kind, exif=turned(6)))
    data[place % len(data)] = byte
    try:
        outcome = decode(bytes(data), "it").image.mode
    except SearchlabError as error:
        outcome = str(error)
    assert outcome == "RGB" or outcome.startswith("Cannot read it: ")


@pytest.mark.parametrize("kind", ["GIF", "BMP", "TIFF", "EPS", "ICO"])
def test_no_other_decoder_runs(kind):
    with pytest.raises(SearchlabError, match="no JPEG, PNG or WebP"):
        decode(as_bytes(CLEAN, kind), kind)


def test_a_folder_is_read_by_content_and_names_what_it_skips(command):
    jpeg = as_bytes(CLEAN, "JPEG", exif=turned(6))
    for name in ("IMG_1.JPG", "wrong.png", "bare", "été 2.txt"):
        saved(jpeg, f"f/{name}")
    bad = {"cut.jpg": jpeg[:-99], "empty.png": b"", "page.jpg": b"<html>404", "a.HEIC": b"\0\0\0"}
    for name, data in (bad | {"note.txt": "words"}).items():
        saved(data, f"f/{name}")
    preview = searchlab.Index("x").preview("f", images=True)
    assert {Path(file.path).name for file in preview.skipped} == set(bad)
    result = command("index", "x", "f", "--images")
    assert result.stdout.startswith("5 added, 0 updated, 0 removed, 0 unchanged, 4 skipped")
    causes = "cut.jpg: the picture is cut", "empty.png: it is empty", "page.jpg: it is no JPEG"
    assert all(
        text in result.stderr for text in (*causes, "a.HEIC: it is no JPEG", "searchlab embed x")
    )
    document = searchlab.Index("x").document("f/IMG_1.JPG")
    facts = {"extension": "jpg", "width": 32, "height": 48}
    facts |= {"path": document.id, "modified": document.metadata["modified"]}
    assert document.metadata == facts | {"sha256": hashlib.sha256(jpeg).hexdigest()}
    assert (document.title, document.text, document.is_picture) == ("IMG_1.JPG", "", True)


def test_pictures_are_read_only_when_asked_for_and_that_is_remembered(command):
    for name, data in {"a.png": as_bytes(CLEAN), "b.txt": "b", "c.txt": "c"}.items():
        saved(data, f"f/{name}")
    assert "`index --images` reads): f/a.png." in command("index", "x", "f").stderr
    assert "`index --images`" in command("index", "y", "f/a.png", status=1).stderr
    index = searchlab.Index("x")
    assert index.update("f", images=True).added == 1
    saved(as_bytes(drawn(1)), "f/d.png")
    assert index.update().added == 1
    assert index.update("f", images=False).removed == 2
    assert index.update("f", images=True).added == 2


def test_a_picture_from_a_pipe_is_refused():
    saved(as_bytes(CLEAN), "a.png")
    code = "import searchlab; searchlab.Index('x').update('-', images=True)"
    with Path("a.png").open("rb") as stdin:
        assert "give it a file" in python(code, stdin=stdin).stderr


def test_a_picture_that_is_half_written_is_no_hit_until_it_is_whole():
    data, index = as_bytes(CLEAN), searchlab.Index("x")
    index.update(saved(data, "f/beach.png").parent, images=True)
    saved(data[:50], "f/beach.png")
    assert index.update().skipped == 1
    assert index.search("beach") == []
    saved(data, "f/beach.png")
    assert index.update().added == 1
    [hit] = index.search("beach")
    assert (hit.is_picture, hit.changed) == (True, False)


def test_without_pillow_the_error_names_the_extra_and_search_needs_none():
    searchlab.Index("x").update(saved(as_bytes(CLEAN), "beach.png"), images=True)
    result = python(
        "import sys, searchlab; sys.modules['PIL'] = sys.modules['torch'] = None\n"
        "print(searchlab.Index('x').search('beach')[0].id)\n"
        "searchlab.Index('y').update('beach.png', images=True)"
    )
    assert result.stdout == "beach.png\n"
    assert "pip install '.[images]'" in result.stderr


def test_a_thumbnail_is_upright_small_and_free_of_metadata():
    large = drawn(0, (960, 640))
    options = {"exif": turned(6), "comment": b"secret", "xmp": b"secret", "icc_profile": b"secret"}
    index = searchlab.Index("x")
    index.update(saved(as_bytes(large, "JPEG", **options), "a.jpg"), images=True)
    data = index.thumbnail("a.jpg", 48)
    image = Image.open(io.BytesIO(data))
    assert (image.format, b"secret" in data, len(image.getexif())) == ("JPEG", False, 0)
    assert distance(image, CLEAN.transpose(Image.Transpose.ROTATE_270)) < 6
    assert Image.open(io.BytesIO(index.thumbnail("a.jpg"))).size == (213, 320)


def test_a_thumbnail_is_only_ever_of_the_indexed_picture():
    picture, index = saved(as_bytes(CLEAN), "f/a.png"), searchlab.Index("x")
    saved("text", "f/b.txt")
    index.update("f", [{"id": "forged", "text": "a", "sha256": "0", "width": 1}], images=True)
    assert ids(index.search("png")) == ["f/a.png"]
    refusals = {"f/b.txt": "not a picture", "forged": "not a picture", "../a": "No document"}
    for key, message in refusals.items():
        with pytest.raises(SearchlabError, match=message):
            index.thumbnail(key)
    with pytest.raises(searchlab.UsageError, match="from 1 to 4,096"):
        index.thumbnail("f/a.png", 0)
    picture.unlink()
    with pytest.raises(SearchlabError, match="No such file"):
        index.thumbnail("f/a.png")
    picture.symlink_to(saved(as_bytes(drawn(1)), "private.png").absolute())
    with pytest.raises(SearchlabError, match="changed since"):
        index.thumbnail("f/a.png")
