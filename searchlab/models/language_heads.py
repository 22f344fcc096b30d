"""What pretraining puts on top of an encoder. Each `forward` gives the loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.bert import Bert
from searchlab.models.elmo import Elmo
from searchlab.models.transformer import ACTIVATIONS


class BertPretraining(nn.Module):
    """Predict hidden tokens, and whether the second segment follows the first."""

    def __init__(self, bert: Bert) -> None:
        super().__init__()
        self.bert = bert
        settings, width = bert.settings, bert.settings.width
        self.transform = nn.Linear(width, width)
        self.activation = ACTIVATIONS[settings.activation]()
        self.norm = nn.LayerNorm(width, settings.epsilon)
        self.token_bias = nn.Parameter(torch.zeros(settings.vocabulary))
        self.pooler = nn.Linear(width, width)
        self.next_sentence = nn.Linear(width, 2)

    def token_logits(self, states: Tensor) -> Tensor:
        """The output matrix is the input table."""
        states = self.norm(self.activation(self.transform(states)))
        return functional.linear(states, self.bert.tokens.weight, self.token_bias)

    def forward(
        self,
        tokens: Tensor,
        mask: Tensor,
        places: Tensor,
        answers: Tensor,
        segments: Tensor | None = None,
        is_random: Tensor | None = None,
    ) -> Tensor:
        """`places` count through the flattened batch, so that only they pay for the softmax."""
        states = self.bert(tokens, mask, segments)
        loss = functional.cross_entropy(self.token_logits(states.flatten(0, 1)[places]), answers)
        if is_random is None:
            return loss
        verdicts = self.next_sentence(self.pooler(states[:, 0]).tanh())
        return loss + functional.cross_entropy(verdicts, is_random)


def offset_mask(mask: Tensor) -> Tensor:
    """Position i may not attend to i + 1, which it is to predict: (batch, query, key).

    This hides it from the first layer only. Its other neighbours see it, and pass it on.
    """
    places = torch.arange(mask.shape[1], device=mask.device)
    return mask[:, None, :] & (places[:, None] + 1 != places)


class ElmoPretraining(nn.Module):
    """Each direction predicts the word that it has not yet read, through one shared softmax."""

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
