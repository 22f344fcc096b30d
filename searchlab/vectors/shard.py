"""A shard: unit vectors in an immutable, flat FAISS file that is mapped rather than read.

Only a search of all its rows needs FAISS itself.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.arrays import Bools, Floats, Longs
from searchlab.checked_files import CheckedArray, CheckedFile
from searchlab.errors import DamageError
from searchlab.files import sync
from searchlab.vectors.faiss_index import import_faiss, mapped, selecting

# An IndexFlatIP: its tag, width, rows, two unused fields, "is trained", metric, count of floats.
_HEADER = struct.Struct("<4siqqq?iQ")


def _header(size: int, width: int) -> bytes:
    return _HEADER.pack(b"IxFI", width, size, 1 << 20, 1 << 20, True, 0, size * width)


def write_shard(path: Path, vectors: Floats) -> None:
    with path.open("xb") as file:
        file.write(_header(*vectors.shape))
        file.write(np.ascontiguousarray(vectors, "<f4").data)
    sync(path)


class Shard:
    def __init__(self, file: CheckedFile) -> None:
        file.verify(0, 1)  # The first block has the header.
        try:
            _, width, size, *_ = _HEADER.unpack_from(file.memory)
            rows = np.frombuffer(file.memory, "<f4", offset=_HEADER.size).reshape(size, width)
        except (struct.error, ValueError):
            raise DamageError(file.path) from None
        self.size, self.width = len(rows), int(width)
        self._rows = CheckedArray(file, rows, _HEADER.size)
        self._index = mapped(file.path)

    def fetch(self, rows: Longs) -> Floats:
        return self._rows.take(rows)

    def search(self, queries: Floats, k: int, allowed: Bools) -> tuple[Floats, Longs]:
        """Each query's k nearest allowed rows, exactly. A row of -1 marks where they ran out."""
        self._rows.verify_all()
        return self._index.run(_search, queries, min(k, len(allowed)), allowed)


def _search(index: Any, queries: Floats, k: int, allowed: Bools) -> tuple[Floats, Longs]:
    with selecting(allowed) as selector:
        parameters = selector and import_faiss().SearchParameters(sel=selector)
        scores, rows = index.search(queries, k, params=parameters)
    return scores, rows
