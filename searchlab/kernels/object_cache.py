"""Kernels' object code on disk. Installing writes it; what is missing is compiled on first use.

A file's name holds a hash of all that its code depends on, so stale code, or code for another CPU
or Python, is never found. Its first bytes are a checksum of its name and the rest.
"""

import logging
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import xxhash

from searchlab.files import cache_folder
from searchlab.kernels.functions import Kernel
from searchlab.kernels.loader import target

log = logging.getLogger(__name__)
INSTALLED = Path(__file__).with_name("objects")
_CHECKSUM_SIZE = 16


def object_code(kernel: Kernel) -> bytes:
    name = file_name(kernel)
    for folder in _folders():
        if code := read(folder / name):
            return code
    announce_compiling()
    from searchlab.kernels.compiler import compile_kernel

    code = compile_kernel(kernel)
    for folder in _folders():
        with suppress(OSError):  # On a full disk the kernel still runs, and is compiled each time.
            write(folder / name, code)
            break
    return code


def file_name(kernel: Kernel) -> str:
    key = xxhash.xxh3_128_hexdigest(repr((kernel.fingerprint(), target(), _toolchain())).encode())
    return f"{kernel.function.__name__.strip('_')}-{key}.o"


def read(path: Path) -> bytes | None:
    """None if the file is missing or damaged, or if another user could have written it."""
    try:
        with path.open("rb") as file:
            # Whoever can write to the installed package could as well change its source.
            if path.parent != INSTALLED and not _is_only_ours(os.fstat(file.fileno())):
                return None
            content = file.read()
    except OSError:
        return None
    checksum, code = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
    return code if checksum == _checksum(path, code) else None


def write(path: Path, code: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}.draft")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o644)) as file:
            file.write(_checksum(path, code) + code)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _checksum(path: Path, code: bytes) -> bytes:
    return xxhash.xxh3_128_digest(path.name.encode() + code)


def _is_only_ours(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _folders() -> Iterator[Path]:
    yield INSTALLED
    yield cache_folder() / f"kernels-{os.geteuid()}"  # Several users may share one cache.


@cache
def _toolchain() -> tuple[object, ...]:
    """Our compiler, and the layouts that its code reads. That code needs nothing of numba's."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return (
        xxhash.xxh3_128_digest(b"".join(source.read_bytes() for source in sources)),
        sys.implementation.cache_tag,
        object.__basicsize__,
        np.__version__.partition(".")[0],
        os.environ.get("NUMBA_BOUNDSCHECK"),
    )


@cache
def announce_compiling() -> None:
    log.info("Compiling this command's kernels, which happens on their first use only.")
