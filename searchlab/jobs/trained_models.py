"""The models that `embed` trains and keeps inside an index, each in a numbered folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.names import TRAINED, is_trained
from searchlab.errors import SearchlabError
from searchlab.jobs.embed_plan import EmbedRequest
from searchlab.models.weight_files import WEIGHTS
from searchlab.store.vector_sets import VectorSet

MODELS = "models"


def train_for(index: Path, request: EmbedRequest, serving: VectorSet | None) -> Path:
    """The same request resumes a run that was killed, whether it was training or embedding."""
    from searchlab.jobs.train_model import train
    from searchlab.training.workspace import RECORD

    number = int(serving.settings.folder.rpartition(".")[2]) + 1 if serving else 1
    folder = index / MODELS / f"{TRAINED}{request.train}.{number}"
    job: dict[str, Any] = {"arch": request.train, "seed": request.seed}
    job |= {"minutes": request.minutes, "steps": request.steps}
    earlier = read_json(folder / RECORD, {"job": {}})["job"]
    is_same = all(earlier.get(name) == value for name, value in job.items())
    if not (is_same and (folder / WEIGHTS).exists()):
        train("retriever", index, output=folder, replace=True, device=request.device, **job)
    return folder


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
