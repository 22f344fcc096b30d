"""Load the HDF5 weights of AllenNLP and bilm-tf."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from searchlab.errors import SearchlabError, import_extra
from searchlab.models.elmo import Elmo
from searchlab.models.settings import ElmoSettings


def load_bilm(settings: ElmoSettings, weights: Path) -> Elmo:
    h5py = import_extra("h5py", "elmo", weights)
    elmo = Elmo(settings)
    try:
        with h5py.File(weights, "r") as file:
            elmo.load_state_dict(_state(settings, lambda name: torch.from_numpy(file[name][()])))
    except (KeyError, OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise SearchlabError(f"{weights} does not fit its options.json ({cause}).") from None
    return elmo.eval()


def _state(settings: ElmoSettings, read: Callable[[str], Tensor]) -> dict[str, Tensor]:
    """TensorFlow keeps a matrix as (inputs, outputs), and torch the other way."""
    state = {
        "tokens.characters.weight": read("char_embed"),
        "tokens.projection.weight": read("CNN_proj/W_proj").T,
        "tokens.projection.bias": read("CNN_proj/b_proj"),
    }
    for place in range(len(settings.filters)):
        ours = f"tokens.convolutions.{place}"
        state[f"{ours}.weight"] = read(f"CNN/W_cnn_{place}")[0].permute(2, 1, 0)
        state[f"{ours}.bias"] = read(f"CNN/b_cnn_{place}")
    for place in range(settings.highways):
        for ours, theirs in (("transform", "transform"), ("gate", "carry")):
            state[f"tokens.highways.{place}.{ours}.weight"] = read(f"CNN_high_{place}/W_{theirs}").T
            state[f"tokens.highways.{place}.{ours}.bias"] = read(f"CNN_high_{place}/b_{theirs}")
    for direction, stack in enumerate(("rightward", "leftward")):
        for layer in range(settings.layers):
            cell = f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"
            matrix, bias = _regated(read(f"{cell}/W_0").T), _regated(read(f"{cell}/B"))
            added_to_forget_gate = torch.tensor([0.0, 1, 0, 0]).repeat_interleave(settings.hidden)
            ours = f"{stack}.{layer}.lstm"
            state[f"{ours}.weight_ih_l0"], state[f"{ours}.weight_hh_l0"] = matrix.chunk(2, 1)
            state[f"{ours}.bias_ih_l0"], state[f"{ours}.bias_hh_l0"] = bias, added_to_forget_gate
            state[f"{ours}.weight_hr_l0"] = read(f"{cell}/W_P_0").T
    return state


def _regated(gates: Tensor) -> Tensor:
    write, candidate, keep, read = gates.chunk(4)
    return torch.cat([write, keep, candidate, read])
