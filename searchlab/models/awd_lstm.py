"""AWD-LSTM (Merity et al., 2018): a plain LSTM language model, with five kinds of dropout."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.network import Network, NetworkSettings
from searchlab.models.recurrent import fused_rnn
from searchlab.models.token_loss import token_loss

# As multiples of the word vectors' dropout, in the proportions of Howard and Ruder, 2018.
_WORDS, _BETWEEN_LAYERS, _WEIGHTS, _OUTPUT = 0.125, 0.75, 1.25, 1.0
# The penalties on large outputs, and on outputs that change quickly.
_ACTIVATION, _TEMPORAL = 2.0, 1.0


@dataclass(frozen=True)
class AwdLstmSettings(NetworkSettings):
    width: int  # of the word vectors, and of the last layer
    hidden: int  # of the other layers
    layers: int = 3
    dropout: float = 0.3  # on the word vectors; the other kinds are in proportion
    max_tokens: int = 512

    model_type = "awd-lstm"

    def build(self) -> "AwdLstm":
        return AwdLstm(self)


class AwdLstm(Network):
    settings: AwdLstmSettings
    tokens: nn.Embedding

    def __init__(self, settings: AwdLstmSettings) -> None:
        super().__init__(settings)
        self.tokens = nn.Embedding(settings.vocabulary, settings.width)
        nn.init.uniform_(self.tokens.weight, -0.1, 0.1)
        sizes = [settings.width, *[settings.hidden] * (settings.layers - 1), settings.width]
        self.lstms = nn.ModuleList(nn.LSTM(*pair, batch_first=True) for pair in pairwise(sizes))

    def layers(self, tokens: Tensor, mask: Tensor | None = None) -> list[Tensor]:
        """The word vectors and the top layer; those between are too wide to be mixed with them."""
        kept_words = self._dropped(torch.ones_like(self.tokens.weight[:, 0]), _WORDS)
        layers = [self.tokens(tokens) * kept_words[tokens, None]]
        for number, lstm in enumerate(self.lstms):
            inputs = self.locked_dropout(layers[-1], _BETWEEN_LAYERS if number else 1)
            layers.append(self._with_dropped_weights(lstm, inputs))
        return [layers[0], layers[-1]]  # It never reads ahead, so it needs no mask.

    def locked_dropout(self, states: Tensor, multiple: float) -> Tensor:
        """A text loses the same features at every step (Gal and Ghahramani, 2016)."""
        return states * self._dropped(torch.ones_like(states[:, :1]), multiple)

    def _with_dropped_weights(self, lstm: nn.Module, inputs: Tensor) -> Tensor:
        """DropConnect on the recurrent matrix, which leaves the fused kernel as it is."""
        from_input, recurrent, *biases = lstm.parameters()
        weights = [from_input, self._dropped(recurrent, _WEIGHTS), *biases]
        zeros = [recurrent.new_zeros(1, len(inputs), recurrent.shape[1])] * 2
        with fused_rnn():
            inputs = inputs.to(recurrent.dtype)
            return torch.lstm(inputs, zeros, weights, True, 1, 0.0, self.training, False, True)[0]

    def _dropped(self, values: Tensor, multiple: float) -> Tensor:
        return functional.dropout(values, min(self.settings.dropout * multiple, 0.9), self.training)


class AwdLanguageModel(nn.Module):
    """The loss of predicting each next word. The output matrix is the input table."""

    def __init__(self, encoder: AwdLstm) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, tokens: Tensor) -> Tensor:
        outputs = self.encoder(tokens[:, :-1])
        dropped = self.encoder.locked_dropout(outputs, _OUTPUT)
        table = self.encoder.tokens.weight
        loss = token_loss(dropped.flatten(0, 1), table, tokens[:, 1:].flatten())
        if not self.training:
            return loss
        changes = outputs.float().diff(dim=1).square().mean()
        sizes = dropped.float().square().mean()
        return loss + _ACTIVATION * sizes + _TEMPORAL * changes
