"""A shard: unit vectors in an immutable, flat FAISS file that is mapped rather than read."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.arrays import Bools, Floats, Longs
from searchlab.checked_files import CheckedArray, CheckedFile
from searchlab.errors import DamageError
from searchlab.files import sync

# In a batch of queries. On one thread a matrix product wins from a handful of them; FAISS's own
# threshold waits for hundreds.
_NUMBERS_FOR_BLAS = 2048


def write_shard(path: Path, vectors: Floats) -> None:
    faiss = import_faiss()
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    with path.open("xb") as file:  # Through Python, so that a full disk is an OSError.
        file.write(faiss.serialize_index(index).data)
    sync(path)


class Shard:
    def __init__(self, file: CheckedFile) -> None:
        file.verify(0, 1)  # The first block has the header.
        self._index = map_index(file.path)
        self.size: int = self._index.ntotal
        self.width: int = self._index.d
        # The vectors end the file.
        start = len(file.memory) - self.size * self.width * np.float32().nbytes
        rows = np.frombuffer(file.memory, np.float32, offset=start).reshape(self.size, self.width)
        self._rows = CheckedArray(file, rows, start)

    def fetch(self, rows: Longs) -> Floats:
        return self._rows.take(rows)

    def search(self, queries: Floats, k: int, allowed: Bools) -> tuple[Floats, Longs]:
        """Each query's k nearest allowed rows, exactly. A row of -1 marks where they ran out."""
        self._rows.verify_all()
        with selecting(allowed) as selector:
            parameters = selector and import_faiss().SearchParameters(sel=selector)
            scores, rows = self._index.search(queries, min(k, len(allowed)), params=parameters)
        return scores, rows


def map_index(path: Path) -> Any:
    faiss = import_faiss()
    try:
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
    except RuntimeError:
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, "No such file", str(path)) from None
        raise DamageError(path) from None


@contextmanager
def selecting(allowed: Bools) -> Iterator[Any]:
    """FAISS's selector, or None for all. Its bitmap lives only as long as the block."""
    faiss, bitmap = import_faiss(), np.packbits(allowed, bitorder="little")
    yield None if allowed.all() else faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))


def import_faiss() -> Any:
    """Import FAISS, which lexical search does without, and keep it on the calling thread.

    On macOS its OpenMP threads crash beside torch's. Callers spread queries over their own threads.
    """
    import faiss

    faiss.omp_set_num_threads(1)
    faiss.cvar.distance_compute_blas_threshold = _NUMBERS_FOR_BLAS
    return faiss
