"""Durable writes, noticing writes, and the cache folder."""

import atexit
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

from searchlab.errors import SearchlabError, UsageError

FileStamp = tuple[int, int, int, int]

# A mistyped address must be refused too. A Path leaves one slash of the two.
_LIKE_AN_ADDRESS = re.compile(r"\s*opensearch(\+\w*:|:/|[-_.:]?https?:/)", re.IGNORECASE)


def is_address(name: str | os.PathLike[str]) -> bool:
    """Whether it is meant as the address of a cluster's index. It need not be a valid one."""
    return bool(_LIKE_AN_ADDRESS.match(str(name)))


def refuse_address(name: str | os.PathLike[str]) -> None:
    if is_address(name):  # It is not repeated, since it may hold a password.
        raise UsageError("A cluster's address can only be the INDEX, never a source or an output.")


def expand_home(path: str | os.PathLike[str]) -> Path:
    """A path as a user gave it. Unlike Path.expanduser, this leaves an unknown user's name."""
    refuse_address(path)
    return Path(os.path.expanduser(path))  # noqa: PTH111


def file_stamp(file: str) -> FileStamp:
    """What a write changes, even one that puts the old modification time back."""
    facts = os.stat(file)  # noqa: PTH116  Every search calls this, and a Path is slower.
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


def sync(path: Path) -> None:
    """Force a file, or a folder's list of names, onto the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_whole(path: Path, parts: Iterable[str]) -> None:
    """Replace a file only once all its text is written. A pipe or device is simply written to."""
    in_place = path.exists() and (not path.is_file() or str(path).startswith("/dev/"))
    draft = path if in_place else path.resolve().with_name(f".{uuid4().hex}.draft")
    try:
        if path.is_file():
            path.open("a").close()  # A write-protected file is refused, as by any other writer.
        with draft.open("a", encoding="utf-8") as file:
            file.writelines(parts)
        if not in_place:
            if path.exists():
                shutil.copymode(path, draft)
            sync(draft)
            draft.replace(path.resolve())
    except OSError as error:
        raise SearchlabError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if not in_place:
            draft.unlink(missing_ok=True)


@cache
def cache_folder() -> Path:
    """Where to keep what can be made again; a temporary folder if the usual one is read-only."""
    base = expand_home(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    folder = Path(os.environ.get("SEARCHLAB_CACHE") or base / "searchlab")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        folder = Path(tempfile.mkdtemp(prefix="searchlab-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def cached_folder(name: str, make: Callable[[Path], None], needed: Sequence[str] = ()) -> Path:
    """A folder in the cache, made whole or not at all. Cache cleaners remove `needed` files."""
    folder = cache_folder() / name
    if folder.exists() and not all((folder / file).exists() for file in needed):
        shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            draft = Path(temporary) / name
            draft.mkdir()
            make(draft)
            for file in draft.rglob("*"):
                sync(file)
            with suppress(OSError):  # Another process got there first.
                draft.rename(folder)
    return folder
