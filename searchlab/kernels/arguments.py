"""Emit the code that checks a kernel's Python arguments and reads them as numba's values.

numba's own code for this calls into numba's libraries. This calls only Python's stable C API, and
reads arrays' headers as NumPy's `ndarraytypes.h` lays them out for all of version 2.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from searchlab.kernels.sequences import SequenceType

_CHAR, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER, SIZE, VOID = _CHAR.as_pointer(), cgutils.intp_t, ir.VoidType()

# The fields of a PyArrayObject and of its PyArray_Descr, up to the last that is read.
_HEAD = {"head": ir.ArrayType(_CHAR, object.__basicsize__ - SIZE.width // 8), "type": POINTER}
_ARRAY = _HEAD | {
    "data": POINTER,
    "nd": _INT,
    "dimensions": SIZE.as_pointer(),
    "strides": POINTER,
    "base": POINTER,
    "descr": POINTER,
    "flags": _INT,
}
_DTYPE = _HEAD | {
    "typeobj": POINTER,
    "kind": _CHAR,
    "letter": _CHAR,
    "byteorder": _CHAR,
    "type_num": _INT,
    "flags": _LONG,
    "elsize": SIZE,
}
_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
_SWAPPED = ">" if sys.byteorder == "little" else "<"


class ArgumentReader:
    """`owner` is a Python list, which keeps the memory of sequences."""

    def __init__(self, context: Any, builder: Any, owner: Any) -> None:
        self._context, self._builder, self._owner = context, builder, owner
        self._mismatch = builder.append_basic_block("mismatch")
        with builder.goto_block(self._mismatch):
            self.call("PyErr_BadArgument", _INT)
            builder.ret(POINTER(None))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, kind, name)
        return self._builder.call(function, arguments)

    def alternatives(self, kinds: Sequence[Any]) -> Iterator[Any]:
        """What the caller emits for each kind runs in turn, until one meets no mismatch."""
        builder, outer = self._builder, self._mismatch
        matched = builder.append_basic_block("matched")
        for kind in kinds:
            self._mismatch = builder.append_basic_block("mismatch")
            yield kind
            builder.branch(matched)
            builder.position_at_end(self._mismatch)
            self.call("PyErr_Clear", VOID)
        builder.branch(outer)
        builder.position_at_end(matched)
        self._mismatch = outer

    def read(self, kind: Any, source: Any) -> Any:
        if isinstance(kind, types.Array):
            return self._array(kind, source)
        if isinstance(kind, types.BaseTuple):
            self._require(self.call("PyTuple_Size", SIZE, source), "==", len(kind))
            items = [self._item(field, source, SIZE(place)) for place, field in enumerate(kind)]
            return self._context.make_tuple(self._builder, kind, items)
        if isinstance(kind, SequenceType):
            return self._sequence(kind, source)
        if kind == types.none:
            self._require(source, "==", self._object("_Py_NoneStruct"))
            return self._context.get_dummy_value()
        return self._number(kind, source)

    def _item(self, kind: Any, items: Any, place: Any) -> Any:
        return self.read(kind, self.call("PyTuple_GetItem", POINTER, items, place))

    def _number(self, kind: Any, source: Any) -> Any:
        context, builder = self._context, self._builder
        if kind == types.boolean:
            truth = self.call("PyObject_IsTrue", _INT, source)
            self._require(truth, ">=", 0)
            return cgutils.is_not_null(builder, truth)
        if isinstance(kind, types.Float):
            wide, value = types.float64, self.call("PyFloat_AsDouble", ir.DoubleType(), source)
        elif kind == types.uint64:
            integer = self.call("PyNumber_Index", POINTER, source)
            self._require(integer, "!=", None)
            wide, value = kind, self.call("PyLong_AsUnsignedLongLong", _LONG, integer)
            self.call("Py_DecRef", VOID, integer)
        else:
            wide, value = types.int64, self.call("PyLong_AsLongLong", _LONG, source)
        self._require(self.call("PyErr_Occurred", POINTER), "==", None)
        narrow = context.cast(builder, value, wide, kind)
        if isinstance(kind, types.Integer):
            self._require(context.cast(builder, narrow, kind, wide), "==", value)
        return narrow

    def _array(self, kind: Any, source: Any) -> Any:
        builder = self._builder
        array = self._context.make_array(kind)(self._context, builder)
        may_be_bytes = kind == types.Array(types.uint8, 1, "C", readonly=True)
        for locate in self.alternatives([self._ndarray, self._bytes][: 1 + may_be_bytes]):
            data, shape = locate(kind, source)
            strides = [SIZE(as_dtype(kind.dtype).itemsize)]
            for length in reversed(shape[1:]):
                strides.insert(0, builder.mul(strides[0], length))
            data = builder.bitcast(data, array.data.type)
            populate_array(array, data, shape, strides, strides[-1], meminfo=None)
        return array._getvalue()

    def _ndarray(self, kind: Any, source: Any) -> tuple[Any, list[Any]]:
        builder, dtype = self._builder, as_dtype(kind.dtype)
        classes = self._field(source, _HEAD, "type"), self._object("searchlab_ndarray")
        with builder.if_then(builder.icmp_unsigned("!=", *classes), likely=False):
            self._require(self.call("PyType_IsSubtype", _INT, *classes), "!=", 0)
        flags = _INT(_CONTIGUOUS | _ALIGNED | _WRITEABLE * kind.mutable)
        self._require(builder.and_(self._field(source, _ARRAY, "flags"), flags), "==", flags)
        self._require(self._field(source, _ARRAY, "nd"), "==", kind.ndim)
        descr = self._field(source, _ARRAY, "descr")
        self._require(self._field(descr, _DTYPE, "kind"), "==", ord(dtype.kind))
        self._require(self._field(descr, _DTYPE, "elsize"), "==", dtype.itemsize)
        self._require(self._field(descr, _DTYPE, "byteorder"), "!=", ord(_SWAPPED))
        lengths = self._field(source, _ARRAY, "dimensions")
        shape = [builder.load(builder.gep(lengths, [SIZE(axis)])) for axis in range(kind.ndim)]
        return self._field(source, _ARRAY, "data"), shape

    def _bytes(self, _: Any, source: Any) -> tuple[Any, list[Any]]:
        size = self.call("PyBytes_Size", SIZE, source)
        self._require(size, ">=", 0)
        return self.call("PyBytes_AsString", POINTER, source), [size]

    def _sequence(self, kind: SequenceType, source: Any) -> Any:
        context, builder = self._context, self._builder
        size = self.call("PyTuple_Size", SIZE, source)
        self._require(size, ">=", 0)
        slots = self._allocate(builder.mul(size, kind.slot_size(context)))
        with cgutils.for_range(builder, size) as loop:
            for number, variant in self.alternatives(list(enumerate(kind.variants))):
                item = self._item(variant, source, loop.index)
                slot = cgutils.make_anonymous_struct(builder, [SIZE(number), item])
                builder.store(slot, kind.slot(context, builder, slots, loop.index, variant))
        return cgutils.make_anonymous_struct(builder, [size, slots])

    def _allocate(self, size: Any) -> Any:
        memory = self.call("PyBytes_FromStringAndSize", POINTER, POINTER(None), size)
        self._return_if_failed()
        self.call("PyList_Append", _INT, self._owner, memory)
        self.call("Py_DecRef", VOID, memory)
        self._return_if_failed()
        return self.call("PyBytes_AsString", POINTER, memory)

    def _return_if_failed(self) -> None:
        error = self.call("PyErr_Occurred", POINTER)
        with self._builder.if_then(cgutils.is_not_null(self._builder, error), likely=False):
            self._builder.ret(POINTER(None))

    def _require(self, value: Any, comparison: str, other: Any) -> None:
        builder = self._builder
        other = other if isinstance(other, ir.Value) else value.type(other)
        holds = builder.append_basic_block("holds")
        builder.cbranch(builder.icmp_signed(comparison, value, other), holds, self._mismatch)
        builder.position_at_end(holds)

    def _field(self, source: Any, layout: dict[str, Any], name: str) -> Any:
        struct = self._builder.bitcast(source, ir.LiteralStructType(layout.values()).as_pointer())
        field = cgutils.gep_inbounds(self._builder, struct, 0, list(layout).index(name))
        return self._builder.load(field)

    def _object(self, name: str) -> Any:
        return self._context.get_c_value(self._builder, _CHAR, name)
