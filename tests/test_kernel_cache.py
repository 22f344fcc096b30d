"""Object code is reused exactly when it is still right, and a bad cache harms nothing."""

import errno
import re
import subprocess
import sys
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
    return number * FACTOR + TABLE[1]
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
        ("+ TABLE[1]", "+ TABLE[2]", 27),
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
    assert len(compilations) == len(list(Path("kernels").iterdir())) == 1


def test_it_runs_on_a_full_disk_and_leaves_nothing(monkeypatch):
    def fill(path, _):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert new_kernel()((10, 5)) == 26
    assert not any(path.is_file() for path in Path().rglob("*"))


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
