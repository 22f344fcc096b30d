"""Subroutines that work on whole x86 registers, with instructions that numba cannot name.

    @vectorized
    def double(values: Memory) -> None:
        for place in steps(0, values.shape[0], LANES):
            values[place] = 2 * values[place]

Such a function runs once, while a `@simd_kernel` that calls it is compiled, and each operation on a
`Value` emits an instruction. So Python's loops are unrolled, and its `if` is decided then. Only
`steps` makes a loop in the kernel and `when` a branch, and only a `Variable` carries a value
through them.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
from llvmlite import ir

from searchlab.kernels.functions import Kernel, Subroutine

Function = TypeVar("Function", bound=Callable[..., Any])

_AVX2 = {"avx2", "fma"}
_AVX512 = {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"}


def _features() -> set[str]:
    """The best set that this CPU has. The variable that holds torch to AVX2 holds these too."""
    present = {name for name, has in llvm.get_host_cpu_features().items() if has}
    newer = [] if os.getenv("ATEN_CPU_CAPABILITY") == "avx2" else [_AVX512, {"avxvnni"}]
    return next((_AVX2 | more for more in [*newer, set()] if _AVX2 | more <= present), set())


_FEATURES = _features()
HAS_AVX2 = bool(_FEATURES)
HAS_VNNI = _FEATURES > _AVX2  # instructions that multiply small integers and add, all at once
IS_AMD = bool(llvm.get_host_cpu_features().get("sse4a"))  # No other maker's CPUs have it.
LANES = 16 if _FEATURES >= _AVX512 else 8  # the 32-bit numbers in a register

_INDEX, _INT = ir.IntType(64), ir.IntType(32)
_INTS, _FLOATS = ir.VectorType(_INT, LANES), ir.VectorType(ir.FloatType(), LANES)
_SHORTS, _BYTES = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(ir.IntType(8), 4 * LANES)
_builder: ContextVar[Any] = ContextVar("builder")


def simd_kernel(function: Function) -> Function:
    """A kernel that calls vectorized subroutines. It needs `HAS_AVX2`."""
    # Without this hint, LLVM splits VNNI's instruction in two.
    features = sorted(_FEATURES) + ["fast-dpwssd"] * HAS_VNNI
    return cast(Function, Kernel(function, tuple(features), is_supported=HAS_AVX2))


def vectorized(function: Callable[..., None]) -> Callable[..., None]:
    """It is given a kernel's arrays as `Memory`, and its numbers as `Value`, also in tuples."""
    return _Vectorized(function)


def _operator(for_integers: str, for_floats: str, is_reflected: bool = False) -> Any:
    def emit(self: "Value", other: "Value | float") -> "Value":
        builder, operands = _builder.get(), [self.ir, self.like(other).ir]
        operands = operands[::-1] if is_reflected else operands
        if self.has_floats:  # A product and a sum may be fused, but nothing is reordered.
            return Value(getattr(builder, for_floats)(*operands, flags=["contract"]))
        return Value(getattr(builder, for_integers)(*operands))

    return emit


