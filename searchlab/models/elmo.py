"""ELMo (Peters et al., 2018): a forward and a backward language model over the same words."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.errors import UsageError, import_extra
from searchlab.models.character_ids import CHARACTERS
from searchlab.models.network import Network, NetworkSettings
from searchlab.models.recurrent import flipped, fused_rnn
from searchlab.models.weights import fitting_weights


@dataclass(frozen=True)
class ElmoSettings(NetworkSettings):
    width: int  # of one direction's projection
    hidden: int  # of its cells
    layers: int = 2
    skip: bool = True
    cell_clip: float = 0.0  # 0 is no clipping
    projection_clip: float = 0.0
    characters: int = 0  # for each word, with its two marks; 0 takes a word table instead
    character_width: int = 16
    filters: tuple[tuple[int, int], ...] = ()  # each one's size, and how many of it
    highways: int = 2
    activation: str = "relu"
    dropout: float = 0.1
    max_tokens: int = 256

    model_type = "elmo"

    def widened(self, width: int, fixed: Container[str]) -> Self:
        hidden = self.hidden if "hidden" in fixed else max(self.hidden, 2 * width)
        return replace(self, width=width, hidden=hidden)

    def build(self) -> "Elmo":
        if self.hidden <= self.width:
            raise UsageError(f"ELMo's hidden size must be above its width, {self.width}.")
        return Elmo(self)

    def load(self, weights: Path) -> Network:
        return _load_bilm(self, weights) if weights.suffix == ".hdf5" else super().load(weights)


class Highway(nn.Module):
    """A gate chooses between the input and its transform (Srivastava et al., 2015)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.transform = nn.Linear(width, width)
        self.gate = nn.Linear(width, width)
        nn.init.constant_(self.gate.bias, -2)  # It starts by passing the input through.

    def forward(self, states: Tensor) -> Tensor:
        gate = self.gate(states).sigmoid()
        return gate * self.transform(states).relu() + (1 - gate) * states


class CharacterCnn(nn.Module):
    """A word's vector from its spelling, so that no word is unknown (Kim et al., 2016)."""

    def __init__(self, settings: ElmoSettings) -> None:
        super().__init__()
        self.characters = nn.Embedding(CHARACTERS, settings.character_width)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(settings.character_width, count, size) for size, count in settings.filters
        )
        self.activation = nn.Tanh() if settings.activation == "tanh" else nn.ReLU()
        features = sum(count for _, count in settings.filters)
        self.highways = nn.Sequential(*(Highway(features) for _ in range(settings.highways)))
        self.projection = nn.Linear(features, settings.width)

    def forward(self, words: Tensor) -> Tensor:
        """`words` is (batch, length, 1 + characters), as `spell` gives them."""
        spelt = self.characters(words[..., 1:].flatten(0, 1)).mT  # (words, width, characters)
        features = torch.cat([convolve(spelt).amax(-1) for convolve in self.convolutions], -1)
        vectors = self.projection(self.highways(self.activation(features)))
        return vectors.view(*words.shape[:2], -1)


