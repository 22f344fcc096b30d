"""Which files hold a network's tensors, and under which names. Needs no torch."""

import json
import re
from collections.abc import Collection, Container, Iterable, Mapping
from pathlib import Path

from searchlab.errors import SearchlabError

WEIGHTS = "model.safetensors"
SHARD_INDEX = f"{WEIGHTS}.index.json"

# From a layer's name to the stored layers that are stacked into it. Other layers keep their names.
Sources = Mapping[str, list[str]]

# The start of a stored name, up to its block's number or to the embeddings.
_PART = re.compile(r"(.*?\.\d+|(.*\.)?embeddings)\.")
# Older files hold these, which follow from the config.
_CONSTANTS = (".position_ids", ".token_type_ids", ".attn.bias", ".attn.masked_bias")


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


def block_sources(stack: str, block: Sources, layers: int) -> dict[str, list[str]]:
    """Repeat one block's names for each of our `blocks`, which are stored below `stack`."""
    return {
        f"blocks.{layer}.{ours}": [f"{stack}.{layer}.{name}" for name in theirs]
        for layer in range(layers)
        for ours, theirs in block.items()
    }


def refuse_unused(names: Iterable[str], used: Container[str], file: Path) -> None:
    for name in names:
        if name not in used and not name.endswith(_CONSTANTS):
            raise SearchlabError(
                f"{file} has a tensor '{name}', of a layer that searchlab's modules lack."
            )


def refuse_unused_in_parts(names: Iterable[str], used: Collection[str], file: Path) -> None:
    """A file may hold other heads or later blocks, but no unused tensor in a part that is read."""
    read_parts = tuple({found[0] for name in used if (found := _PART.match(name))})
    refuse_unused([name for name in names if name.startswith(read_parts)], used, file)
