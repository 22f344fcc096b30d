"""Compile a kernel to object code that needs only Python and the C library."""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from searchlab.kernels.arguments import POINTER, SIZE, VOID, ArgumentReader
from searchlab.kernels.functions import Kernel
from searchlab.kernels.loader import ENTRY, target_machine
from searchlab.kernels.signatures import variants

# Without its runtime, numba can neither allocate nor count references to arrays.
_jit = numba.njit(
    _nrt=False,
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


@cache
def _callee(function: Callable[..., Any]) -> Any:
    return _jit(function)


def callee_type(function: Callable[..., Any]) -> Any:
    return numba.typeof(_callee(function))


def compile_kernel(kernel: Kernel) -> bytes:
    function = kernel.function
    annotations, code = function.__annotations__, function.__code__
    parameters = tuple(annotations[name] for name in code.co_varnames[: code.co_argcount])
    [result] = variants(annotations["return"])
    dispatcher = _jit(function)
    with global_compiler_lock:
        for arguments in variants(tuple[parameters]):  # type: ignore[valid-type]
            dispatcher.compile(result(*arguments))
        module = _entry(function.__name__, list(dispatcher.overloads.values()))
        for signature in dispatcher.signatures:
            module.link_in(llvm.parse_assembly(dispatcher.inspect_llvm(signature)))
        _keep_only_entry(module)
        _refuse_references_to_this_process(function.__name__, module)
        object_code: bytes = target_machine(kernel.features).emit_object(module)
    return object_code


def _entry(name: str, overloads: list[Any]) -> Any:
    """The C function for `entry(arguments, owner)`. It runs the first overload that suits them."""
    context = cpu_target.target_context
    module = context.create_module(name)
    fastcall = ir.FunctionType(POINTER, [POINTER, POINTER.as_pointer(), SIZE])
    entry = ir.Function(module, fastcall, ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    given, owner = (builder.load(builder.gep(entry.args[1], [SIZE(place)])) for place in range(2))
    python, reader = context.get_python_api(builder), ArgumentReader(context, builder, owner)
    returned = builder.alloca(POINTER)
    for overload in reader.alternatives(overloads):
        signature = overload.signature
        arguments = reader.read(numba.types.Tuple(signature.args), given)
        values = [builder.extract_value(arguments, place) for place in range(len(signature.args))]
        thread = reader.call("PyEval_SaveThread", POINTER)
        status, result = context.call_internal_no_propagate(
            builder, overload.fndesc, signature, values
        )
        reader.call("PyEval_RestoreThread", VOID, thread)
        with builder.if_then(status.is_error, likely=False):
            python.err_set_string("PyExc_RuntimeError", f"The kernel {name} raised an exception.")
            builder.ret(POINTER(None))
        builder.store(python.from_native_value(signature.return_type, result), returned)
    builder.ret(builder.load(returned))
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    passes = _pass_builder()
    passes.getModulePassManager().run(parsed, passes)
    return parsed


def _keep_only_entry(module: Any) -> None:
    """Subroutines are inlined by now, and most of what numba defines beside them is unused."""
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration and symbol.name != ENTRY:
            symbol.linkage = "internal"
    removal = llvm.create_new_module_pass_manager()
    removal.add_global_dead_code_eliminate_pass()
    removal.run(module, _pass_builder())


def _pass_builder() -> Any:
    return llvm.create_pass_builder(target_machine(), llvm.create_pipeline_tuning_options(1))


def _refuse_references_to_this_process(name: str, module: Any) -> None:
    """A process that has not imported numba would crash on them."""
    for symbol in [*module.functions, *module.global_variables]:
        is_numbas = symbol.is_declaration and symbol.name.lower().startswith(("numba", "nrt"))
        if is_numbas or symbol.name.startswith("numba.dynamic.globals"):
            raise TypeError(f"The kernel {name} needs {symbol.name}, which only numba provides.")