class ProjectedLstm(nn.Module):
    """An LSTM whose many cells are projected to a narrow output (Sak et al., 2014)."""

    def __init__(self, settings: ElmoSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.lstm = nn.LSTM(width, settings.hidden, proj_size=width, batch_first=True)

    def forward(self, inputs: Tensor) -> Tensor:
        settings = self.settings
        from_input, from_output, *biases, projection = self.lstm.parameters()
        if not (settings.cell_clip or settings.projection_clip):  # The fused LSTM cannot clip.
            with fused_rnn():
                return self.lstm(inputs.to(projection.dtype))[0]
        output = projection.new_zeros(len(inputs), settings.width)
        cells = projection.new_zeros(len(inputs), settings.hidden)
        outputs = []
        for drive in (inputs @ from_input.T + sum(biases)).unbind(1):
            write, keep, candidate, read = (drive + output @ from_output.T).chunk(4, -1)
            cells = keep.sigmoid() * cells + write.sigmoid() * candidate.tanh()
            cells = _clip(cells, settings.cell_clip)
            output = (read.sigmoid() * cells.tanh()) @ projection.T
            output = _clip(output, settings.projection_clip).to(cells.dtype)  # fp32 under autocast
            outputs.append(output)
        return torch.stack(outputs, 1)


class Elmo(Network):
    """Each layer is the forward direction's states beside the backward one's."""

    settings: ElmoSettings

    def __init__(self, settings: ElmoSettings) -> None:
        super().__init__(settings)
        self.width = 2 * settings.width
        self.tokens = (
            CharacterCnn(settings)
            if settings.characters
            else nn.Embedding(settings.vocabulary, settings.width)
        )
        self.rightward = nn.ModuleList(ProjectedLstm(settings) for _ in range(settings.layers))
        self.leftward = nn.ModuleList(ProjectedLstm(settings) for _ in range(settings.layers))
        self.dropout = nn.Dropout(settings.dropout)

    def layers(self, tokens: Tensor, mask: Tensor | None = None) -> list[Tensor]:
        """Unlike AllenNLP's, every text starts from a zero state, so none depends on another."""
        words = self.tokens(tokens)  # (batch, length, width)
        if mask is None:
            mask = torch.ones(words.shape[:2], dtype=torch.bool, device=words.device)
        ahead = self._stack(self.rightward, words)
        behind = self._stack(self.leftward, flipped(words, mask))
        behind = [flipped(layer, mask) for layer in behind]
        pairs = [(words, words), *zip(ahead, behind, strict=True)]
        return [torch.cat(pair, -1) for pair in pairs]

    def context_weights(self) -> list[Tensor]:
        lstms = *self.rightward, *self.leftward
        return [lstm.get_parameter("lstm.weight_hr_l0") for lstm in lstms]  # their projections

    def _stack(self, lstms: nn.ModuleList, states: Tensor) -> list[Tensor]:
        layers: list[Tensor] = []
        for lstm in lstms:
            outputs = lstm(self.dropout(states))
            states = outputs + states if layers and self.settings.skip else outputs
            layers.append(states)
        return layers


class ElmoPretraining(nn.Module):
    """The loss of each direction's guess at its next word, through one shared softmax."""

    def __init__(self, elmo: Elmo) -> None:
        super().__init__()
        self.elmo = elmo
        self.softmax = nn.Linear(elmo.settings.width, elmo.settings.vocabulary)

    def contexts(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """What each word but the two marks is predicted from: (2, batch, length - 2, width)."""
        ahead, behind = self.elmo(tokens, mask).chunk(2, -1)
        return torch.stack([ahead[:, :-2], behind[:, 2:]])

    def forward(
        self,
        tokens: Tensor,
        mask: Tensor,
        places: Tensor,
        answers: Tensor,
        candidates: Tensor,
        log_chances: Tensor,
    ) -> Tensor:
        """A sampled softmax (Jean et al., 2015): `answers` are places among the `candidates`.

        `log_chances` say how likely each word was to be among them, which corrects the bias.
        """
        contexts = self.contexts(tokens, mask).flatten(1, 2)[:, places].flatten(0, 1)
        bias = self.softmax.bias[candidates] - log_chances
        logits = functional.linear(contexts, self.softmax.weight[candidates], bias)
        return functional.cross_entropy(logits, answers.repeat(2))


def _clip(values: Tensor, limit: float) -> Tensor:
    return values.clamp(-limit, limit) if limit else values


def read_bilm_options(options: Mapping[str, Any], vocabulary: int) -> ElmoSettings:
    """The `options.json` of AllenNLP and bilm-tf."""
    lstm, cnn = options["lstm"], options["char_cnn"]
    if cnn["activation"] not in ("relu", "tanh") or not options.get("bidirectional", True):
        raise ValueError("ELMo reads in both directions, with relu or tanh")
    return ElmoSettings(
        vocabulary=vocabulary,
        width=lstm["projection_dim"],
        hidden=lstm["dim"],
        layers=lstm["n_layers"],
        skip=lstm["use_skip_connections"],
        cell_clip=lstm.get("cell_clip") or 0,
        projection_clip=lstm.get("proj_clip") or 0,
        characters=cnn["max_characters_per_token"],
        character_width=cnn["embedding"]["dim"],
        filters=tuple(map(tuple, cnn["filters"])),
        highways=cnn["n_highway"],
        activation=cnn["activation"],
    )


def _load_bilm(settings: ElmoSettings, weights: Path) -> Elmo:
    """The HDF5 weights of AllenNLP and bilm-tf."""
    h5py = import_extra("h5py", "elmo", weights)
    elmo = Elmo(settings)
    with fitting_weights(weights, "options.json"), h5py.File(weights, "r") as file:
        elmo.load_state_dict(_bilm_state(settings, lambda name: torch.from_numpy(file[name][()])))
    return elmo.eval()


def _bilm_state(settings: ElmoSettings, read: Callable[[str], Tensor]) -> dict[str, Tensor]:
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
            matrix, bias = _reorder_gates(read(f"{cell}/W_0").T), _reorder_gates(read(f"{cell}/B"))
            added_to_forget_gate = torch.tensor([0.0, 1, 0, 0]).repeat_interleave(settings.hidden)
            ours = f"{stack}.{layer}.lstm"
            state[f"{ours}.weight_ih_l0"], state[f"{ours}.weight_hh_l0"] = matrix.chunk(2, 1)
            state[f"{ours}.bias_ih_l0"], state[f"{ours}.bias_hh_l0"] = bias, added_to_forget_gate
            state[f"{ours}.weight_hr_l0"] = read(f"{cell}/W_P_0").T
    return state


def _reorder_gates(gates: Tensor) -> Tensor:
    """From TensorFlow's order of an LSTM's gates to torch's."""
    write, candidate, keep, read = gates.chunk(4)
    return torch.cat([write, keep, candidate, read])
