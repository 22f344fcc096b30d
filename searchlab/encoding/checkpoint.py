"""What a model's folder says about embedding text: network, tokenizer, pooling and prompts.

It reads the layouts of transformers and sentence-transformers, and imports no torch.
"""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import BertWordPieceTokenizer, Tokenizer, normalizers, pre_tokenizers

from searchlab.encoding.tokenizing import word_tokenizer
from searchlab.errors import SearchlabError, UnsupportedModelError
from searchlab.models.bert_settings import BertSettings
from searchlab.models.settings import (
    ElmoSettings,
    NetworkSettings,
    read_bilm_options,
    read_settings,
)

WEIGHTS = "model.safetensors"
UNFINISHED = "searchlab-unfinished"  # the folder in which a model is being trained

# In the order in which sentence-transformers concatenates them.
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_MODULES = (
    "Transformer",
    "Network",
    "WeightedLayerPooling",
    "WordWeights",
    "Pooling",
    "CorpusWords",
)
# The E5 models were trained with prompts that only their model cards mention.
_E5_NAME = re.compile(r"(^|/)(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?$")
_E5_PROMPTS = {"query": "query: ", "document": "passage: "}


class Identified(ABC):
    """How an index knows the model that made its vectors."""

    def fingerprint(self) -> str:
        """Equal for two models only if they give the same vectors, wherever they are kept."""
        digest = hashlib.sha256(self._settings().encode())
        for path in self.files():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]

    def stamp(self) -> str:
        """Cheap to compute. While it stays the same, so does the fingerprint."""
        states = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, self.files())]
        return hashlib.sha256(f"{self._settings()}{states}".encode()).hexdigest()[:32]

    @abstractmethod
    def files(self) -> list[Path]:
        """The files whose contents decide the vectors, beyond the settings."""

    @abstractmethod
    def _settings(self) -> str: ...


