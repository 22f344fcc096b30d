"""A user's file as bytes or as text, whatever its encoding, line ends and compression."""

import io
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from searchlab.errors import InputError, UnreadableError, UsageError
from searchlab.files import expand_home
from searchlab.ingest.compression import GZIP_MAGIC, Gunzipped
from searchlab.ingest.databases import open_bytes
from searchlab.ingest.fields import MAX_DOCUMENT_CHARACTERS, BadRecordError

log = logging.getLogger(__name__)

STDIN = "-"
_SAMPLE_BYTES = 1 << 18
_TERMINAL_CODES = b"\x1b\x08"  # Logs and manuals are full of them, and they would pass for binary.


class NotTextError(UnreadableError):
    """In a folder, this is expected of some files."""


class Start(NamedTuple):
    """How much of the file to pass over."""

    bytes: int = 0
    lines: int = 0


@contextmanager
def open_input(
    given: str | os.PathLike[str], encoding: str | None = None, start: Start | None = None
) -> Iterator["InputFile"]:
    """A pipe is copied to a temporary file, since readers look at the head first."""
    path = expand_home(given)
    name = "stdin" if given == STDIN else os.fspath(given)
    with ExitStack() as stack:
        try:
            raw: BinaryIO = sys.stdin.buffer
            if given != STDIN:
                raw = stack.enter_context(open_bytes(path))
            is_pipe = given == STDIN or not raw.seekable()
            if is_pipe:
                copy = stack.enter_context(tempfile.NamedTemporaryFile())
                shutil.copyfileobj(raw, copy)
                copy.flush()
                path = Path(copy.name)
                raw = stack.enter_context(path.open("rb"))
            file = InputFile(name, path, raw, is_pipe, encoding, start or Start())
        except OSError as error:
            raise UnreadableError(name, error) from None
        yield file


class InputFile:
    """It can be read any number of times, one reading after another."""

    def __init__(
        self,
        name: str,
        path: Path,
        raw: BinaryIO,
        is_pipe: bool,
        encoding: str | None,
        start: Start,
    ) -> None:
        self.name = name
        self.path = path
        self.suffix = Path(name.lower().removesuffix(".gz")).suffix
        self.raw = raw
        self.is_pipe = is_pipe
        self.magic = raw.read(16)
        self._given_encoding = encoding
        self._start = start

    @cached_property
    def encoding(self) -> str:
        if not self._given_encoding:
            return self._detect_encoding()
        is_wide = "16" in self._given_encoding or "32" in self._given_encoding
        if not is_wide and b"\0" in self._bytes().read(_SAMPLE_BYTES):
            raise NotTextError(self.name, f"it is not {self._given_encoding} text")
        return self._given_encoding

    @cached_property
    def head(self) -> str:
        """The first characters that are not blank."""
        with self.text() as text:
            head = text.read(_SAMPLE_BYTES)
            while head.isspace():
                head = text.read(_SAMPLE_BYTES)
            return (head + text.read(_SAMPLE_BYTES)).lstrip().lstrip("\ufeff").lstrip()

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Bad bytes become lone surrogates, so that `check` finds them at a known place."""
        encoding = self.encoding
        try:
            text = io.TextIOWrapper(self._bytes(), encoding, "surrogateescape")
        except LookupError:
            raise UsageError(f"'{encoding}' is not the name of a text encoding.") from None
        try:
            yield text
        except UnicodeError:
            raise UnreadableError(self.name, self._wrong_encoding()) from None
        except OSError as error:
            raise UnreadableError(self.name, error) from None
        finally:
            if not text.closed:
                text.detach()

    def lines(self) -> Iterator[tuple[int, str]]:
        """All the lines, numbered and not yet checked."""
        limit = MAX_DOCUMENT_CHARACTERS
        with self.text() as text:
            lines = iter(partial(text.readline, limit), "")
            for number, line in enumerate(lines, self._start.lines + 1):
                if len(line) == limit:
                    raise InputError(self.name, number, f"it exceeds {limit:,} characters")
                # Files joined by `cat` keep their marks.
                yield number, line if line.isascii() else line.lstrip("\ufeff")

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, for readers that cannot pass over a bad one."""
        for number, line in self.lines():
            if fault := self.check(line):
                raise InputError(self.name, number, fault)
            if line.strip():
                yield number, line

    def read(self) -> str:
        limit = MAX_DOCUMENT_CHARACTERS
        with self.text() as stream:
            text = stream.read(limit + 1).lstrip("\ufeff")
        if len(text) > limit:
            raise UnreadableError(self.name, f"a document cannot exceed {limit:,} characters")
        if fault := self.check(text):
            raise UnreadableError(self.name, fault)
        return text

    def check(self, text: str) -> BadRecordError | None:
        """The fault of a part of this file that did not decode."""
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:
                return self._wrong_encoding()
        return None

    def _wrong_encoding(self) -> BadRecordError:
        return BadRecordError(
            f"this is not {self.encoding} text; name the right one with --encoding"
        )

    def _bytes(self) -> BinaryIO:
        self.raw.seek(self._start.bytes)
        if self.magic.startswith(GZIP_MAGIC):
            return io.BufferedReader(Gunzipped(self.name, self.raw), 1 << 16)
        return self.raw

    def _detect_encoding(self) -> str:
        import chardet  # Searching reads no file, and is spared this.

        # ASCII says nothing about an encoding, so the sample starts at the first block with more.
        file = self._bytes()
        sample = head = file.read(_SAMPLE_BYTES)
        while sample and sample.isascii() and b"\0" not in head:
            sample = file.read(_SAMPLE_BYTES)
        sample = sample + file.read(_SAMPLE_BYTES) if sample else head
        encoding = chardet.detect(
            sample.translate(None, _TERMINAL_CODES),
            max_bytes=2 * _SAMPLE_BYTES,
            prefer_superset=True,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
        )["encoding"]
        if encoding is None:
            raise NotTextError(self.name, "it is not text, nor a binary format that is known")
        if not sample.isascii() and not encoding.lower().startswith("utf"):
            log.warning(
                "%s is not valid UTF-8 and is read as %s; if that is wrong, give --encoding "
                "(for UTF-8 with a few bad lines: --encoding utf-8 --skip-bad).",
                *(self.name, encoding),
            )
        return encoding
