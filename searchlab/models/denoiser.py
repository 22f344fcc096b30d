"""An encoder-decoder that learns from plain text, by restoring what was hidden from it."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.encoder_decoder import EncoderDecoder
from searchlab.models.recurrent import mean_of
from searchlab.models.token_loss import token_loss


class DenoisingAutoencoder(nn.Module):
    """The encoder has BERT's two tasks, and the decoder writes out the whole, clean text."""

    def __init__(self, model: EncoderDecoder, weights: Mapping[str, float]) -> None:
        """`weights` has one for each of the `terms`."""
        super().__init__()
        self.model, self.weights = model, weights
        width = model.settings.width
        self.transform = nn.Sequential(
            nn.Linear(model.encoded_width, width), nn.GELU(), nn.LayerNorm(width)
        )
        self.next_sentence = nn.Sequential(
            nn.Linear(2 * model.encoded_width, width), nn.Tanh(), nn.Linear(width, 2)
        )

    def forward(self, *batch: Tensor) -> Tensor:
        terms = self.terms(*batch)
        return torch.stack([self.weights[name] * term for name, term in terms.items()]).sum()

    def terms(
        self,
        tokens: Tensor,
        mask: Tensor,
        places: Tensor,
        answers: Tensor,
        segments: Tensor,
        is_random: Tensor,
        written: Tensor,
    ) -> dict[str, Tensor]:
        """A batch of BERT's: `answers` were hidden at `places`, in the flattened `tokens`.

        `written` are the places of `mask[:, 1:]`. Finding them here would make a GPU wait.
        """
        model, table = self.model, self.model.tokens.weight
        encoded = model.encode(tokens, mask)
        first, second = (mean_of(encoded, mask & (segments == segment)) for segment in (0, 1))
        verdicts = self.next_sentence(torch.cat([first * second, (first - second).abs()], -1))
        clean = tokens.flatten().scatter(0, places, answers).view_as(tokens)
        decoded = model.decode(clean[:, :-1], model.start(encoded, mask)).flatten(0, 1)
        return {
            "masked": token_loss(self.transform(encoded.flatten(0, 1)[places]), table, answers),
            "next_sentence": functional.cross_entropy(verdicts, is_random),
            "reconstruction": token_loss(decoded[written], table, clean[:, 1:].flatten()[written]),
            "l2_encoder": _squares(model.encoder),
            "l2_bridge": _squares(model.bridge),
            "l2_decoder": _squares(model.decoder),
        }


def _squares(part: nn.Module) -> Tensor:
    """The sum over its matrices. Shrinking a bias or a norm's gain would not make it simpler."""
    return torch.stack(
        [weight.square().sum() for weight in part.parameters() if weight.ndim > 1]
    ).sum()
