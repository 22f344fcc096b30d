"""Open compressed files, and refuse one that expands far more than real text does."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from searchlab.errors import UnreadableError

GZIP_MAGIC = b"\x1f\x8b"
MAX_EXPANSION = 200
FREE_BYTES = 100_000_000  # Up to this size any expansion passes.


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_BYTES, MAX_EXPANSION * packed):
        cause = f"it expands over {MAX_EXPANSION} times, which is the limit; unpack it first"
        raise UnreadableError(name, cause)


class Gunzipped(io.RawIOBase):
    def __init__(self, name: str, packed: BinaryIO) -> None:
        self._name = name
        self._packed = packed
        self._unpacked = gzip.GzipFile(fileobj=packed, mode="rb")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._unpacked.readinto(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise UnreadableError(self._name, f"it is damaged or half written ({error})") from None
        check_expansion(self._name, self._packed.tell(), self._unpacked.tell())
        return size


@contextmanager
def open_zip(name: str, file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    """zipfile reads no more of a member than its stated size, so the sizes can be trusted."""
    packed = file.seek(0, io.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            check_expansion(name, packed, sum(member.file_size for member in archive.infolist()))
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UnreadableError(name, f"it is damaged, half written or encrypted ({error})") from None
