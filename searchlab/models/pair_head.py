"""A cross-encoder: BERT reads two texts as one, and its first token says how well they match."""

from pathlib import Path

from torch import Tensor, nn

from searchlab.errors import SearchlabError
from searchlab.models.bert import Bert
from searchlab.models.bert_settings import BertSettings
from searchlab.models.bert_weights import load_bert, read_published

# The published names of the hidden and the output layer: BERT's, DistilBERT's and RoBERTa's.
_HEADS = (
    ("pooler.dense", nn.Tanh, "classifier"),
    ("pre_classifier", nn.ReLU, "classifier"),
    ("classifier.dense", nn.Tanh, "classifier.out_proj"),
)


class PairScorer(nn.Module):
    def __init__(self, bert: Bert, activation: nn.Module) -> None:
        super().__init__()
        self.bert = bert
        self.hidden = nn.Linear(bert.width, bert.width)
        self.activation = activation
        self.output = nn.Linear(bert.width, 1)

    def forward(self, tokens: Tensor, mask: Tensor | None, segments: Tensor) -> Tensor:
        """A logit for each pair."""
        told_apart = segments if self.bert.settings.segments > 1 else None
        first = self.bert(tokens, mask, told_apart)[:, 0]  # (batch, width)
        logits: Tensor = self.output(self.activation(self.hidden(first)))[:, 0]
        return logits


def load_pair_scorer(settings: BertSettings, weights: Path, name: str) -> PairScorer:
    published = read_published(weights)
    for hidden, activation, output in _HEADS:
        state = {
            f"{ours}.{kind}": published.get(f"{theirs}.{kind}")
            for ours, theirs in (("hidden", hidden), ("output", output))
            for kind in ("weight", "bias")
        }
        if None not in state.values() and published[f"{output}.weight"].shape == (
            1,
            settings.width,
        ):
            scorer = PairScorer(load_bert(settings, weights), activation())
            scorer.load_state_dict(state, strict=False)
            return scorer.eval()
    raise SearchlabError(f"The model {name} is no cross-encoder: no head of it gives one score.")
