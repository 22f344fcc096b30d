"""The file in which `train` says how it made a model."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from searchlab.checkpoints.model_files import read_json
from searchlab.errors import SearchlabError
from searchlab.models.architectures import FORMAT_KEY

RECORD = "training.json"


def read_record(folder: Path) -> dict[str, Any]:
    """Empty for a model from elsewhere, even if it has a file of that name."""
    with suppress(OSError, SearchlabError):
        if isinstance(record := read_json(folder / RECORD), dict) and FORMAT_KEY in record:
            return record
    return {}
