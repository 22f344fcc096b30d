"""What a model's folder says about embedding text: network, tokenizer, pooling and prompts.

It reads the layouts of transformers and sentence-transformers, and imports no torch until it is
asked for the network.
"""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer, normalizers

from searchlab.checkpoints.model_files import Identified, read_json, reading_settings, wanted_files
from searchlab.checkpoints.refusals import RefusedModelError, refuse_misread
from searchlab.checkpoints.sentence_modules import (
    MODEL_SETTINGS,
    Pooling,
    Prompts,
    describe_folder,
    list_modules,
    read_network_settings,
    read_pooling,
    read_prompts,
    require_known,
)
from searchlab.checkpoints.stored_tokenizer import (
    read_tokenizer,
    require_known_tokenizer,
    tokenizer_file,
)
from searchlab.checkpoints.word_tokenizers import word_tokenizer
from searchlab.errors import SearchlabError, UnsupportedModelError
from searchlab.models.architectures import (
    ARCHITECTURES,
    FORMAT_KEY,
    Architecture,
    Config,
    Outline,
    read_outline,
)
from searchlab.models.weight_files import SHARD_INDEX, WEIGHTS, require_weights, weights_in

if TYPE_CHECKING:
    from searchlab.models.network import Network, NetworkSettings

# In sentence_bert_config.json. The second value of each is a cross-encoder's.
_USUAL: dict[str, list[Any]] = {
    "transformer_task": ["feature-extraction", "sequence-classification"],
    "module_output_name": ["token_embeddings", "scores"],
    "modality_config": [
        {"text": {"method": "forward", "method_output_name": output}}
        for output in ("last_hidden_state", "logits")
    ],
}
_LOADING_GROUPS = (
    *("model_args", "tokenizer_args", "config_args"),
    *("model_kwargs", "processor_kwargs", "config_kwargs"),
)
# Among those groups' options, these change no more than speed and rounding.
_HARMLESS = (
    *("add_pooling_layer", "attn_implementation", "dtype", "torch_dtype"),
    *("trust_remote_code", "use_fast"),
)


