"""A shard: a .npy file with its rows' ids beside it as JSON lines, or one Parquet file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.arrays import Floats
from searchlab.errors import SearchlabError, import_extra
from searchlab.files import sync

Columns = dict[str, list[Any]]  # for each row: its id, its input's hash, and so on
_VECTOR = "vector"


def files_of(path: Path) -> list[Path]:
    return [path, _ids_of(path)] if path.suffix == ".npy" else [path]


def write_shard(path: Path, columns: Columns, vectors: Floats) -> None:
    if path.suffix == ".npy":
        np.save(path, vectors)
        with _ids_of(path).open("w", encoding="utf-8") as file:
            for row in zip(*columns.values(), strict=True):
                file.write(json.dumps(dict(zip(columns, row, strict=True))) + "\n")
    else:
        arrow = import_extra("pyarrow", "files", path)
        rows = arrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        parquet(path).write_table(
            arrow.table(columns | {_VECTOR: rows}), path, use_dictionary=False
        )
    for written in files_of(path):
        sync(written)


def read_column(path: Path, name: str, rows: int) -> list[Any]:
    with _explained(path):
        if path.suffix == ".npy":
            with _ids_of(path).open("rb") as file:
                values = [json.loads(line)[name] for line in file]
        else:
            values = parquet(path).read_table(path, columns=[name])[name].to_pylist()
        if len(values) != rows:
            raise ValueError(f"it has {len(values)} ids for {rows} rows")
        return values


def read_vectors(path: Path, rows: int, dimensions: int) -> Floats:
    """A .npy file is mapped."""
    with _explained(path):
        if path.suffix == ".npy":
            flat = np.load(path, mmap_mode="r")
        else:
            flat = (
                parquet(path).read_table(path, columns=[_VECTOR])[_VECTOR].combine_chunks().values
            )
        vectors: Floats = np.asarray(flat).reshape(rows, dimensions)
        return vectors


def parquet(file: object) -> Any:
    return import_extra("pyarrow.parquet", "files", file)


def _ids_of(path: Path) -> Path:
    return path.with_suffix(".ids.jsonl")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, KeyError, OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:100]
        raise SearchlabError(f"{path} is damaged ({cause}); run `encode` again.") from error