class Value:
    """An index, or one or more registers of float32 or of int32. Integers wrap around."""

    def __init__(self, value: Any) -> None:
        self.ir = value

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", is_reflected=True)
    __floordiv__, __mod__ = _operator("udiv", ""), _operator("urem", "")
    __and__, __or__, __lshift__ = _operator("and_", ""), _operator("or_", ""), _operator("shl", "")

    @property
    def has_floats(self) -> bool:
        return isinstance(getattr(self.ir.type, "element", None), ir.FloatType)

    def like(self, other: "Value | float") -> "Value":
        """A number, as wide as this one."""
        if not isinstance(other, Value):
            return Value(self.ir.type(other))
        return other

    def __abs__(self) -> "Value":
        size: Value = self.bits() & 2**31 - 1
        return size.bits()

    def repeated(self, times: int) -> "Value":
        return self._shuffled(list(range(LANES)) * times)

    def registers(self) -> list["Value"]:
        firsts = range(0, self.ir.type.count, LANES)
        return [self._shuffled(list(range(first, first + LANES))) for first in firsts]

    def at_least(self, other: "Value | float") -> "Value":
        return self._replaced_if("<", self.like(other))

    def at_most(self, other: "Value | float") -> "Value":
        return self._replaced_if(">", self.like(other))

    def sqrt(self) -> "Value":
        return _call(f"sqrt.v{LANES}f32", _FLOATS, _FLOATS, self)

    def to_floats(self) -> "Value":
        return Value(_builder.get().sitofp(self.ir, _FLOATS))

    def bits(self) -> "Value":
        """The same bits, as integers if they were floats and the other way round."""
        kind = ir.VectorType(_INT if self.has_floats else ir.FloatType(), self.ir.type.count)
        return Value(_builder.get().bitcast(self.ir, kind))

    def swapped(self, distance: int) -> "Value":
        """Each lane changes places with the one so far away, a power of two."""
        return self._shuffled([lane ^ distance for lane in range(LANES)])

    def pinned(self) -> "Value":
        """LLVM must have it in a register by now, and cannot reorder the sum that it is part of."""
        kind = ir.FunctionType(self.ir.type, [self.ir.type])
        return Value(_builder.get().asm(kind, "", "=v,0", [self.ir], side_effect=True))

    def folded(self, combine: Callable[["Value", "Value"], "Value"], first: int = 1) -> "Value":
        """All the lanes combined, in every lane. With `first=2`, the odd and even ones apart."""
        value = self
        for power in range(first.bit_length() - 1, LANES.bit_length() - 1):
            value = combine(value, value.swapped(1 << power))
        return value

    def _shuffled(self, lanes: list[int], other: "Value | None" = None) -> "Value":
        """The other's lanes are numbered after this one's."""
        order = ir.VectorType(_INT, len(lanes))(lanes)
        return Value(_builder.get().shuffle_vector(self.ir, (other or self).ir, order))

    def _replaced_if(self, comparison: str, other: "Value") -> "Value":
        """A NaN stays."""
        builder = _builder.get()
        compare = builder.fcmp_ordered if self.has_floats else builder.icmp_signed
        return Value(builder.select(compare(comparison, self.ir, other.ir), other.ir, self.ir))


Index = Value | int
Place = Index | tuple[Index, Index]


def floats(number: float) -> Value:
    return Value(_FLOATS(number))


def integers(number: int) -> Value:
    return Value(_INTS(number))


