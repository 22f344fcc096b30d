"""Read a user's text file as numbered lines, whatever its encoding and line ends."""

import io
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO

from searchlab.errors import InputError, SearchlabError, UsageError
from searchlab.files import expand_home

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 64_000_000
_SAMPLE_BYTES = 1 << 18


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Stream the lines that are not blank."""
    with ExitStack() as stack:
        file = _open_seekable(path, stack)
        encoding = encoding or _detect_encoding(file, path)
        try:
            # Bad bytes become lone surrogates, so that their line is known when they are found.
            text = stack.enter_context(io.TextIOWrapper(file, encoding, "surrogateescape"))
        except LookupError:
            raise UsageError(f"'{encoding}' is not the name of a text encoding.") from None
        number = 0
        try:
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InputError(path, number, f"it exceeds {MAX_LINE_CHARACTERS:,} characters")
                if not line.isascii():
                    line.encode()
                    line = line.lstrip("\ufeff")  # Files joined by `cat` keep their marks.
                if line and not line.isspace():
                    yield number, line
        except UnicodeError as error:
            number += not isinstance(error, UnicodeEncodeError)  # The decoder failed on the next.
            cause = f"this is not {encoding} text; name the right one with --encoding"
            raise InputError(path, number, cause) from None


def _open_seekable(path: Path, stack: ExitStack) -> BinaryIO:
    try:
        file = stack.enter_context(expand_home(path).open("rb"))
    except OSError as error:
        raise SearchlabError(f"Cannot read {path}: {error.strerror}.") from None
    if file.seekable():
        return file
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def _detect_encoding(file: BinaryIO, path: Path) -> str:
    import chardet  # Searching reads no file, and is spared this.

    # ASCII says nothing about an encoding, so the sample starts at the first block with more.
    sample = head = file.read(_SAMPLE_BYTES)
    while sample and sample.isascii():
        sample = file.read(_SAMPLE_BYTES)
    sample = sample + file.read(_SAMPLE_BYTES) if sample else head
    file.seek(0)
    encoding = chardet.detect(
        sample,
        max_bytes=2 * _SAMPLE_BYTES,
        prefer_superset=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
    )["encoding"]
    if encoding is None:
        raise SearchlabError(
            f"{path} is not plain text: it may be compressed, binary or half written."
        )
    if not sample.isascii() and not encoding.lower().startswith("utf"):
        log.warning(
            "%s is not valid UTF-8 and is read as %s; if that is wrong, give --encoding "
            "(with utf-8, it names the line at fault).",
            *(path, encoding),
        )
    return encoding
