"""Kernels: hot loops that numba compiles ahead of time, and that run without importing numba.

    @kernel
    def add_squares(values: Floats, totals: Out[Doubles]) -> None: ...

A kernel allocates nothing, and returns nothing but numbers. Its annotations are its exact types:

- an array by its alias in `arrays.py`, contiguous, and read-only unless it is marked `Out`;
- `bytes`, which may be given for any read-only `Bytes`;
- `int`, `float`, `bool`, or a NumPy number;
- a tuple or NamedTuple of these, or any number of one kind as `tuple[X, ...]`;
- a union, for which the kernel is compiled once for each member.

A call checks its arguments against them, and releases the GIL. Indices are checked only under
`NUMBA_BOUNDSCHECK=1`, which is for debugging.
For loops that need particular instructions, see `simd.py`.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from searchlab.kernels.functions import Kernel, Subroutine

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")
Rest = ParamSpec("Rest")


def kernel(function: Function) -> Function:
    return cast(Function, Kernel(function))


def subroutine(function: Function) -> Function:
    """An inlined part of a kernel, typed by its caller. It can return an array only in a tuple."""
    return cast(Function, Subroutine(function))


def visit(
    items: tuple[Item, ...],
    place: int,
    function: Callable[Concatenate[Item, Rest], Result],
    *arguments: Rest.args,
    **keywords: Rest.kwargs,
) -> Result:
    """How a kernel reaches an item of a union, where `items[place]` would have no one type."""
    return function(items[place], *arguments, **keywords)
