"""The models that `embed --train` keeps inside an index, each in a numbered folder of its own."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.names import TRAINED, is_trained
from searchlab.errors import SearchlabError
from searchlab.models.weight_files import WEIGHTS
from searchlab.store.vector_sets import VectorSet

MODELS = "models"


class Training(NamedTuple):
    arch: str
    minutes: float | None
    steps: int | None
    seed: int
    device: str


def train_for(index: Path, training: Training, serving: VectorSet | None) -> Path:
    """A killed run goes on, whether it was training or embedding, if it is asked for again."""
    from searchlab.jobs.train_model import train
    from searchlab.training.workspace import RECORD

    number = int(serving.settings.folder.rpartition(".")[2]) + 1 if serving else 1
    folder = index / MODELS / f"{TRAINED}{training.arch}.{number}"
    asked = training._asdict()
    earlier = read_json(folder / RECORD, {"job": {}})["job"]
    is_same = all(earlier.get(name) == asked[name] for name in ("arch", "minutes", "steps", "seed"))
    if not (is_same and (folder / WEIGHTS).exists()):
        train("retriever", index, output=folder, replace=True, **asked)
    return folder


def next_folder(index: Path, model: str) -> Path:
    """One that no generation of this model has, finished or not."""
    taken = (int(path.suffix[1:]) for path in (index / MODELS).glob(f"{model}.[0-9]*"))
    return index / MODELS / f"{model}.{max(taken, default=0) + 1}"


def remove_unused(index: Path, model: str, sets: Sequence[VectorSet]) -> None:
    """Those before the one that serves. A later one is still being made."""
    for own in sets:
        if own.serving and own.model == model:
            stem, _, number = own.settings.folder.rpartition(".")
            for earlier in range(int(number)):
                shutil.rmtree(index / f"{stem}.{earlier}", ignore_errors=True)


def damaged_models(index: Path, sets: Sequence[VectorSet]) -> dict[str, str]:
    faults = {}
    for own in sets:
        if is_trained(own.model):
            folder = index / own.settings.folder
            try:
                is_whole = (
                    read_checkpoint(own.model, folder).fingerprint() == own.settings.fingerprint
                )
            except SearchlabError:
                is_whole = False
            if not is_whole:
                faults[own.settings.folder] = (
                    "altered" if (folder / WEIGHTS).exists() else "missing"
                )
    return faults
