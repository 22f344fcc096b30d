"""Files that are read as a part of another beside them, as `film.en.srt` is of `film.mp4`."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from searchlab.ingest.databases import open_bytes
from searchlab.ingest.file_state import settled_stamp, sha256_of
from searchlab.ingest.formats import Format

_MAX_TAGS = 2  # between the names, as in film.en.forced.srt


def sidecars_of(path: Path, row: Format) -> list[Path]:
    """In the order of their names. A link is none, since it may lead anywhere."""
    if not row.sidecars or path.suffix.lower() not in row.suffixes.split():
        return []
    try:
        folder = path.parent.absolute()
        stamp = settled_stamp(folder.stat())
        by_owner = (_remembered if stamp else _by_owner)(folder, row, stamp)
    except OSError:
        return []
    return [path.with_name(name) for name in by_owner.get(path.stem, [])]


def _by_owner(folder: Path, row: Format, _stamp: str) -> dict[str, list[str]]:
    """`film.2.srt` is of `film.2.mp4` if there is one, and else of `film.mp4`."""
    with os.scandir(folder) as listing:
        entries = [(entry, *os.path.splitext(entry.name)) for entry in listing]  # noqa: PTH122
    suffixes, wanted, found = row.suffixes.split(), row.sidecars.split(), defaultdict(list)
    stems = {stem for _, stem, suffix in entries if suffix.lower() in suffixes}
    for entry, stem, suffix in entries:
        if suffix.lower() in wanted and entry.is_file(follow_symlinks=False):
            owner = next((name for name in _shortened(stem) if name in stems), "")
            found[owner].append(entry.name)
    return {owner: sorted(names) for owner, names in found.items()}


_remembered = lru_cache(maxsize=4)(_by_owner)  # Or each file of a folder would list it again.


def _shortened(stem: str) -> Iterator[str]:
    return (stem.rsplit(".", tags)[0] for tags in range(_MAX_TAGS + 1))


def digest_of(sidecars: Sequence[Path]) -> str:
    """Of their names, their bytes and who may read them. Empty if there are none."""
    digest = hashlib.sha256()
    for path in sidecars:
        digest.update(os.fsencode(path.name))
        with suppress(OSError), open_bytes(path) as file:  # Reading it will say so.
            facts = path.stat()
            digest.update(f"/{facts.st_mode} {facts.st_gid} {sha256_of(file)}/".encode())
    return digest.hexdigest()[:32] if sidecars else ""
