"""The numba types that a kernel's annotations stand for."""

from itertools import product
from types import NoneType
from typing import Annotated, Any, Union, get_args

import numba
import numpy as np
from numba import types

from searchlab.arrays import Matrix, Out
from searchlab.kernels.functions import taken_apart
from searchlab.kernels.sequences import SequenceType

_PLAIN = {
    None: types.none,
    NoneType: types.none,
    bool: types.boolean,
    int: types.int64,
    float: types.float64,
    bytes: types.Array(types.uint8, 1, "C", readonly=True),
}
_OUT, _MATRIX = (get_args(marker)[1] for marker in (Out, Matrix))


def variants(annotation: Any, marks: tuple[str, ...] = ()) -> list[Any]:
    """One type for each way of choosing among the annotation's unions."""
    origin, arguments = taken_apart(annotation)
    if annotation in _PLAIN:
        return [_PLAIN[annotation]]
    if origin is Annotated:
        return variants(arguments[0], marks + arguments[1:])
    if origin is Union:
        members = dict.fromkeys(kind for member in arguments for kind in variants(member, marks))
        return sorted(members, key=lambda kind: kind != types.none)  # None would pass for a bool.
    if origin is tuple and ... in arguments:
        return [SequenceType(tuple(variants(arguments[0], marks)))]
    if origin is tuple:
        return _tuples(arguments, marks, None)
    if origin is np.ndarray:
        return _arrays(arguments[0], marks)
    if hasattr(annotation, "_fields"):
        return _tuples(annotation.__annotations__.values(), marks, annotation)
    if isinstance(annotation, type) and issubclass(annotation, np.number | np.bool_):
        return [numba.from_dtype(np.dtype(annotation))]
    raise TypeError(f"A kernel needs exact types, and {annotation} is not one.")


def _tuples(fields: Any, marks: tuple[str, ...], named: type | None) -> list[Any]:
    choices = product(*(variants(field, marks) for field in fields))
    return [types.BaseTuple.from_types(choice, named) for choice in choices]


def _arrays(element: Any, marks: tuple[str, ...]) -> list[Any]:
    rank = 2 if _MATRIX in marks else 1
    return [types.Array(kind, rank, "C", readonly=_OUT not in marks) for kind in variants(element)]