@dataclass(frozen=True)
class Checkpoint(Identified):
    name: str
    folder: Path
    config: Config = field(hash=False)
    outline: Outline
    weights: Path
    max_tokens: int
    query_prompt: str
    document_prompt: str
    pooling: Pooling
    lowercases: bool

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.config["model_type"]]

    @property
    def network(self) -> "NetworkSettings":
        """All of the family's settings. Unlike `outline`, this imports torch."""
        from searchlab.models.network import NetworkSettings

        return NetworkSettings.of_family(self.config, self.name)

    def load_network(self) -> "Network":
        return self.network.load(self.weights)

    @property
    def network_folder(self) -> Path:
        """Where config.json and the tokenizer are: the model's folder, or its `0_Transformer`."""
        return self.weights.parent

    @property
    def pools_prompt(self) -> bool:
        return self.pooling.includes_prompt

    @property
    def is_bilm(self) -> bool:
        """AllenNLP's and bilm-tf's files have no vocabulary, and need none."""
        return self.weights.suffix == ".hdf5"

    @property
    def was_foreign(self) -> bool:
        return self.architecture.was_foreign and FORMAT_KEY not in self.config

    @property
    def is_known_by_all_files(self) -> bool:
        """Models that once ran in sentence-transformers keep the fingerprint that indexes store."""
        is_nested = self.network_folder != self.folder
        return self.was_foreign or self.weights.name == SHARD_INDEX or is_nested

    @property
    def passage_tokens(self) -> int:
        return min(self.max_tokens, self.architecture.passage_tokens or self.max_tokens)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer neither pads nor truncates."""
        if self.is_bilm:
            return word_tokenizer([])
        with reading_settings(self.name):
            tokenizer = read_tokenizer(self.name, self.network_folder)
        if tokenizer.get_vocab_size() > self.outline.vocabulary:
            raise SearchlabError(f"The tokenizer of {self.name} has more tokens than the model.")
        if self.lowercases:
            steps = filter(None, [normalizers.Lowercase(), tokenizer.normalizer])
            tokenizer.normalizer = normalizers.Sequence(list(steps))
        return tokenizer

    def unpooled(self, prompt: str) -> int:
        """How many leading tokens the model leaves out when it pools a text with this prompt."""
        if self.pools_prompt or not prompt:
            return 0
        opening_marks = self.tokenizer.encode("a").special_tokens_mask.index(0)
        return int(opening_marks) + len(self.tokenizer.encode(prompt, add_special_tokens=False))

    def files(self) -> list[Path]:
        if self.is_bilm:
            return [self.weights]
        if self.is_known_by_all_files:
            return wanted_files(self.folder)
        files = [self.weights, tokenizer_file(self.name, self.folder)]
        files.append(self.folder / "tokenizer_config.json")
        for module in self.pooling.folders():
            files += module / "config.json", module / WEIGHTS
        return [file for file in files if file.exists()]

    def _settings(self) -> str:
        if self.is_known_by_all_files:
            return describe_folder(self.folder, Prompts(self.query_prompt, self.document_prompt))
        # Stored fingerprints depend on this list, so it names each value, and a new one may appear
        # only for the models whose vectors it changes.
        pooling = self.pooling
        rare = {
            "residual": any(layer and layer.residual for layer in pooling.head),
            "truncated_to": pooling.truncated_to,
        }
        return json.dumps(
            [
                *(*self.outline.fingerprint_values, self.max_tokens, self.lowercases),
                *(self.query_prompt, self.document_prompt, self.pools_prompt, pooling.modes),
                [layer is None for layer in pooling.head],
                *((name, value) for name, value in rare.items() if value),
            ]
        )


def read_checkpoint(name: str, folder: Path) -> Checkpoint:
    checkpoint = read_checkpoint_settings(name, folder)
    if not checkpoint.is_bilm:
        require_weights(name, checkpoint.network_folder)
    return checkpoint


def read_checkpoint_settings(name: str, folder: Path) -> Checkpoint:
    """The weights need not be there yet."""
    refuse_misread(name, folder)
    with reading_settings(name):
        first, *others = list_modules(folder)
        if first.kind not in ("Transformer", "Network"):
            raise UnsupportedModelError(
                f"The model {name} starts with a {first.kind} module, which searchlab lacks."
            )
        config, outline, weights = _read_network(name, first.folder)
        sentence = _read_sentence_settings(name, first.folder)
        tokenizer = read_json(first.folder / "tokenizer_config.json", {})
        limit = sentence.get("max_seq_length") or tokenizer.get("model_max_length")
        gives_layers = bool(config.get("output_hidden_states"))
        return Checkpoint(
            name,
            folder,
            config,
            outline,
            weights,
            int(min(limit or outline.max_tokens, outline.max_tokens)),
            *read_prompts(name, folder),
            read_pooling(name, folder, others, outline.width, gives_layers),
            sentence.get("do_lower_case", False),
        )


def pair_activation(checkpoint: Checkpoint) -> str:
    """Sigmoid or Identity. Refuse a model whose pairs the library would read differently."""
    name, folder = checkpoint.name, checkpoint.network_folder
    with reading_settings(name):
        settings = read_json(checkpoint.folder / MODEL_SETTINGS, {})
        config = checkpoint.config
        activation: str = (  # sentence-transformers has kept it in three places.
            settings.get("activation_fn")
            or config.get("sentence_transformers", {}).get("activation_fn")
            or config.get("sbert_ce_default_activation_function")
            or "torch.nn.Sigmoid"
        )
        if not activation.startswith("torch."):
            raise RefusedModelError(name, f"scores by {activation}, which is code of its own")
        activation = activation.rsplit(".", 1)[-1]
        inputs = read_json(folder / "tokenizer_config.json", {}).get("model_input_names")
        has_segments = checkpoint.outline.segments > 1
        unusual = {
            "activation_fn": activation not in ("Sigmoid", "Identity"),
            "default_prompt_name": settings.get("default_prompt_name"),
            "model_input_names": has_segments and inputs and "token_type_ids" not in inputs,
        }
    for key in filter(unusual.get, unusual):
        raise UnsupportedModelError(f"The model {name} sets '{key}', unlike searchlab's modules.")
    return activation


def _read_network(name: str, folder: Path) -> tuple[Config, Outline, Path]:
    bilm_weights = sorted(folder.glob("*weights*.hdf5"))
    bilm_options = sorted(folder.glob("*options.json"))
    if bilm_weights and bilm_options and not (folder / "config.json").exists():
        if len(bilm_weights) > 1:
            raise SearchlabError(f"{folder} has several ELMo models; give each a folder.")
        from searchlab.models.elmo import read_bilm_options

        vocabulary = word_tokenizer([]).get_vocab_size()
        config = read_bilm_options(read_json(bilm_options[0]), vocabulary).to_config()
        return config, read_outline(config, name), bilm_weights[0]
    config = read_json(folder / "config.json")
    outline = read_outline(config, name)
    require_known_tokenizer(name, folder)
    return config, outline, weights_in(folder)


def _read_sentence_settings(name: str, folder: Path) -> dict[str, Any]:
    settings, part = read_network_settings(folder), "Transformer module"
    known = ("max_seq_length", "do_lower_case", "unpad_inputs", "backend", *_LOADING_GROUPS)
    require_known(name, part, settings, known, _USUAL)
    for group in _LOADING_GROUPS:
        # Here False is a setting too, as in do_lower_case.
        require_known(name, part, dict.fromkeys(settings.get(group) or (), True), _HARMLESS, {})
    return settings
