"""A shard: unit vectors in an immutable, flat FAISS file that is mapped rather than read."""

import errno
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.arrays import Bools, Floats, Longs
from searchlab.errors import SearchlabError
from searchlab.files import sync


def write_shard(path: Path, vectors: Floats) -> None:
    faiss = _faiss()
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    with path.open("xb") as file:  # Through Python, so that a full disk is an OSError.
        file.write(faiss.serialize_index(index).data)
    sync(path)


class Shard:
    def __init__(self, path: Path) -> None:
        faiss = _faiss()
        try:
            self._index = faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
        except RuntimeError:
            if not path.exists():
                raise FileNotFoundError(errno.ENOENT, "No such file", str(path)) from None
            raise SearchlabError(f"{path} is damaged; run `check --repair`.") from None
        self.width: int = self._index.d

    def fetch(self, rows: Longs) -> Floats:
        _faiss()
        vectors: Floats = self._index.reconstruct_batch(rows)
        return vectors

    def search(self, queries: Floats, k: int, allowed: Bools) -> tuple[Floats, Longs]:
        """Each query's k nearest allowed rows, exactly. A row of -1 marks where they ran out."""
        faiss = _faiss()
        parameters = None
        if not allowed.all():
            bitmap = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            parameters = faiss.SearchParameters(sel=selector)
        scores, rows = self._index.search(queries, min(k, len(allowed)), params=parameters)
        return scores, rows


def _faiss() -> Any:
    """Import FAISS, which lexical search does without, and keep it on the calling thread.

    On macOS its OpenMP threads crash beside torch's. Callers spread queries over their own threads.
    """
    import faiss

    faiss.omp_set_num_threads(1)
    return faiss
