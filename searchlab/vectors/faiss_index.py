"""The one way into FAISS, which on macOS runs in a helper process.

There FAISS and torch each bring an OpenMP runtime, and a process that starts both aborts. Any
caller may import torch at any time, so it is FAISS that moves out.
"""

import errno
import itertools
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple

import numpy as np

from searchlab.arrays import Bools
from searchlab.errors import DamageError

if TYPE_CHECKING:
    from searchlab.worker_process import WorkerProcess

RUNS_APART = sys.platform == "darwin"
# In a batch of queries. On one thread a matrix product wins from a handful of them; FAISS's own
# threshold waits for hundreds.
_NUMBERS_FOR_BLAS = 2048

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Helper:
    """A process that holds indexes. It starts at the first call, and again after a failed one."""

    def __init__(self) -> None:
        self.unused: list[int] = []  # keys of indexes that the next call drops
        self.reset()

    def reset(self) -> None:
        self._worker: WorkerProcess | None = None
        self._lock = Lock()

    def call(
        self, key: int, make: Callable[[], Any], function: Callable[..., Result], given: Any
    ) -> Result:
        from searchlab.worker_process import WorkerProcess

        with self._lock:
            if self._worker is None:
                self._worker = WorkerProcess()
                self._close = weakref.finalize(self, self._worker.close)
            unused = [self.unused.pop() for _ in range(len(self.unused))]
            try:
                result: Result = self._worker.call(_run_held, key, make, function, given, unused)
            except BaseException:  # After Ctrl-C, its reply would be taken for the next call's.
                self._worker = None
                self._close()
                raise
        return result


_shared = Helper()
os.register_at_fork(after_in_child=_shared.reset)  # Two processes cannot share its pipes.
_keys = itertools.count()
_held: dict[int, Any] = {}  # in a helper


class FaissIndex:
    """The index that `make` returns, at its first use. Functions and results must pickle."""

    def __init__(self, make: Callable[[], Any], helper: Helper = _shared) -> None:
        """An index that changes needs its own helper, since a restart calls `make` again."""
        self._make, self._key = make, next(_keys)
        self._helper = helper if RUNS_APART else None
        if self._helper:
            weakref.finalize(self, helper.unused.append, self._key)

    def run(self, function: Callable[[Any, *Arguments], Result], *given: *Arguments) -> Result:
        """Call `function` with the index, and then these arguments."""
        if self._helper:
            return self._helper.call(self._key, self._make, function, given)
        import_faiss().omp_set_num_threads(1)  # Callers spread queries over their own threads.
        return function(self._index, *given)

    @cached_property
    def _index(self) -> Any:
        return self._make()


def _run_held(
    key: int,
    make: Callable[[], Any],
    function: Callable[..., Result],
    given: Any,
    unused: list[int],
) -> Result:
    """Calls come one at a time, so here FAISS uses every core."""
    for old in unused:
        _held.pop(old, None)
    if key not in _held:
        _held[key] = make()
    return function(_held[key], *given)


def mapped(path: Path) -> FaissIndex:
    return FaissIndex(partial(map_index, path.absolute()))


# The rest is only for the functions that a FaissIndex is given.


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
    import faiss

    faiss.cvar.distance_compute_blas_threshold = _NUMBERS_FOR_BLAS
    return faiss
