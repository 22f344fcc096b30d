"""Build the torch module that a checkpoint describes."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from searchlab.encoding.checkpoint import WEIGHTS, Checkpoint, read_json
from searchlab.encoding.passages import Splitter
from searchlab.errors import SearchlabError
from searchlab.models.bert_weights import load_bert
from searchlab.models.embedder import Embedder, UnitLength

_DENSE_ACTIVATIONS = {"Tanh": nn.Tanh, "Identity": nn.Identity, "ReLU": nn.ReLU, "GELU": nn.GELU}


def load_embedder(checkpoint: Checkpoint, prompt: str) -> Embedder:
    """For texts that begin with `prompt`, which some models do not pool."""
    bert = load_bert(checkpoint.network, checkpoint.folder / WEIGHTS)
    head = [_load_dense(folder) if folder else UnitLength() for folder in checkpoint.head]
    return Embedder(bert, checkpoint.poolings, head, Splitter(checkpoint).unpooled(prompt)).eval()


def _load_dense(folder: Path) -> nn.Module:
    settings = read_json(folder / "config.json")
    try:
        activation = _DENSE_ACTIVATIONS[settings["activation_function"].rsplit(".", 1)[-1]]
        linear = nn.Linear(settings["in_features"], settings["out_features"], settings["bias"])
        weights = load_file(folder / WEIGHTS)
        linear.load_state_dict({name.removeprefix("linear."): w for name, w in weights.items()})
    except (KeyError, OSError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())
        raise SearchlabError(f"Cannot load the dense layer in {folder} ({cause}).") from None
    return nn.Sequential(linear, activation())
