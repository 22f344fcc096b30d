"""Recognise a test collection in BEIR's layout: a corpus, queries and judgments in one folder."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import UsageError
from searchlab.files import expand_home

_RECORDS = r"\.(?:jsonl(?:\.gz)?|parquet)"
_SHARD = r"(?:[-_.]?(?:part[-_]?)?\d+(?:-of-\d+)?)"
_USUAL_SPLITS = ("test", "dev")


class BeirFolder(NamedTuple):
    corpus: list[Path]  # one file, or its shards
    queries: Path
    splits: dict[str, Path]  # the judgments of each, such as "train" and "test"

    @property
    def qrels(self) -> Path:
        """The judgments to evaluate on: those for testing, or else for development."""
        usual = [self.splits[split] for split in _USUAL_SPLITS if split in self.splits]
        if not usual and len(self.splits) > 1:
            files = ", ".join(map(str, self.splits.values()))
            raise UsageError(f"Name {self.queries} and one file of judgments: {files}.")
        return (usual or list(self.splits.values()))[0]

    @property
    def files(self) -> list[Path]:
        return [*self.corpus, self.queries, *self.splits.values()]


def find_beir_folder(given: str | os.PathLike[str]) -> BeirFolder | None:
    """None unless it has all three parts, since any folder may hold a `corpus.jsonl`."""
    folder = expand_home(given)
    queries = _files(folder, f"queries{_RECORDS}")
    if not queries:
        return None
    corpus = (
        _files(folder, f"corpus{_RECORDS}")
        or _files(folder, f"corpus{_SHARD}{_RECORDS}")
        or _files(folder / "corpus", f"[^.].*{_RECORDS}")
    )
    qrels = _files(folder / "qrels", rf"[^.].*(?:{_RECORDS}|\.tsv(?:\.gz)?)")
    splits = {_stem(path): path for path in qrels}
    return BeirFolder(corpus, queries[0], splits) if corpus and splits else None


def _files(folder: Path, pattern: str) -> list[Path]:
    """By name. Of a file and its packed copy, only the first is taken."""
    try:
        paths = sorted(path for path in folder.iterdir() if re.fullmatch(pattern, path.name))
    except OSError:
        return []
    by_stem: dict[str, Path] = {}
    for path in paths:
        by_stem.setdefault(_stem(path), path)
    return list(by_stem.values())


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem
