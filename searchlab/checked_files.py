"""Mapped files whose blocks are verified when first read, and a file format for flat arrays."""

import hashlib
import json
import mmap
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from xxhash import xxh3_64_digest

from searchlab.arrays import Array, ranges
from searchlab.errors import DamageError
from searchlab.files import FileStamp, file_stamp, sync

BLOCK = 1 << 16
_SUM_BYTES = 8
_MAGIC = b"SLARRAYS"
_ALIGNMENT = 64
# After so many reads of parts of an array, verifying the rest costs less than keeping track.
_PARTIAL_READS = 32


class Checksums(NamedTuple):
    size: int
    sha256: str
    blocks: bytes | None = None  # each one's XXH3, end to end. Format 1 has none.


def take_checksums(path: Path) -> Checksums:
    digest, blocks = hashlib.sha256(), []
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            digest.update(block)
            blocks.append(xxh3_64_digest(block))
        return Checksums(file.tell(), digest.hexdigest(), b"".join(blocks))


class CheckedFile:
    """A file with no checksums is trusted. That is for files that a writer has just made."""

    def __init__(self, path: Path, checksums: Checksums | None = None) -> None:
        self.path = path
        self._checksums = checksums
        self._is_verified = checksums is None
        self._unverified = np.ones(-(-checksums.size // BLOCK) if checksums else 0, bool)
        self._name = str(path)
        self._mapped_as: FileStamp | None = None

    @cached_property
    def memory(self) -> memoryview:
        """Call `verify` before reading any of it."""
        _, size, _, _ = stamp = file_stamp(self._name)
        if not size or (self._checksums and size != self._checksums.size):
            raise DamageError(self.path)
        self._mapped_as = stamp
        with self.path.open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def release(self) -> None:
        """Let the pages that were read leave this process's memory. They can be read again."""
        cast(mmap.mmap, self.memory.obj).madvise(mmap.MADV_DONTNEED)

    def was_overwritten(self) -> bool:
        """Whether it has changed since it was mapped, so that it must be verified again."""
        try:
            return self._mapped_as is not None and self._mapped_as != file_stamp(self._name)
        except OSError:  # Mapping it again will say why.
            return True

    def stands_for(self, other: "CheckedFile") -> bool:
        """Whether what was verified of this one is also true of the other."""
        is_same = (self._name, self._checksums) == (other._name, other._checksums)
        return is_same and not self.was_overwritten()

    def verify(self, starts: Array | int = 0, ends: Array | int | None = None) -> None:
        """Verify one range of bytes, or several; by default the whole file."""
        if self._is_verified or not self._checksums:
            return
        memory, sums = self.memory, self._checksums.blocks
        if sums is None:
            if hashlib.sha256(memory).hexdigest() != self._checksums.sha256:
                raise DamageError(self.path)
            self._is_verified = True
            return
        firsts = np.atleast_1d(starts) // BLOCK
        afters = -(-np.atleast_1d(len(memory) if ends is None else ends) // BLOCK)
        blocks = ranges(firsts, afters - firsts)
        for block in set(blocks[self._unverified[blocks]].tolist()):
            expected = sums[block * _SUM_BYTES : (block + 1) * _SUM_BYTES]
            if xxh3_64_digest(memory[block * BLOCK : (block + 1) * BLOCK]) != expected:
                raise DamageError(self.path)
            self._unverified[block] = False
        self._is_verified = not self._unverified.any()


class CheckedArray:
    """An array inside a checked file. Its items are verified before they are given out."""

    def __init__(self, file: CheckedFile, array: Array, offset: int) -> None:
        self._file = file
        self.unverified = array  # for a kernel, once `verify` has seen all that it will read
        self._offset = offset
        self._partial_reads = 0
        self.is_verified = False  # all of it

    def __len__(self) -> int:
        return len(self.unverified)

    @property
    def whole(self) -> Array:
        self.verify_all()
        return self.unverified

    def verify(self, starts: Array, ends: Array) -> None:
        """Verify these ranges of items."""
        self._partial_reads += 1
        if self._partial_reads > _PARTIAL_READS:
            self.verify_all()
        else:
            size = self.unverified.strides[0]
            edges = (self._offset + size * edge.astype(np.int64) for edge in (starts, ends))
            self._file.verify(*edges)

    def take(self, places: Array) -> Array:
        self.verify(places, places + 1)
        taken: Array = self.unverified[places]
        return taken

    def between(self, start: int, end: int) -> Array:
        self.verify(np.array([start]), np.array([end]))
        return self.unverified[start:end]

    def verify_all(self) -> None:
        if not self.is_verified:
            self._file.verify(self._offset, self._offset + self.unverified.nbytes)
            self.is_verified = True


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Write flat arrays, then a JSON table of them, its length, and the magic bytes."""
    table = {}
    with path.open("xb") as file:
        for name, array in arrays.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            table[name] = (array.dtype.str, len(array), file.tell())
            file.write(np.ascontiguousarray(array).data)
        footer = json.dumps(table).encode()
        file.write(footer + len(footer).to_bytes(8, "little") + _MAGIC)
    sync(path)


def map_arrays(file: CheckedFile) -> dict[str, CheckedArray]:
    """Map the arrays of `write_arrays` read-only, without reading them."""
    memory = file.memory
    table_end = len(memory) - 16
    file.verify(max(table_end, 0))
    if memory[-8:] != _MAGIC:
        raise DamageError(file.path)
    table_start = table_end - int.from_bytes(memory[-16:-8], "little")
    file.verify(table_start)
    return {
        name: CheckedArray(file, np.frombuffer(memory, kind, length, offset), offset)
        for name, (kind, length, offset) in json.loads(bytes(memory[table_start:table_end])).items()
    }
