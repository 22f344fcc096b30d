"""The models that `embed` trains and keeps inside an index, each in a numbered folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.checkpoints.names import is_trained
from searchlab.errors import SearchlabError
from searchlab.models.weight_files import WEIGHTS
from searchlab.store.vector_sets import VectorSet

MODELS = "models"


def next_folder(index: Path, model: str) -> Path:
    """A folder that no generation of this model has, finished or not."""
    taken = (int(path.suffix[1:]) for path in (index / MODELS).glob(f"{model}.[0-9]*"))
    return index / MODELS / f"{model}.{max(taken, default=0) + 1}"


def remove_unused(index: Path, model: str, sets: Sequence[VectorSet]) -> None:
    """Remove the generations before the one that serves. A later one is still being made."""
    for vector_set in sets:
        if vector_set.serving and vector_set.model == model:
            stem, _, number = vector_set.settings.folder.rpartition(".")
            for earlier in range(int(number)):
                shutil.rmtree(index / f"{stem}.{earlier}", ignore_errors=True)


def damaged_models(index: Path, sets: Sequence[VectorSet]) -> dict[str, str]:
    faults = {}
    for vector_set in sets:
        if is_trained(vector_set.model):
            folder = index / vector_set.settings.folder
            try:
                is_whole = (
                    read_checkpoint(vector_set.model, folder).fingerprint()
                    == vector_set.settings.fingerprint
                )
            except SearchlabError:
                is_whole = False
            if not is_whole:
                faults[vector_set.settings.folder] = (
                    "altered" if (folder / WEIGHTS).exists() else "missing"
                )
    return faults
