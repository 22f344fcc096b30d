"""What the decorators make, and the fingerprint by which a kernel's machine code is found."""

import logging  # noqa: F401  Its hook for forks must run after ours, since loading may log.
import os
import threading
from collections.abc import Callable, Iterator
from enum import Enum, EnumType
from functools import update_wrapper
from types import CodeType, ModuleType, NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np
import xxhash

_LITERALS = NoneType, int, float, str, bytes, slice, Enum, np.generic, np.dtype

_LOADING = threading.RLock()
# A fork waits for another thread's loading, or it would inherit this lock and LLVM's, both held.
os.register_at_fork(
    before=_LOADING.acquire, after_in_parent=_LOADING.release, after_in_child=_LOADING.release
)


class Subroutine:
    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @property
    def _numba_type_(self) -> Any:
        """numba asks for this when it meets the subroutine in code that it is compiling."""
        from searchlab.kernels.compiler import callee_type

        return callee_type(self.function)


class Kernel(Subroutine):
    _entry: Callable[[tuple[Any, ...], list[bytes]], Any] | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        features: tuple[str, ...] = (),
        is_supported: bool = True,
    ) -> None:
        """`features` are those of the CPU that it uses beyond what every kernel may."""
        super().__init__(function)
        self.features, self.is_supported = features, is_supported

    def __call__(self, *arguments: Any) -> Any:
        entry = self._entry or self._load()
        try:
            return entry(arguments, [])  # The list keeps the call's own memory until it returns.
        except TypeError:
            wanted = ", ".join(list(self.function.__annotations__)[:-1])
            raise TypeError(
                f"{self.function.__name__}({wanted}) is not annotated for {_described(arguments)}."
            ) from None

    def _load(self) -> Callable[[tuple[Any, ...], list[bytes]], Any]:
        with _LOADING:
            from searchlab.kernels import loader, object_cache

            if self._entry is None:
                self._entry = loader.load(object_cache.object_code(self))
            return self._entry

    def fingerprint(self) -> str:
        """A hash of its code, types and constants, and those of all that it calls, in any file."""
        return xxhash.xxh3_128_hexdigest(repr([*self.features, *_facts(self)]).encode())


def taken_apart(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Its origin and arguments, alike in every version of NumPy. An array's is its element type."""
    origin: Any
    origin, arguments = get_origin(annotation), get_args(annotation)
    if hasattr(origin, "__value__"):  # a `type` alias
        return taken_apart(origin.__value__[arguments])
    if origin is np.ndarray:
        return origin, get_args(arguments[1])
    return Union if origin is UnionType else origin, arguments


def _described(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_described, value))})"
    if not isinstance(value, np.ndarray):
        return type(value).__name__
    flags = value.flags
    usual = {
        "read-only": flags.writeable,
        "strided": flags.c_contiguous,
        "unaligned": flags.aligned,
    }
    oddities = [oddity for oddity, is_usual in usual.items() if not is_usual]
    return " ".join([*oddities, f"{value.dtype}{list(value.shape)}"])


def _facts(kernel: Kernel) -> Iterator[object]:
    """All that the compiler could read, in a form that is alike in every process."""
    values: list[Any] = [kernel, *kernel.function.__annotations__.values()]
    numbers: dict[int, int] = {}
    for value in values:  # It grows by the parts of each value.
        if isinstance(value, _LITERALS):
            yield value
        elif isinstance(value, tuple):
            yield len(value), getattr(value, "_fields", None)
            values += value
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.shape, xxhash.xxh3_128_digest(value.tobytes())
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_names, value.co_varnames, len(value.co_consts)
            values += value.co_consts
        elif get_origin(value):
            values.append(taken_apart(value))
        elif id(value) in numbers:
            yield "as before", numbers[id(value)]
        else:
            numbers[id(value)] = len(numbers)
            yield getattr(value, "__name__", type(value).__name__)
            values.append(_parts(value))


def _parts(value: Any) -> tuple[object, ...]:
    if isinstance(value, Subroutine):
        function, code = value.function, value.function.__code__
        enclosed = (cell.cell_contents for cell in function.__closure__ or ())
        return code, function.__defaults__, *enclosed, *_named(code, function.__globals__)
    if isinstance(value, type) and hasattr(value, "_field_defaults"):  # a NamedTuple
        return *value.__annotations__.items(), *value._field_defaults.items()
    return tuple(value) if isinstance(value, EnumType) else ()


def _named(code: CodeType, namespace: dict[str, Any]) -> Iterator[object]:
    """The globals that the code names, and what it names in those that are our own modules."""
    for value in (namespace[name] for name in code.co_names if name in namespace):
        yield value
        if isinstance(value, ModuleType) and value.__name__.startswith("searchlab."):
            yield tuple(map(vars(value).get, code.co_names))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _named(inner, namespace)
