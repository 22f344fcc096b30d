"""The stored names of the heads. BERT's are the published ones, so transformers reads them too."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor, nn

from searchlab.errors import SearchlabError
from searchlab.models.bert_settings import BertSettings
from searchlab.models.bert_weights import load_bert, read_published
from searchlab.models.networks import HEAD_PREFIX, Network
from searchlab.models.task_heads import Headed, HeadSettings, build_head
from searchlab.models.weights import Sources, load_module, refuse_spare, stored_tensors

# For each family, the [CLS] head's hidden layer, its activation, and its output layer.
_FIRST_TOKEN = {
    "bert": ("pooler.dense", "tanh", "classifier"),
    "distilbert": ("pre_classifier", "relu", "classifier"),
    "roberta": ("classifier.dense", "tanh", "classifier.out_proj"),
}
# What a published file may hold beside its head: the network, and the heads of its pretraining.
_NOT_OF_THE_HEAD = (
    *("embeddings.", "encoder.", "transformer.", "pooler."),
    *("cls.", "lm_head.", "vocab_"),
)


def bert_head(settings: BertSettings, kind: str, outputs: int) -> HeadSettings:
    """`kind` is classifier, tagger or qa."""
    activation = _FIRST_TOKEN[_family(settings)][1]
    return HeadSettings("bert", outputs, kind != "classifier", activation=activation)


def load_headed(encoder: Network, kind: str, settings: HeadSettings, weights: Path) -> Headed:
    stored = read_published(weights)
    sources = _sources(encoder, kind, settings)
    if not sources:
        prefixed = (name for name in stored if name.startswith(HEAD_PREFIX))
        stored = {name.removeprefix(HEAD_PREFIX): stored[name] for name in prefixed}
    head = load_module(lambda: build_head(encoder, settings), stored, sources, weights)
    if sources:
        rest = (name for name in stored if not name.startswith(_NOT_OF_THE_HEAD))
        refuse_spare(rest, stored_tensors(head, sources), weights)
    return Headed(encoder, head).eval()


def load_pair_scorer(settings: BertSettings, weights: Path, name: str) -> Headed:
    """A cross-encoder: BERT reads two texts as one, and one logit says how well they match."""
    output = read_published(weights).get(f"{_FIRST_TOKEN[_family(settings)][2]}.weight")
    if output is None or output.shape != (1, settings.width):
        raise SearchlabError(
            f"The model {name} is no cross-encoder: no head of it gives one score."
        )
    head = bert_head(settings, "classifier", 1)
    return load_headed(load_bert(settings, weights), "classifier", head, weights)


def stored_head(model: Headed, kind: str, settings: HeadSettings) -> Mapping[str, Tensor]:
    """Views of the head's own tensors."""
    head: nn.Module = model.head
    sources = _sources(model.encoder, kind, settings)
    return stored_tensors(head, sources) if sources else head.state_dict(prefix=HEAD_PREFIX)


def _sources(encoder: Network, kind: str, settings: HeadSettings) -> Sources:
    if settings.arch != "bert":
        return {}
    if kind != "classifier":
        return {"output": ["qa_outputs" if kind == "qa" else "classifier"]}
    assert isinstance(encoder.settings, BertSettings)
    hidden, _, output = _FIRST_TOKEN[_family(encoder.settings)]
    return {"hidden": [hidden], "output": [output]}


def _family(settings: BertSettings) -> str:
    return "roberta" if settings.first_position else "bert" if settings.segments else "distilbert"
