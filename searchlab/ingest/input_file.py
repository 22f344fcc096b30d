"""A user's file as bytes or as text, whatever its encoding, line ends and compression."""

import io
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from searchlab.errors import InputError, UnreadableError, UsageError
from searchlab.files import expand_home
from searchlab.ingest.charsets import (
    HEAD_BYTES,
    choose_encoding,
    fits,
    is_narrow_text,
    is_plain_utf_8,
)
from searchlab.ingest.compression import GZIP_MAGIC, Gunzipped
from searchlab.ingest.databases import open_bytes
from searchlab.ingest.fields import MAX_DOCUMENT_CHARACTERS, BadRecordError, is_encodable
from searchlab.ingest.file_state import Start

log = logging.getLogger(__name__)

STDIN = "-"
BINARY = "it is binary"
_HEAD_CHARACTERS = 1 << 18
_RUN_CHARACTERS = 1 << 16  # With the objects that are made of it, a run fits in the CPU's cache.
_MAGIC_BYTES = 1024
_BAD_BYTES = re.compile("[\udc80-\udcff]+")


class NotTextError(UnreadableError):
    """A file of a kind that is not read. In a folder some are expected, so they are summed up."""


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
            file = InputFile(name, path, raw, suffix_of(name), is_pipe, encoding, start or Start())
        except OSError as error:
            raise UnreadableError(name, error) from None
        yield file


