"""Make a kernel's object code callable. LLVM links it; nothing is compiled here."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

ENTRY = "searchlab_kernel"
# The Python objects that compiled code refers to. It finds Python's functions in the process.
OBJECTS = {
    "searchlab_ndarray": np.ndarray,
    "_Py_NoneStruct": None,
    "PyExc_RuntimeError": RuntimeError,
}
# Nearly every x86 CPU has these, so code that was compiled on one machine usually suits another.
_USEFUL_FEATURES = ("avx2", "bmi", "bmi2", "fma", "lzcnt", "popcnt")
# On an ARM CPU that has these, numba makes vectors that LLVM cannot compile without them.
_NEEDED_FEATURES = ("sve", "sve2")

_METH_FASTCALL = 0x80


class _PyMethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def target() -> tuple[str, str]:
    """This system, and the optional features of its CPU that kernels use."""
    present = llvm.get_host_cpu_features()
    used = filter(present.get, _USEFUL_FEATURES + _NEEDED_FEATURES)
    return llvm.get_process_triple(), ",".join(f"+{name}" for name in used)


def target_machine(more_features: tuple[str, ...] = ()) -> Any:
    """Set up as numba's own is, but for any CPU with these features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, features = target()
    features += "".join(f",+{name}" for name in more_features)
    system = llvm.Target.from_triple(triple)
    relocation = {"x86": "static", "ppc": "pic"}.get(system.name[:3], "default")
    return system.create_target_machine(features=features, opt=3, reloc=relocation, jit=True)


def load(object_code: bytes) -> Callable[..., Any]:
    """As a built-in function, which costs a fifth as much to call as one of ctypes."""
    for name, value in OBJECTS.items():
        llvm.add_symbol(name, id(value))
    empty = llvm.parse_assembly("")
    empty.triple = target()[0]
    engine = llvm.create_mcjit_compiler(empty, target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    address = engine.get_function_address(ENTRY)  # This also links the code, and lets it run.
    method = _PyMethodDef(b"kernel", address, _METH_FASTCALL)
    # The function points into these, and the collector follows it even after modules are cleared.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((engine, method)))  # So they are never freed.
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    function: Callable[..., Any] = new_function(ctypes.addressof(method), None, None)
    return function
