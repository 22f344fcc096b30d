"""Teach numba `tuple[X, ...]`. Its own tuples have a fixed length, and its lists need its runtime.

A sequence is an array of slots. Each holds an item, and which of the variants of X it is.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from searchlab.kernels import visit


class SequenceType(types.Type):  # type: ignore[misc]
    def __init__(self, variants: tuple[Any, ...]) -> None:
        self.variants = variants
        super().__init__(f"tuple[{' | '.join(map(str, variants))}, ...]")

    @property
    def key(self) -> tuple[Any, ...]:
        return self.variants

    def slot_size(self, context: Any) -> Any:
        sizes = (context.get_abi_sizeof(_slot_type(context, kind)) for kind in self.variants)
        return cgutils.intp_t(max(sizes))

    def slot(self, context: Any, builder: Any, slots: Any, place: Any, kind: Any) -> Any:
        """The address of a slot, as one that holds this variant."""
        address = builder.gep(slots, [builder.mul(place, self.slot_size(context))])
        return builder.bitcast(address, _slot_type(context, kind).as_pointer())


def _slot_type(context: Any, kind: Any) -> Any:
    return ir.LiteralStructType([cgutils.intp_t, context.get_value_type(kind)])


@register_model(SequenceType)
class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: SequenceType) -> None:
        super().__init__(manager, kind, [("size", types.intp), ("slots", types.voidptr)])


@infer_global(len)
class _Length(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        return types.intp(*arguments) if isinstance(arguments[0], SequenceType) else None


@infer_global(operator.getitem)
class _Item(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        items, place = arguments
        has_one_type = isinstance(items, SequenceType) and len(items.variants) == 1
        if has_one_type and isinstance(place, types.Integer):
            return signature(items.variants[0], items, types.intp)
        return None


@infer_global(visit)
class _Visit(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        items, _, function, *rest = map(types.unliteral, arguments)
        calls = _calls(self.context, items, function, rest)
        result = self.context.unify_types(*(call.return_type for call in calls))
        return signature(result, items, types.intp, function, *rest)


def _calls(typing: Any, items: SequenceType, function: Any, rest: Any) -> list[Any]:
    """The function's signature for each variant."""
    return [typing.resolve_function_type(function, (kind, *rest), {}) for kind in items.variants]


@lower_builtin(len, SequenceType)  # type: ignore[untyped-decorator]
def _emit_length(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 0)


@lower_builtin(operator.getitem, SequenceType, types.intp)  # type: ignore[untyped-decorator]
def _emit_item(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _load(context, builder, call.args[0], values, call.return_type)[1]


@lower_builtin(visit, SequenceType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _emit_visit(context: Any, builder: Any, call: Any, values: Any) -> Any:
    items, _, function, *rest = call.args
    result = cgutils.alloca_once(builder, context.get_value_type(call.return_type))
    for number, inner in enumerate(_calls(context.typing_context, items, function, rest)):
        held, item = _load(context, builder, items, values, items.variants[number])
        with builder.if_then(builder.icmp_signed("==", held, held.type(number))):
            value = context.get_function(function, inner)(builder, [item, *values[3:]])
            value = context.cast(builder, value, inner.return_type, call.return_type)
            builder.store(value, result)
    return builder.load(result)


def _load(context: Any, builder: Any, items: SequenceType, values: Any, kind: Any) -> Any:
    sequence, place = values[:2]
    slot = items.slot(context, builder, builder.extract_value(sequence, 1), place, kind)
    return cgutils.unpack_tuple(builder, builder.load(slot), 2)
