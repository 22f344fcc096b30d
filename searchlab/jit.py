"""Kernels that numba compiles on first use, for the exact CPU. Only a model's layers use these.

Unlike those of `kernels/`, they may allocate and hold LLVM's intrinsics, but they import numba.
numba does not notice a change to a callee in another file, so a kernel and its callees share one.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

from searchlab.files import cache_folder
from searchlab.kernels.object_cache import announce_compiling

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


def vectorized(function: Function) -> Function:
    """An inlined part that allocates nothing, on finite floats that the compiler may reorder."""
    options = {"error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(fastmath=True, **options)(function))


def has_instructions(name: str) -> bool:
    """Whether kernels may use this feature of the CPU, as LLVM names it."""
    features = cpu_target.target_context.codegen().magic_tuple()[2]
    return f"+{name}" in features.split(",")


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if (started.data["dispatcher"].py_func.__module__ or "").startswith("searchlab."):
            announce_compiling()

    def on_end(self, ended: Any) -> None:
        """numba requires this hook, and there is nothing to say."""


event.register("numba:compile", _Announcer())