@dataclass(frozen=True)
class Checkpoint(Identified):
    name: str
    folder: Path
    network: NetworkSettings
    weights: Path
    max_tokens: int
    query_prompt: str
    document_prompt: str
    pools_prompt: bool
    poolings: tuple[str, ...]
    layer_mix: Path | None  # before pooling: the folders of these modules
    word_weights: Path | None
    head: tuple[Path | None, ...]  # after pooling: a dense layer's folder, or None to normalise
    corpus_words: Path | None  # after the head
    lowercases: bool

    @property
    def is_bilm(self) -> bool:
        """AllenNLP's and bilm-tf's files have no vocabulary, and need none."""
        return self.weights.name != WEIGHTS

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """It neither pads nor cuts."""
        if self.is_bilm:
            return word_tokenizer([])
        settings = read_json(self.folder / "tokenizer_config.json", {})
        file = self._tokenizer_file()
        kind = settings.get("tokenizer_class") or "BertTokenizer"
        if file.suffix != ".json" and not re.fullmatch("(Distil)?BertTokenizer(Fast)?", kind):
            raise UnsupportedModelError(
                f"The model {self.name} needs a {kind}, which searchlab lacks."
            )
        try:
            if file.suffix == ".json":
                tokenizer = Tokenizer.from_file(str(file))
            else:
                tokenizer = Tokenizer.from_str(BertWordPieceTokenizer(str(file)).to_str())
        except Exception as error:  # tokenizers raises nothing narrower.
            raise SearchlabError(f"{file} is not a tokenizer ({error}).") from None
        if tokenizer.get_vocab_size() > self.network.vocabulary:
            raise SearchlabError(f"{file} has more tokens than the model {self.name}.")
        normalizer = tokenizer.normalizer
        if isinstance(normalizer, normalizers.BertNormalizer):  # As in transformers, settings win.
            normalizer.lowercase = settings.get("do_lower_case", normalizer.lowercase)
            normalizer.strip_accents = settings.get("strip_accents", normalizer.strip_accents)
            normalizer.handle_chinese_chars = settings.get(
                "tokenize_chinese_chars", normalizer.handle_chinese_chars
            )
        if isinstance(splitter := tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
            splitter.add_prefix_space = settings.get("add_prefix_space", splitter.add_prefix_space)
        if self.lowercases:
            steps = [normalizers.Lowercase(), *([normalizer] if normalizer else [])]
            tokenizer.normalizer = normalizers.Sequence(steps)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def files(self) -> list[Path]:
        if self.is_bilm:
            return [self.weights]
        files = [self.weights, self._tokenizer_file(), self.folder / "tokenizer_config.json"]
        modules = filter(None, (self.layer_mix, self.word_weights, *self.head, self.corpus_words))
        files += [module / file for module in modules for file in ("config.json", WEIGHTS)]
        return [file for file in files if file.exists()]

    def _settings(self) -> str:
        # Stored fingerprints depend on this list, so it names each value.
        network = self.network
        shape: list[object] = [network.layers]
        if isinstance(network, BertSettings):
            shape += network.heads, network.activation, network.epsilon, network.first_position
        elif isinstance(network, ElmoSettings):
            shape += network.skip, network.cell_clip, network.projection_clip
            shape += network.characters, network.activation
        return json.dumps(
            [
                *(*shape, self.max_tokens, self.lowercases),
                *(self.query_prompt, self.document_prompt, self.pools_prompt, self.poolings),
                [layer is None for layer in self.head],
            ]
        )

    def _tokenizer_file(self) -> Path:
        for file in (self.folder / "tokenizer.json", self.folder / "vocab.txt"):
            if file.exists():
                return file
        raise SearchlabError(f"The model {self.name} has no tokenizer.json or vocab.txt.")


def read_checkpoint(name: str, folder: Path) -> Checkpoint:
    try:
        return _read_checkpoint(name, folder)
    except (AttributeError, KeyError, TypeError) as error:
        raise SearchlabError(
            f"The settings of the model {name} are malformed ({error!r})."
        ) from None


def read_json(path: Path, default: Any = None) -> Any:
    """Without a default, the file must exist."""
    if not path.exists():
        if default is None and (path.parent / UNFINISHED).exists():
            raise SearchlabError(f"Training {path.parent} has not finished; run its command again.")
        if default is None:
            raise SearchlabError(f"The model folder {path.parent} has no {path.name}.")
        return default
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise SearchlabError(f"{path} is not valid JSON ({error}).") from None


def _read_checkpoint(name: str, folder: Path) -> Checkpoint:
    modules, head = _read_modules(name, folder)
    network, weights = _read_network(name, folder)
    sentence = read_json(folder / "sentence_bert_config.json", {})
    tokenizer_limit = read_json(folder / "tokenizer_config.json", {}).get("model_max_length")
    limit = sentence.get("max_seq_length") or tokenizer_limit or network.max_tokens
    pooling = read_json(modules["Pooling"] / "config.json") if "Pooling" in modules else {}
    modes = pooling.get("pooling_mode") or [
        mode for flag, mode in POOLING_FLAGS.items() if pooling.get(flag)
    ]
    poolings = (modes,) if isinstance(modes, str) else tuple(modes or ["mean"])
    if unknown := set(poolings) - set(POOLING_FLAGS.values()):
        raise UnsupportedModelError(
            f"The model {name} pools by '{unknown.pop()}', which searchlab lacks."
        )
    if "WordWeights" in modules and poolings != ("mean",):
        raise UnsupportedModelError(
            f"The model {name} weighs its words, so it must pool by their mean."
        )
    query_prompt, document_prompt = _read_prompts(name, folder)
    return Checkpoint(
        name=name,
        folder=folder,
        network=network,
        weights=weights,
        max_tokens=int(min(limit, network.max_tokens)),
        query_prompt=query_prompt,
        document_prompt=document_prompt,
        pools_prompt=pooling.get("include_prompt", True),
        poolings=poolings,
        layer_mix=modules.get("WeightedLayerPooling"),
        word_weights=modules.get("WordWeights"),
        head=head,
        corpus_words=modules.get("CorpusWords"),
        lowercases=sentence.get("do_lower_case", False),
    )


def _read_network(name: str, folder: Path) -> tuple[NetworkSettings, Path]:
    bilm_weights = sorted(folder.glob("*weights*.hdf5"))
    bilm_options = sorted(folder.glob("*options.json"))
    if bilm_weights and bilm_options and not (folder / "config.json").exists():
        if len(bilm_weights) > 1:
            raise SearchlabError(f"{folder} has several ELMo models; give each a folder.")
        vocabulary = word_tokenizer([]).get_vocab_size()
        return read_bilm_options(read_json(bilm_options[0]), vocabulary), bilm_weights[0]
    network = read_settings(read_json(folder / "config.json"), name)
    if not (folder / WEIGHTS).exists():
        if any(folder.glob("*.safetensors")):
            raise UnsupportedModelError(f"The model {name} has its weights in several files.")
        raise SearchlabError(f"The model {name} has no {WEIGHTS}; pickled weights are not loaded.")
    return network, folder / WEIGHTS


def _read_modules(name: str, folder: Path) -> tuple[dict[str, Path], tuple[Path | None, ...]]:
    """The folders of the modules that occur once, by their kinds; and the head's."""
    modules = {}
    head: list[Path | None] = []
    for module in read_json(folder / "modules.json", []):
        kind, own_folder = module["type"].rsplit(".", 1)[-1], folder / module["path"]
        if kind in ("Dense", "Normalize"):
            head.append(own_folder if kind == "Dense" else None)
        elif kind in _MODULES:
            modules[kind] = own_folder
        else:
            raise UnsupportedModelError(
                f"The model {name} has a {kind} module, which searchlab lacks."
            )
    return modules, tuple(head)


def _read_prompts(name: str, folder: Path) -> tuple[str, str]:
    settings = read_json(folder / "config_sentence_transformers.json", {})
    prompts = {role: prompt for role, prompt in (settings.get("prompts") or {}).items() if prompt}
    if not prompts and _E5_NAME.search(name):
        prompts = _E5_PROMPTS
    default = prompts.get(settings.get("default_prompt_name"), "")
    document_roles = [role for role in ("document", "passage", "corpus") if role in prompts]
    return prompts.get("query", default), prompts[document_roles[0]] if document_roles else default
