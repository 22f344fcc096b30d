"""ELMo (Peters et al., 2018): a forward and a backward language model over the same words."""

import torch
from torch import Tensor, nn

from searchlab.models.character_ids import CHARACTERS
from searchlab.models.recurrent import flipped, fused_rnn
from searchlab.models.settings import ElmoSettings

State = tuple[Tensor, Tensor]  # an LSTM's last output and cells, each (batch, size)


class Highway(nn.Module):
    """A gate chooses between the input and its transform (Srivastava et al., 2015)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.transform = nn.Linear(width, width)
        self.gate = nn.Linear(width, width)
        nn.init.constant_(self.gate.bias, -2)  # It starts by passing the input through.

    def forward(self, states: Tensor) -> Tensor:
        gate = self.gate(states).sigmoid()
        passed: Tensor = gate * self.transform(states).relu() + (1 - gate) * states
        return passed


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
        vectors: Tensor = self.projection(self.highways(self.activation(features)))
        return vectors.view(*words.shape[:2], -1)


class ProjectedLstm(nn.Module):
    """An LSTM whose many cells are projected to a narrow output (Sak et al., 2014)."""

    def __init__(self, settings: ElmoSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.lstm = nn.LSTM(width, settings.hidden, proj_size=width, batch_first=True)

    def forward(
        self, inputs: Tensor, mask: Tensor, state: State | None
    ) -> tuple[Tensor, State | None]:
        """With no state it starts from zeros, and returns none."""
        if state is None and not (self.settings.cell_clip or self.settings.projection_clip):
            with fused_rnn():
                return self.lstm(inputs.to(next(self.parameters()).dtype))[0], None
        # torch's fused LSTM can neither clip, nor keep each row's state at its own last word.
        from_input, from_output, *biases, projection = self.lstm.parameters()
        output, cells = state or self.zero_state(len(inputs))
        outputs = []
        for step, drive in enumerate((inputs @ from_input.T + sum(biases)).unbind(1)):
            write, keep, candidate, read = (drive + output @ from_output.T).chunk(4, -1)
            new_cells = keep.sigmoid() * cells + write.sigmoid() * candidate.tanh()
            new_cells = _clip(new_cells, self.settings.cell_clip)
            new_output = (read.sigmoid() * new_cells.tanh()) @ projection.T
            is_word = mask[:, step, None]
            output = torch.where(is_word, _clip(new_output, self.settings.projection_clip), output)
            cells = torch.where(is_word, new_cells, cells)
            outputs.append(output)
        return torch.stack(outputs, 1), state and (output.detach(), cells.detach())

    def zero_state(self, batch: int) -> State:
        zeros = next(self.parameters()).new_zeros
        return zeros(batch, self.settings.width), zeros(batch, self.settings.hidden)


class Elmo(nn.Module):
    """Each layer is the forward direction's states beside the backward one's."""

    def __init__(self, settings: ElmoSettings) -> None:
        super().__init__()
        self.settings = settings
        self.width = 2 * settings.width
        self.tokens: nn.Module = (
            CharacterCnn(settings)
            if settings.characters
            else nn.Embedding(settings.vocabulary, settings.width)
        )
        self.rightward = nn.ModuleList(ProjectedLstm(settings) for _ in range(settings.layers))
        self.leftward = nn.ModuleList(ProjectedLstm(settings) for _ in range(settings.layers))
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.layers(tokens, mask)[-1]

    def layers(
        self,
        tokens: Tensor,
        mask: Tensor | None = None,
        memory: dict[nn.Module, State] | None = None,
    ) -> list[Tensor]:
        """The words' own vectors, then each LSTM layer's. Inputs are padded on the right.

        Every text starts from a zero state, unless a `memory` carries it from call to call.
        """
        words = self.tokens(tokens)  # (batch, length, width)
        if mask is None:
            mask = torch.ones(words.shape[:2], dtype=torch.bool, device=words.device)
        ahead = self._stack(self.rightward, words, mask, memory)
        behind = self._stack(self.leftward, flipped(words, mask), mask, memory)
        pairs = [(words, words), *zip(ahead, (flipped(own, mask) for own in behind), strict=True)]
        return [torch.cat(pair, -1) for pair in pairs]

    def _stack(
        self,
        lstms: nn.ModuleList,
        states: Tensor,
        mask: Tensor,
        memory: dict[nn.Module, State] | None,
    ) -> list[Tensor]:
        layers: list[Tensor] = []
        for lstm in lstms:
            assert isinstance(lstm, ProjectedLstm)
            state = None if memory is None else memory.get(lstm) or lstm.zero_state(len(states))
            outputs, state = lstm(self.dropout(states), mask, state)
            if memory is not None:
                memory[lstm] = state
            states = outputs + states if layers and self.settings.skip else outputs
            layers.append(states)
        return layers


def _clip(values: Tensor, limit: float) -> Tensor:
    return values.clamp(-limit, limit) if limit else values
