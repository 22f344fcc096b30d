"""Read the files of a model's folder, and tell one model from another by them."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from searchlab.errors import SearchlabError

UNFINISHED = "searchlab-unfinished"  # the folder in which a model is being trained
_SUFFIXES = ".json", ".safetensors", ".txt", ".model"


class Identified(ABC):
    """A model with a fingerprint, by which an index recognises what made its vectors."""

    def fingerprint(self) -> str:
        """Equal for two models only if they give the same vectors, wherever they are kept."""
        digest = hashlib.sha256(self._settings().encode())
        for path in self.files():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]

    def stamp(self) -> str:
        """A hash of the files' sizes and times. While it is unchanged, so is the fingerprint."""
        states = file_states(self.files())
        return hashlib.sha256(f"{self._settings()}{states}".encode()).hexdigest()[:32]

    @abstractmethod
    def files(self) -> list[Path]:
        """The files whose contents decide the vectors, beyond the settings."""

    @abstractmethod
    def _settings(self) -> str: ...


def file_states(files: list[Path]) -> list[tuple[int, int, int]]:
    """`cp -p` and archives keep a file's mtime, but not its ctime."""
    return [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]


def is_wanted(file: str) -> bool:
    """Whether we read a file of a model's folder: not if it is hidden, or for another runtime."""
    return file.endswith(_SUFFIXES) and not file.startswith((".", "onnx/", "openvino/"))


def wanted_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if is_wanted(str(path.relative_to(folder))))


def read_json(path: Path, default: Any = None) -> Any:
    """Without a default, the file must exist."""
    if not path.exists():
        if default is None and (path.parent / UNFINISHED).exists():
            raise SearchlabError(f"Training {path.parent} has not finished; run its command again.")
        if default is None:
            raise SearchlabError(f"The model folder {path.parent} has no {path.name}.")
        return default
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise SearchlabError(f"{path} is not valid JSON ({error}).") from None


@contextmanager
def reading_settings(model: str) -> Iterator[None]:
    """A missing key, or a value of the wrong type, is a fault of the model's files."""
    try:
        yield
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        if isinstance(error, SearchlabError):
            raise
        raise SearchlabError(
            f"The settings of the model {model} are malformed ({error!r})."
        ) from None