class Variable:
    def __init__(self, first: Value) -> None:
        with _builder.get().goto_entry_block():
            self._slot = _builder.get().alloca(first.ir.type)
        self.value = first

    @property
    def value(self) -> Value:
        return Value(_builder.get().load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        _builder.get().store(value.ir, self._slot)


class Memory:
    """An array of float32 or int32. An index reads or writes a register's worth from there on."""

    def __init__(self, data: Any, shape: list[Value]) -> None:
        self._data, self.shape = data, shape

    def __getitem__(self, place: Place) -> Value:
        return self.many(place, LANES)

    def __setitem__(self, place: Place, value: Value) -> None:
        _builder.get().store(value.ir, self._address(place, value.ir.type), align=4)

    def after(self, place: Place) -> "Memory":
        """The rest of the array, in one dimension."""
        # Hidden from LLVM, which would reach it through an index register, more slowly.
        address = self._address(place, self._data.type.pointee)
        kind = ir.FunctionType(address.type, [address.type])
        return Memory(_builder.get().asm(kind, "", "=r,0", [address], side_effect=False), [])

    def many(self, place: Place, count: int) -> Value:
        """Several registers' worth. The CPU works on one while it waits for another's result."""
        kind = ir.VectorType(self._data.type.pointee, count)
        return Value(_builder.get().load(self._address(place, kind), align=4))

    def one(self, place: Place) -> Value:
        """One number, in every lane."""
        return _broadcast(_builder.get().load(self._address(place, self._data.type.pointee)))

    def set_one(self, place: Place, value: Value) -> None:
        first = _builder.get().extract_element(value.ir, _INT(0))
        _builder.get().store(first, self._address(place, first.type))

    def prefetch(self, place: Place) -> None:
        """Start to bring it into the second-level cache. It may lie past the array's end."""
        address = self._address(place, ir.IntType(8))
        _intrinsic("prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(2), _INT(1)])

    def _address(self, place: Place, kind: Any) -> Any:
        builder, data = _builder.get(), self._data
        for offset in (self.shape[1] * place[0], place[1]) if isinstance(place, tuple) else [place]:
            data = builder.gep(data, [_index(offset)])
        return builder.bitcast(data, kind.as_pointer())


def steps(start: Index, stop: Index, step: int = 1) -> Iterator[Value]:
    """A loop in the kernel, like `range`. LLVM may not unroll it, and so run out of registers."""
    from numba.core import cgutils

    builder = _builder.get()
    with cgutils.for_range_slice(builder, _index(start), _index(stop), _INDEX(step)) as (place, _):
        yield Value(place)
        body = builder.block
    module = builder.module
    loop = module.add_metadata([f"loop {len(module.metadata)}"])
    loop.operands = (loop, module.add_metadata(["llvm.loop.unroll.disable"]))
    body.terminator.set_metadata("llvm.loop", loop)


def when(condition: Value) -> AbstractContextManager[None]:
    """A branch in the kernel, on a `bool` that it was given."""
    return cast(AbstractContextManager[None], _builder.get().if_then(condition.ir))


def transposed(rows: list[Value]) -> list[Value]:
    """Of as many registers as one has lanes. Ever larger blocks change places."""
    rows = list(rows)
    for size in (1 << power for power in range(LANES.bit_length() - 1)):
        upper = [lane - size + LANES if lane & size else lane for lane in range(LANES)]
        for row in (row for row in range(LANES) if not row & size):
            one, other = rows[row], rows[row + size]
            rows[row] = one._shuffled(upper, other)
            rows[row + size] = one._shuffled([lane + size for lane in upper], other)
    return rows


def add_shorts(one: Value, other: Value) -> Value:
    """Each lane is two int16, which are added apart."""
    builder = _builder.get()
    total = builder.add(*(builder.bitcast(value.ir, _SHORTS) for value in (one, other)))
    return Value(builder.bitcast(total, _INTS))


def dot_shorts(one: Value, other: Value) -> Value:
    """In each lane, the dot product of two pairs of int16."""
    return _call("x86.avx2.pmadd.wd", _INTS, _SHORTS, one, other)


def dot_byte_pairs(unsigned: Value, signed: Value) -> Value:
    """In each half of a lane, the dot product of two pairs of bytes. It saturates."""
    products = _call("x86.avx2.pmadd.ub.sw", _SHORTS, _BYTES, unsigned, signed)
    return Value(_builder.get().bitcast(products.ir, _INTS))


def add_dot(total: Value, one: Value, other: Value, bits: int) -> Value:
    """VNNI: each lane gains the dot product of two int16, or of four uint8 with four int8."""
    name = f"x86.avx512.{'vpdpbusd' if bits == 8 else 'vpdpwssd'}.{32 * LANES}"
    return _call(name, _INTS, _INTS, total, one, other)


def add_dot_shorts(total: Value, one: Value, other: Value) -> Value:
    """In one instruction, or without VNNI in two."""
    return add_dot(total, one, other, 16) if HAS_VNNI else total + dot_shorts(one, other)


def _call(name: str, result: Any, operand: Any, *values: Value) -> Value:
    operands = [_builder.get().bitcast(value.ir, operand) for value in values]
    return Value(_intrinsic(name, result, operands))


def _intrinsic(name: str, result: Any, operands: list[Any]) -> Any:
    builder, name = _builder.get(), f"llvm.{name}"
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, operands)


def _index(index: Index) -> Any:
    return index.ir if isinstance(index, Value) else _INDEX(index)


def _broadcast(number: Any) -> Value:
    builder = _builder.get()
    single = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _INT(0))
    return Value(builder.shuffle_vector(single, single, _INTS(None)))


class _Vectorized(Subroutine):
    @cached_property
    def _numba_type_(self) -> Any:
        import numba
        from numba.core.registry import cpu_target
        from numba.extending import intrinsic

        def typed(_: Any, *kinds: Any) -> Any:
            return numba.void(numba.types.StarArgTuple.from_types(kinds)), self._emit

        function = intrinsic(typed)
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(function)

    def _emit(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        from numba import types
        from numba.core.cgutils import unpack_tuple

        def wrapped(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                return Memory(array.data, list(map(Value, unpack_tuple(builder, array.shape))))
            if isinstance(kind, types.BaseTuple):
                fields = map(wrapped, kind, unpack_tuple(builder, value, len(kind)))
                return getattr(getattr(kind, "instance_class", None), "_make", tuple)(fields)
            return _broadcast(value) if kind == types.float32 else Value(value)

        _builder.set(builder)
        self.function(*wrapped(signature.args[0], arguments[0]))
