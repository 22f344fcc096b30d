"""Build, load and save any of the encoders."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from searchlab.errors import SearchlabError
from searchlab.models.awd_lstm import AwdLstm
from searchlab.models.bert import Bert
from searchlab.models.bert_settings import BertSettings
from searchlab.models.bert_weights import load_bert, published_weights
from searchlab.models.elmo import Elmo
from searchlab.models.elmo_weights import load_bilm
from searchlab.models.settings import AwdLstmSettings, ElmoSettings, NetworkSettings
from searchlab.models.word2vec import WordTable

# Each has `width` and `tokens`. `layers` gives every layer's states, and `forward` the last.
Network = Bert | Elmo | WordTable | AwdLstm

HEAD_PREFIX = "head."


def build_network(settings: NetworkSettings) -> Network:
    if isinstance(settings, BertSettings):
        return Bert(settings)
    if isinstance(settings, AwdLstmSettings):
        return AwdLstm(settings)
    return Elmo(settings) if isinstance(settings, ElmoSettings) else WordTable(settings)


def load_network(settings: NetworkSettings, weights: Path) -> Network:
    if isinstance(settings, BertSettings):
        return load_bert(settings, weights)
    if isinstance(settings, ElmoSettings) and weights.suffix == ".hdf5":
        return load_bilm(settings, weights)
    network = build_network(settings)
    try:
        stored = load_file(weights).items()
        network.load_state_dict(
            {name: own for name, own in stored if not name.startswith(HEAD_PREFIX)}
        )
    except (RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise SearchlabError(f"{weights} does not fit its config.json ({cause}).") from None
    return network.eval()


def stored_weights(network: Network) -> dict[str, Tensor]:
    """A BERT's go by the names that transformers reads."""
    return published_weights(network) if isinstance(network, Bert) else network.state_dict()
