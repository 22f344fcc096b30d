"""The decorator that makes a function a numba kernel.

numba does not notice a change to a callee in another file, so a kernel and its callees share one.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

from searchlab.files import cache_folder

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])


class _Cache(FunctionCache):  # type: ignore[misc]
    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # On a full disk the kernel still runs, and is compiled each time.
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile on the first call, keep the result on disk, and release the GIL while running."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        dispatcher._cache = _Cache(function)  # As `cache=True` does with numba's own class.
    except RuntimeError:  # Neither the installed files nor the home folder can be written.
        numba.config.CACHE_DIR = str(cache_folder())
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """A part of a kernel that allocates nothing, and so need not count references to its arrays."""
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, _nrt=False)(function))


def vectorized(function: Function) -> Function:
    """A subroutine on finite floats, which the compiler may reorder to work on many at once."""
    options = {"error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(fastmath=True, **options)(function))


def has_instructions(name: str) -> bool:
    """Whether kernels may use this feature of the CPU, as LLVM names it."""
    features = cpu_target.target_context.codegen().magic_tuple()[2]
    return f"+{name}" in features.split(",")


@cache
def _announce() -> None:
    log.info("Compiling this command's kernels, which happens on their first use only.")


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if (started.data["dispatcher"].py_func.__module__ or "").startswith("searchlab."):
            _announce()

    def on_end(self, ended: Any) -> None:
        """numba requires this hook, and there is nothing to say."""


event.register("numba:compile", _Announcer())
