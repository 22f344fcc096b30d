"""Object code is reused exactly when it is still right, and a bad cache harms nothing."""

import errno
import os
import re
import signal
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from support import ROOT

from searchlab.kernels import compiler, loader, object_cache

HELPERS = """
import numpy as np
from typing import NamedTuple
from searchlab.kernels import subroutine

FACTOR = 2
TABLE = np.arange(3)

class Pair(NamedTuple):
    one: int
    other: int

@subroutine
def scaled(number):
    return number * FACTOR + TABLE[0:][1]
"""
KERNEL = """
from searchlab.kernels import kernel

@kernel
def total(pair: Pair) -> int:
    return scaled(pair.one) + pair.other
"""


def new_kernel(old="", new=""):
    """As a new process would have it, from two files in which `old` has become `new`."""
    helpers = {}
    exec(HELPERS.replace(old, new), helpers)
    names = {name: helpers[name] for name in ("Pair", "scaled")}
    exec(KERNEL.replace(old, new), names)
    return names["total"]


@pytest.fixture(autouse=True)
def compilations(monkeypatch, tmp_path):
    monkeypatch.setattr(object_cache, "INSTALLED", tmp_path / "installed")
    monkeypatch.setattr(object_cache, "cache_folder", lambda: tmp_path)
    functions, compile_kernel = [], compiler.compile_kernel
    monkeypatch.setattr(
        compiler, "compile_kernel", lambda one: functions.append(one) or compile_kernel(one)
    )
    return functions


def test_threads_and_later_processes_share_one_compilation(compilations):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(new_kernel(), [(10, 5)] * 4)) == [26] * 4
    assert new_kernel("\n@", "\n# A comment changes nothing.\n@")((10, 5)) == 26
    assert len(compilations) == len(list(Path("installed").iterdir())) == 1


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("+ pair.other", "- pair.other", 16),
        ("[1]", "[2]", 27),
        ("[0:]", "[1:]", 27),  # From Python 3.14 on, a slice is a constant.
        ("FACTOR = 2", "FACTOR = 3", 36),
        ("arange(3)", "arange(1, 4)", 27),
        ("one: int\n    other: int", "other: int\n    one: int", 21),
        ("-> int", "-> bool", True),
    ],
)
def test_an_edit_to_whatever_it_names_compiles_it_again(old, new, result):
    assert new_kernel()((10, 5)) == 26
    assert new_kernel(old, new)((10, 5)) == result


def test_code_for_a_better_cpu_is_not_run(compilations, monkeypatch):
    triple, features = loader.target()
    with monkeypatch.context() as patch:
        patch.setattr(object_cache, "target", lambda: (triple, f"{features},+more"))
        object_cache.write(object_cache.INSTALLED / object_cache.file_name(new_kernel()), b"alien")
    assert new_kernel()((10, 5)) == 26
    assert len(compilations) == 1


@pytest.mark.parametrize("kept", [0, 16, -1])
def test_a_damaged_file_is_replaced(compilations, kept):
    new_kernel()((0, 0))
    [file] = Path("installed").iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    assert [new_kernel()((10, 5)) for _ in range(2)] == [26, 26]
    assert len(compilations) == 2


def test_the_users_cache_serves_where_the_package_cannot_be_written(compilations):
    Path("installed").touch()
    assert [new_kernel()((10, 5)) for _ in range(2)] == [26, 26]
    assert len(compilations) == len(list(Path().glob("kernels-*/*"))) == 1


@pytest.mark.parametrize("doubt", ["owner", "mode", "name"])
def test_code_that_another_user_could_have_put_in_the_cache_is_not_run(monkeypatch, doubt):
    Path("installed").touch()
    new_kernel()((0, 0))
    [file] = Path().glob("kernels-*/*")
    assert object_cache.read(file)
    if doubt == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    elif doubt == "mode":
        file.chmod(0o664)
    else:
        file = file.rename(file.with_stem("another_kernel"))
    assert object_cache.read(file) is None


def test_the_users_cache_serves_whatever_the_umask(compilations):
    Path("installed").touch()
    usual = os.umask(0)
    try:
        assert [new_kernel()((10, 5)) for _ in range(2)] == [26, 26]
    finally:
        os.umask(usual)
    assert len(compilations) == 1


def test_it_runs_on_a_full_disk_and_leaves_nothing(monkeypatch):
    def fail_once_the_file_exists(path, _):
        assert any(path.parent.iterdir())
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(object_cache, "_checksum", fail_once_the_file_exists)
    assert new_kernel()((10, 5)) == 26
    assert not any(path.is_file() for path in Path().rglob("*"))


def test_code_without_checks_of_its_indices_is_not_run_when_they_are_asked_for(monkeypatch):
    monkeypatch.setattr(object_cache, "_toolchain", object_cache._toolchain.__wrapped__)
    monkeypatch.delenv("NUMBA_BOUNDSCHECK", raising=False)
    unchecked = object_cache.file_name(new_kernel())
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    assert object_cache.file_name(new_kernel()) != unchecked


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_can_load_kernels_though_a_thread_was_loading_one(monkeypatch):
    is_loading, may_go_on, load = threading.Event(), threading.Event(), loader.load

    def load_slowly(code):
        is_loading.set()
        may_go_on.wait()
        return load(code)

    monkeypatch.setattr(loader, "load", load_slowly)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(new_kernel(), (10, 5))
        is_loading.wait()
        threading.Timer(0.1, may_go_on.set).start()
        if not (child := os.fork()):
            try:
                signal.alarm(30)
                os._exit(new_kernel()((10, 5)))
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == result.result() == 26


def test_the_scalable_vectors_of_an_arm_cpu_can_be_compiled():
    """In another process, since LLVM aborts if they cannot."""
    code = """
import llvmlite.binding as llvm
from searchlab.kernels import loader
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.get_process_triple = lambda: "aarch64-unknown-linux-gnu"
llvm.get_host_cpu_features = lambda: {"neon": True, "sve": True}
source = "define void @f(ptr %p) { store <vscale x 4 x float> zeroinitializer, ptr %p ret void }"
assert loader.target_machine().emit_object(llvm.parse_assembly(source))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_program_ends_cleanly_while_daemon_threads_are_in_kernels():
    """Python's debugging allocator spoils freed memory, so that any use of it crashes."""
    code = """
import gc, threading
import numpy as np
from searchlab.kernels import loader
from searchlab.lexical import varints

def unpack_for_ever(packed=varints.pack(np.arange(10_000))):
    while True:
        varints.unpack(packed)
        has_run.set()

has_run = threading.Event()
for _ in range(2):
    threading.Thread(target=unpack_for_ever, daemon=True).start()
has_run.wait()
vars(loader).clear()  # as the end does to modules, in any order
gc.collect()
varints.pack(np.arange(3))
"""
    ended = subprocess.run([sys.executable, "-X", "dev", "-c", code], capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_building_needs_only_what_the_project_says():
    code = """
import sys
before = set(sys.modules)
from searchlab.kernels.build import kernels_of, modules_with_kernels
assert all(map(kernels_of, modules_with_kernels()))
print(*{name.partition(".")[0] for name in set(sys.modules) - before})
"""
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    providers = packages_distributions()
    needed = {name.lower() for module in modules for name in providers.get(module, ())}
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    stated = {re.match(r"[\w-]+", requirement)[0].lower() for requirement in requirements}
    assert {"numpy"} <= needed <= stated | {"searchlab", "llvmlite"}
