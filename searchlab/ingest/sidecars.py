"""Files that are read as a part of another beside them, as `film.en.srt` is of `film.mp4`."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from searchlab.ingest.databases import open_bytes
from searchlab.ingest.file_state import settled_stamp, sha256_of
from searchlab.ingest.formats import FORMATS, Format
from searchlab.ingest.reader_options import ReaderOptions

_MAX_TAGS = 2  # between the names, as in film.en.forced.srt
_ROWS = [row for row in FORMATS.values() if row.sidecars]


class Pairing(NamedTuple):
    """Of the files of one folder, by their names."""

    sidecars: dict[str, list[str]]  # of each file that has any, in order
    owners: dict[str, list[str]]  # of each sidecar


def sidecar_formats(options: ReaderOptions) -> tuple[Format, ...]:
    return tuple(row for row in _ROWS if row.is_enabled(options))


def pairing_of(entries: Iterable[os.DirEntry[str]], rows: Sequence[Format]) -> Pairing:
    """`film.2.srt` is of `film.2.mp4` if there is one, and else of `film.mp4`.

    A link is no sidecar, since it may lead anywhere.
    """
    found = Pairing({}, {})
    names = {entry.name: entry for entry in entries} if rows else {}
    parts = [(name, *os.path.splitext(name)) for name in sorted(names)]  # noqa: PTH122
    for row in rows:
        suffixes, wanted, by_stem = row.suffixes.split(), row.sidecars.split(), defaultdict(list)
        for name, stem, suffix in parts:
            if suffix.lower() in suffixes and not names[name].is_dir():
                by_stem[stem].append(name)
        for name, stem, suffix in parts:
            if suffix.lower() in wanted and names[name].is_file(follow_symlinks=False):
                stems = (stem.rsplit(".", tags)[0] for tags in range(_MAX_TAGS + 1))
                for owner in next(filter(None, map(by_stem.get, stems)), []):
                    found.sidecars.setdefault(owner, []).append(name)
                    found.owners.setdefault(name, []).append(owner)
    return found


def sidecars_of(path: Path, rows: tuple[Format, ...]) -> list[Path]:
    if not any(path.suffix.lower() in row.suffixes.split() for row in rows):
        return []
    return list(map(path.with_name, _pairing(path, rows).sidecars.get(path.name, [])))


def owners_of(path: Path, rows: tuple[Format, ...]) -> list[Path]:
    if not any(path.suffix.lower() in row.sidecars.split() for row in rows):
        return []
    return list(map(path.with_name, _pairing(path, rows).owners.get(path.name, [])))


def _pairing(beside: Path, rows: tuple[Format, ...]) -> Pairing:
    try:
        stamp = settled_stamp((folder := beside.parent.absolute()).stat())
        return (_remembered if stamp else _listed)(folder, rows, stamp)
    except OSError:
        return Pairing({}, {})


def _listed(folder: Path, rows: tuple[Format, ...], _stamp: str) -> Pairing:
    with os.scandir(folder) as listing:
        return pairing_of(listing, rows)


_remembered = lru_cache(maxsize=4)(_listed)  # Or each file of a folder would list it again.


def digest_of(sidecars: Sequence[Path]) -> str:
    """Of their names, their bytes and who may read them. Empty if there are none."""
    digest = hashlib.sha256()
    for path in sidecars:
        digest.update(os.fsencode(path.name))
        with suppress(OSError), open_bytes(path) as file:  # Reading it will say so.
            facts = path.stat()
            digest.update(f"/{facts.st_mode} {facts.st_gid} {sha256_of(file)}/".encode())
    return digest.hexdigest()[:32] if sidecars else ""