@dataclass
class InputFile:
    """An open file, which can be read from its start any number of times."""

    name: str
    path: Path
    raw: BinaryIO
    suffix: str
    is_pipe: bool = False
    given_encoding: str | None = None
    start: Start = Start()  # noqa: RUF009 (it is immutable)
    depth: int = 0  # how many files it lies within
    sidecars: Sequence[Path] = ()  # the files beside it that are read as a part of it

    def __post_init__(self) -> None:
        self.magic = self.raw.read(_MAGIC_BYTES)
        self._has_warned = False

    def embedded(self, name: str, data: bytes) -> "InputFile":
        """An attachment, or a part of this file that has a format of its own."""
        shown = f"{self.name}: {name}"
        return InputFile(shown, self.path, io.BytesIO(data), suffix_of(name), depth=self.depth + 1)

    @cached_property
    def head(self) -> str:
        """The first characters that are not blank."""
        with self.text() as text:
            head = text.read(_HEAD_CHARACTERS)
            while head.isspace():
                head = text.read(_HEAD_CHARACTERS)
            return (head + text.read(_HEAD_CHARACTERS)).lstrip().lstrip("\ufeff").lstrip()

    def text(self) -> AbstractContextManager[TextIO]:
        """Stray bad bytes become U+FFFD. In a wrong encoding they are left for `check` to find."""
        return self._decoded(partial(_Text, mend=self._mend, line=self.start.lines + 1))

    @contextmanager
    def _decoded(self, wrapper: Callable[..., io.TextIOWrapper]) -> Iterator[TextIO]:
        encoding = self._decoding.encoding  # First, since finding it moves through the file.
        text = wrapper(self._bytes(), encoding, "surrogateescape")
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
        with self._decoded(io.TextIOWrapper) as text:  # A subclass reads lines more slowly.
            lines = iter(partial(text.readline, limit), "")
            for number, line in enumerate(lines, self.start.lines + 1):
                is_plain = line.isascii() and len(line) < limit
                yield number, line if is_plain else self._cleaned(line, number)

    def line_runs(self) -> Iterator[tuple[int, list[bytes]]]:
        """Like `lines`, but many at a time, in UTF-8, and with the number of the first."""
        first = self.start.lines + 1
        with self._decoded(io.TextIOWrapper) as text:
            while run := text.read(_RUN_CHARACTERS) + text.readline(MAX_DOCUMENT_CHARACTERS):
                # Much faster than `split`, which looks at one character at a time.
                lines = io.BytesIO(self._encoded(run, first)).readlines()
                yield first, lines
                first += len(lines)

    def first_bytes(self, size: int) -> bytes:
        """Unpacked, unlike `magic`."""
        try:
            return self._bytes().read(size)
        except OSError as error:
            raise UnreadableError(self.name, error) from None

    def byte_lines(self, limit: int) -> Iterator[bytes]:
        """For formats that name their own encodings. A line is cut at the limit."""
        try:
            yield from iter(partial(self._bytes().readline, limit), b"")
        except OSError as error:
            raise UnreadableError(self.name, error) from None

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, for readers that cannot pass over a bad one."""
        for number, line in self.lines():
            if fault := self.check(line):
                raise InputError(self.name, number, fault)
            if line.strip():
                yield number, line

    def read(self) -> str:
        with self.text() as stream:
            text = stream.read(MAX_DOCUMENT_CHARACTERS + 1).lstrip("\ufeff")
        self.check_length(len(text))
        if fault := self.check(text):
            raise UnreadableError(self.name, fault)
        return text

    def check_length(self, characters: int) -> None:
        if characters > MAX_DOCUMENT_CHARACTERS:
            cause = f"a document cannot exceed {MAX_DOCUMENT_CHARACTERS:,} characters"
            raise UnreadableError(self.name, cause)

    def check(self, text: str) -> BadRecordError | None:
        """An error if this piece of the file's text has bytes that did not decode."""
        is_sound = text.isascii() or self._decoding.fits or is_encodable(text)
        return None if is_sound else self._wrong_encoding()

    def _encoded(self, run: str, first: int) -> bytes:
        """Few runs need cleaning. Bad bytes that stay are surrogates, for `check` to find."""
        if len(run) < MAX_DOCUMENT_CHARACTERS and "\ufeff" not in run:
            with suppress(UnicodeEncodeError):
                return run.encode()
        cleaned = map(self._cleaned, run.removesuffix("\n").split("\n"), count(first))
        return "\n".join([*cleaned, ""]).encode(errors="surrogatepass")

    def _cleaned(self, line: str, number: int) -> str:
        if len(line) >= (limit := MAX_DOCUMENT_CHARACTERS):
            raise InputError(self.name, number, f"it exceeds {limit:,} characters")
        return self._mend(line, number).lstrip("\ufeff")  # Files joined by `cat` keep their marks.

    def _mend(self, text: str, line: int) -> str:
        if text.isascii() or not self._decoding.fits or is_encodable(text):
            return text
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s, line %d: a byte that is not %s is read as \ufffd, like any after it; "
                "if the file has another encoding, give `encoding=...`.",
                self.name,
                line + _BAD_BYTES.split(text, 1)[0].count("\n"),
                self._decoding.encoding,
            )
        return _BAD_BYTES.sub("\ufffd", text)

    def _wrong_encoding(self) -> BadRecordError:
        error = BadRecordError(f"this is not {self._decoding.encoding} text")
        return error.with_hint("Name the right encoding with `encoding=...`.")

    def _bytes(self) -> BinaryIO:
        self.raw.seek(self.start.bytes)
        if self.magic.startswith(GZIP_MAGIC):
            return io.BufferedReader(Gunzipped(self.name, self.raw), 1 << 16)
        return self.raw

    def _is_plain_utf_8(self) -> bool:
        try:
            return is_plain_utf_8(self._bytes(), MAX_DOCUMENT_CHARACTERS)
        except OSError as error:
            raise UnreadableError(self.name, error) from None

    @cached_property
    def _decoding(self) -> "_Decoding":
        data = self.first_bytes(HEAD_BYTES)
        encoding = self.given_encoding
        if is_narrow := is_narrow_text(data):  # A film is not read far to be skipped.
            if not encoding and self._is_plain_utf_8():
                return _Decoding("utf-8", True)
            data = self.first_bytes(MAX_DOCUMENT_CHARACTERS)
        if encoding and not is_narrow and "16" not in encoding and "32" not in encoding:
            raise NotTextError(self.name, f"it is not {encoding} text")
        if not encoding:
            encoding, is_guess = choose_encoding(data)
            if encoding is None:
                raise NotTextError(self.name, BINARY)
            if is_guess:
                guess = f"is read as {encoding}; if that is wrong, give `encoding=...`"
                log.warning("%s is not valid UTF-8 and %s.", self.name, guess)
            return _Decoding(encoding, True)
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise UsageError(f"'{encoding}' is not the name of a text encoding.") from None
        return _Decoding(encoding, fits(data, encoding))


class _Decoding(NamedTuple):
    encoding: str
    fits: bool  # If so, a byte that does not decode is a stray one.


class _Text(io.TextIOWrapper):
    """Bad bytes become lone surrogates, which `read` hands to `mend` with their first line."""

    def __init__(
        self, data: BinaryIO, encoding: str, errors: str, mend: Callable[[str, int], str], line: int
    ) -> None:
        super().__init__(data, encoding, errors)
        self._mend = mend
        self._line = line

    def read(self, size: int | None = -1, /) -> str:
        # Python allocates all that is asked for, which takes longer than reading a short file.
        text = super().read(size if size is None else min(size, _RUN_CHARACTERS))
        if size and size > len(text) == _RUN_CHARACTERS:
            text += super().read(size - len(text))
        text = self._mend(text, self._line)
        self._line += text.count("\n")
        return text


def suffix_of(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix
