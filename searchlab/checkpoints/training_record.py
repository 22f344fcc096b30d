"""The files in which `train` says how it made a model, and from which documents."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from searchlab.checkpoints.model_files import read_json
from searchlab.errors import SearchlabError
from searchlab.models.architectures import FORMAT_KEY

RECORD = "training.json"
DOCUMENTS = "documents.npy"  # their texts' distinct checksums, sorted

Checksums = NDArray[np.uint32]


def read_record(folder: Path) -> dict[str, Any]:
    """Empty for a model from elsewhere, even if it has a file of that name."""
    with suppress(OSError, SearchlabError):
        if isinstance(record := read_json(folder / RECORD), dict) and FORMAT_KEY in record:
            return record
    return {}


def checksums(texts: Iterable[str]) -> Checksums:
    return np.fromiter((zlib.crc32(text.encode()) for text in texts), np.uint32)


def learnt_documents(folder: Path) -> Checksums | None:
    """None unless they are all that the model knows, as when `train` began it from nothing.

    A damaged list counts as none, since the model works without it.
    """
    with suppress(OSError, ValueError, SyntaxError, TokenError):  # Its header is a Python literal.
        learnt: Checksums = np.lib.format.open_memmap(folder / DOCUMENTS, "r")
        if learnt.dtype == np.uint32 and learnt.ndim == 1 and learnt.size:
            return learnt
    return None
