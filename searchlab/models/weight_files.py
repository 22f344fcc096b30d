"""Which files hold a network's tensors: one, or the shards that an index lists. Needs no torch."""

import json
from pathlib import Path

from searchlab.errors import SearchlabError

WEIGHTS = "model.safetensors"
SHARD_INDEX = f"{WEIGHTS}.index.json"


def weights_in(folder: Path) -> Path:
    """The file to read them through, which may not exist."""
    is_sharded = not (folder / WEIGHTS).exists() and (folder / SHARD_INDEX).exists()
    return folder / (SHARD_INDEX if is_sharded else WEIGHTS)


def tensor_files(weights: Path) -> list[Path]:
    if weights.name != SHARD_INDEX:
        return [weights]
    try:
        names = set(json.loads(weights.read_bytes())["weight_map"].values())
        if not all(name.endswith(".safetensors") for name in names):
            raise ValueError("a shard is no safetensors file")
        return [weights.with_name(name) for name in sorted(names)]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SearchlabError(f"{weights} is no list of shards ({error}).") from None


def require_weights(model: str, folder: Path) -> None:
    weights = weights_in(folder)
    if not weights.exists():
        raise SearchlabError(f"The model {model} has no {WEIGHTS}; pickled weights are not loaded.")
    for file in tensor_files(weights):
        if not file.exists():
            raise SearchlabError(f"The model {model} lacks {file.name}, a shard of its weights.")
