"""Compile every kernel into the package. setup.py runs `python -m searchlab.kernels.build`."""

import re
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from searchlab.kernels import object_cache
from searchlab.kernels.functions import Kernel
from searchlab.threads import usable_cores

_PACKAGE = Path(__file__).parents[1]
_MOST_PROCESSES = 4  # Each takes some 250 MB.


def modules_with_kernels() -> list[str]:
    """Found by their text, since importing the others would need torch and much else."""
    pattern = re.compile(r"^@(simd_)?kernel$", re.MULTILINE)
    return [
        ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts)
        for path in sorted(_PACKAGE.rglob("*.py"))
        if pattern.search(path.read_text(encoding="utf-8"))
    ]


def kernels_of(module: str) -> list[Kernel]:
    values = vars(import_module(module)).values()
    kernels = (value for value in values if isinstance(value, Kernel))
    return [kernel for kernel in kernels if kernel.function.__module__ == module]


def _compile(module: str) -> list[Path]:
    from searchlab.kernels.compiler import compile_kernel

    paths = []
    for kernel in filter(attrgetter("is_supported"), kernels_of(module)):
        paths.append(path := object_cache.INSTALLED / object_cache.file_name(kernel))
        if not object_cache.read(path):
            object_cache.write(path, compile_kernel(kernel))
    return paths


def main() -> None:
    with ProcessPoolExecutor(min(usable_cores(), _MOST_PROCESSES)) as pool:
        current = {path for paths in pool.map(_compile, modules_with_kernels()) for path in paths}
    for stale in set(object_cache.INSTALLED.glob("*.o")) - current:
        stale.unlink()


if __name__ == "__main__":
    main()
